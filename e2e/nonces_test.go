package e2e

import (
	"fmt"
	"math/big"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/batonrelay/baton/e2e/proxy"
	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/internal/queue"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// queuedInterval reads the interval out of a live transaction's check.
func queuedInterval(s *rig.Stack, tx *transaction) uint32 {
	var check queue.StatusCheck
	checks := s.Stream("BATON_CHECKS")
	rig.Until(s.T, "the check", func() bool {
		msg, err := checks.GetLastMsgForSubject(s.Ctx(), "baton.check.evm."+rig.Network+"."+tx.Id)
		return err == nil && proto.Unmarshal(msg.Data, &check) == nil
	})
	return check.GetStatusRetryDelaySeconds()
}

// leaveGap has a wallet use nonces 0 and 1 before Baton's first request, and then
// loses both from the pool.
func leaveGap(s *rig.Stack) *transaction {
	for nonce := range uint64(2) {
		s.Chain.Transfer(s.Key.PrivateKey, nonce, s.Stranger.Address, big.NewInt(1))
	}
	rig.Until(s.T, "the pool to count them", func() bool {
		nonce, err := s.Chain.PendingNonceAt(s.Ctx(), s.Key.Address)
		return err == nil && nonce == 2
	})
	tx := s.Await(s.Send(rig.Payment()), submitted)
	require.EqualValues(s.T, 2, tx.GetEvm().GetNonce())
	time.Sleep(time.Second) // the turn that signed it ends with a repair, which must still see them
	s.Chain.Evict()
	return tx
}

func TestAGapIsFilledAndItsChecksCarryTheInterval(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"status_check_retry_delay_seconds": 2, "resubmit_after_seconds": 8}})
	tx := leaveGap(s)
	assert.EqualValues(t, 2, queuedInterval(s, tx))

	rig.Until(t, "two fillers", func() bool { return len(list(s)) == 3 })
	for _, filler := range list(s)[:2] {
		assert.Equal(t, batonv1.Reason_REASON_NONCE_GAP, filler.Reason)
		assert.EqualValues(t, 2, queuedInterval(s, filler))
	}
	assert.Equal(t, 1, s.Paid(s.MineUntil(tx, confirmed)))
	rig.Until(t, "the fillers to end", func() bool { return len(list(s, confirmed)) == 3 })
}

func TestAnOperatorCanRepairNonces(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"status_check_initial_delay_seconds": 100}})
	leaveGap(s)
	repair := func() *batonv1.NonceRepair {
		response, err := s.RepairNonces(s.Ctx(), &batonv1.RepairNoncesRequest{RelayerId: rig.Relayer})
		require.NoError(t, err)
		return response.Repairs[0]
	}
	fillers := repair().FillerIds
	require.Len(t, fillers, 2)
	assert.Empty(t, repair().FillerIds)
	s.Await(&transaction{Id: fillers[1]}, submitted)

	for nonce := uint64(2); nonce < 5; nonce++ {
		s.Chain.Transfer(s.Key.PrivateKey, nonce, s.Stranger.Address, big.NewInt(1))
	}
	s.Chain.Mine(1)
	report := repair()
	assert.Equal(t, []uint64{5, 5}, []uint64{report.ChainNonce, report.NextNonce})
}

func TestANonceThatAStrangerUsedFailsTheRequestOnlyAtFinalDepth(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"status_check_retry_delay_seconds": 2, "required_confirmations": 3}})
	s.MineUntil(s.Send(rig.Payment()), confirmed)
	for nonce := uint64(1); nonce < 4; nonce++ {
		s.Chain.Transfer(s.Key.PrivateKey, nonce, s.Stranger.Address, big.NewInt(1))
	}
	s.Chain.Mine(1)
	s.Proxy.Inject(proxy.On("eth_getTransactionCount", proxy.Answer(proxy.Result("0x1"))))
	tx := s.When(s.Send(rig.Payment()), "nonce too low", func(tx *transaction) bool { return len(tx.GetEvm().Attempts) > 0 })
	rig.Until(t, "the node's answer", func() bool { return s.Now(tx).GetEvm().Attempts[0].Error != "" })
	assert.EqualValues(t, 2, queuedInterval(s, tx), "the check that recovers the nonce")

	s.Proxy.Heal()
	found := s.When(tx, "the stranger's transaction", func(tx *transaction) bool { return tx.GetEvm().Receipt != nil })
	assert.Equal(t, sent, found.Status)
	assert.Equal(t, batonv1.Reason_REASON_NONCE_TAKEN, s.MineUntil(tx, failed).Reason)
	assert.EqualValues(t, 4, s.Describe().Keys[0].GetNextNonce(), "the counter moved before the caller heard")

	again := s.MineUntil(s.Send(&batonv1.EvmPayload{To: tx.GetEvm().To, Value: "1"}), confirmed)
	assert.Equal(t, 1, s.Paid(again))
}

func TestHashRecoveryFindsATransactionThatTheNonceReadHides(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"hash_recovery_after_seconds": 4, "resubmit_after_seconds": 600}})
	tx := s.Await(s.Send(rig.Payment()), submitted)
	s.Proxy.Inject(proxy.On("eth_getTransactionCount", proxy.Answer(proxy.Result("0x0"))))
	s.Pollers[0].Signal(syscall.SIGSTOP) // so that it sees no head which lists the transaction
	s.Chain.Mine(2)
	s.Pollers[0].Signal(syscall.SIGCONT)
	done := s.Await(tx, confirmed)
	assert.GreaterOrEqual(t, done.FinishedAt.AsTime().Sub(done.SentAt.AsTime()).Seconds(), 4.0)
}

func TestAReorgPastFinalityRaisesTheAlarmAndFreesTheKey(t *testing.T) {
	t.Parallel()
	for _, inFlight := range []int{1000, 1} { // at 1, the undone nonce alone fills the key
		t.Run(fmt.Sprint("max_in_flight ", inFlight), func(t *testing.T) { undoFinished(t, inFlight) })
	}
}

func undoFinished(t *testing.T, inFlight int) {
	s := start(t, rig.Options{Network: rig.Keys{"resubmit_after_seconds": 5}, Policies: rig.Keys{"max_in_flight": inFlight}})
	fork := s.Chain.Head()
	undone := s.MineUntil(s.Send(rig.Payment()), confirmed)
	s.Chain.Rewind(fork)
	require.Zero(t, s.Paid(undone))

	behind := s.MineUntil(s.Send(rig.Payment()), confirmed)
	assert.Equal(t, []int{1, 1}, []int{s.Paid(undone), s.Paid(behind)})
	assert.Positive(t, s.Submitters[0].Metric("baton_deep_reorgs_total"))
}

func TestAPoolRoutesAroundAStuckKeyAndKeepsOrderedRequestsTogether(t *testing.T) {
	s := start(t, rig.Options{Signers: 3})
	load := make(map[string]int)
	for _, tx := range s.Pay(30) {
		load[s.Await(tx, submitted).GetEvm().From]++
	}
	for _, key := range s.Keys {
		assert.InDelta(t, 10, load[key.Address.Hex()], 1)
	}

	var ordered []*transaction
	for range 5 {
		request := rig.Request("", rig.Payment())
		request.OrderingKey = "customer 7"
		ordered = append(ordered, s.Submit(request))
	}
	first := s.MineUntil(ordered[0], confirmed).GetEvm()
	for i, tx := range ordered {
		evm := s.MineUntil(tx, confirmed).GetEvm()
		assert.Equal(t, []any{first.From, first.GetNonce() + uint64(i)}, []any{evm.From, evm.GetNonce()})
	}

	unaffordable := rig.Payment()
	unaffordable.Value = "1000000000000000000000000000000"
	stuck := s.AwaitReason(s.Send(unaffordable), batonv1.Reason_REASON_INSUFFICIENT_FUNDS)
	for _, tx := range s.Pay(10) {
		assert.NotEqual(t, stuck.GetEvm().From, s.MineUntil(tx, confirmed).GetEvm().From)
	}
}
