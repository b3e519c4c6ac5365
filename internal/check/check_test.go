package check

import (
	"context"
	"errors"
	"log/slog"
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/broker/brokertest"
	"github.com/batonrelay/baton/internal/chain"
	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/queue"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/pkg/retry"
)

var (
	key       = record.Key{ChainID: 1, Address: common.Address{0xba}}
	ours      = common.Hash{1}
	strangers = common.Hash{2}
)

// node says what a history tells it to. Any other call is a failure of the test.
type node struct {
	chain.EVM
	err error
	// mined is the hash at nonce 0, if there is one.
	mined *common.Hash
	depth lifecycle.Depth
}

type view struct {
	chain.View
	n *node
}

func (n *node) View(context.Context, chain.Age) (chain.View, error) { return view{n: n}, n.err }
func (*node) Throttled(error) bool                                  { return false }
func (view) Head() uint64                                           { return 9 }
func (view) BaseFee() *big.Int                                      { return nil }
func (view) Disputed(context.Context, *record.Inclusion) bool       { return false }

func (view) Lists(common.Hash) bool { return false }

func (v view) Nonce(context.Context, common.Address) (uint64, error) {
	if v.n.mined == nil {
		return 0, nil
	}
	return 1, nil
}

func (v view) Receipt(_ context.Context, hashes []common.Hash) (*record.Inclusion, error) {
	if hashes[0] != *v.n.mined {
		return nil, nil
	}
	return &record.Inclusion{Hash: hashes[0].Bytes(), BlockNumber: 9, Success: true}, nil
}

func (v view) Trace(context.Context, common.Address, uint64) (lifecycle.Trace, error) {
	return lifecycle.Trace{Spender: &lifecycle.Spender{Hash: *v.n.mined}}, nil
}

func (v view) Depth(context.Context, uint64, common.Hash) (lifecycle.Depth, error) {
	return v.n.depth, nil
}

// history is one request, on a real store, and the commands that its checks give.
type history struct {
	Queue
	t        *testing.T
	node     *node
	store    *store.Store
	checker  *Checker
	id       string
	commands []queue.CommandKind
}

func (h *history) Ask(_ context.Context, kind queue.CommandKind, _ *record.Record) error {
	h.commands = append(h.commands, kind)
	return nil
}

func (*history) Held(context.Context, string) bool { return true }

// newHistory has a request that was accepted so long ago.
func newHistory(t *testing.T, mode lifecycle.Mode, age time.Duration, signed bool) *history {
	t.Parallel()
	log, then := slog.New(slog.DiscardHandler), time.Now().Add(-age)
	h := &history{t: t, node: new(node), store: store.New(brokertest.Connect(t), log), id: record.NewID("r", "a")}
	require.NoError(t, h.store.Open(t.Context()))
	network := config.Network{Type: config.TypeEVM, Name: "n", EVM: config.DefaultEVM()}
	network.EVM.ChainID, network.EVM.HashRecoveryAfter = key.ChainID, time.Hour
	h.checker = New(h.store, h, h, log, mode)
	require.NoError(t, h.checker.Add(config.Relayer{ID: "r", Network: network}, h.node))

	tx := lifecycle.Accept(lifecycle.Request{ID: h.id, RelayerID: "r", Payload: &record.Payload{To: []byte{1}}}, key, lifecycle.Rules{Network: "n"}, then)
	if signed {
		tx = lifecycle.Signed(tx, 0, &record.Attempt{PayloadVersion: 1, Hash: ours[:]}, then)
		tx = lifecycle.Broadcast(tx, ours[:], lifecycle.Reply{Answer: record.Answer_ANSWER_ACCEPTED}, lifecycle.Rules{}, then)
	}
	_, err := h.store.Write(t.Context(), store.Change{To: tx})
	require.NoError(t, err)
	return h
}

// expect runs a check, and holds the stored status and the queue's answer to a script.
func (h *history) expect(want string) {
	h.t.Helper()
	result := h.checker.Queued(h.t.Context(), &queue.StatusCheck{TransactionId: h.id})
	policy := retry.Policy{Interval: time.Second, Backoff: config.Backoff(config.TypeEVM)}
	answer := policy.Answer(result, 5, 0)
	entry, err := h.store.Get(h.t.Context(), h.id)
	require.NoError(h.t, err)
	got := "ack"
	if answer.Action != retry.Ack {
		got = "again in " + answer.Delay.String()
	}
	require.Equal(h.t, want, record.StatusName(entry.Status)+", "+got)
}

func TestAHealthyCheckKeepsItsDelayAndAFailedOneBacksOff(t *testing.T) {
	h := newHistory(t, lifecycle.Signing, 0, true)
	h.expect("SUBMITTED, again in 1s")
	h.node.err = errors.New("down")
	h.expect("SUBMITTED, again in 8s")
	h.expect("SUBMITTED, again in 12s")
	h.node.err, h.node.mined, h.node.depth = nil, &ours, lifecycle.Canonical
	h.expect("MINED, again in 1s")
	h.node.depth = lifecycle.Final
	h.expect("CONFIRMED, ack")
	h.expect("CONFIRMED, ack")
	require.Empty(t, h.commands)
}

func TestAReorgAsksForARebroadcast(t *testing.T) {
	h := newHistory(t, lifecycle.Signing, 0, true)
	h.node.mined, h.node.depth = &ours, lifecycle.Canonical
	h.expect("MINED, again in 1s")
	h.node.depth = lifecycle.Unknown
	h.expect("MINED, again in 1s")
	h.node.mined, h.node.depth = nil, lifecycle.Replaced
	h.expect("SUBMITTED, again in 1s")
	require.Equal(t, []queue.CommandKind{queue.CommandKind_COMMAND_KIND_RESUBMIT}, h.commands)
}

func TestAStrangerEndsARequestOnlyAtFinalDepth(t *testing.T) {
	h := newHistory(t, lifecycle.Signing, 0, true)
	h.node.mined, h.node.depth = &strangers, lifecycle.Canonical
	h.expect("SUBMITTED, again in 1s")
	h.node.depth = lifecycle.Final
	h.expect("FAILED, ack")
	counter, err := h.store.Counter(t.Context(), key)
	require.NoError(t, err)
	require.EqualValues(t, 1, counter.Next)
}

func TestAnUnsignedRequestExpiresUnlessItMayHaveRun(t *testing.T) {
	h := newHistory(t, lifecycle.Signing, 9*time.Hour, false)
	require.NoError(t, h.store.EditAudit(t.Context(), key, func(edit *store.AuditEdit) {
		lifecycle.NoteUnexplained(edit.Audit, &record.NonceSpan{From: 1, To: 2, NoticedAt: timestamppb.Now()})
	}))
	h.expect("PENDING, again in 1s")
	require.NoError(t, h.store.ForgetUnexplained(t.Context(), key))
	h.expect("EXPIRED, ack")
}

func TestWhileSigningIsHeldNoTimerEndsARequest(t *testing.T) {
	newHistory(t, lifecycle.Held, 9*time.Hour, false).expect("PENDING, again in 1s")
}

func TestWhileSigningIsHeldNoStrangerEndsARequest(t *testing.T) {
	h := newHistory(t, lifecycle.Held, 0, true)
	h.node.mined, h.node.depth = &strangers, lifecycle.Final
	h.expect("SUBMITTED, again in 1s")
}

func TestACheckWithNoRecordIsTerminated(t *testing.T) {
	h := newHistory(t, lifecycle.Signing, 0, false)
	require.ErrorAs(t, h.checker.Queued(t.Context(), &queue.StatusCheck{TransactionId: record.NewID("r", "b")}), new(retry.Abort))
}
