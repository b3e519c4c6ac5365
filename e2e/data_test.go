package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

func TestOldRecordsLeaveOnlyATombstoneThatStillPreventsASecondPayment(t *testing.T) {
	s := start(t, rig.Options{Flags: []string{"--retention", "3s"}})
	request := &batonv1.WatchTransactionsRequest{RelayerId: rig.Relayer}
	watch, err := s.WatchTransactions(s.Ctx(), request)
	require.NoError(t, err)
	header, err := watch.Header()
	require.NoError(t, err)

	payout := rig.Request("march", rig.Payment())
	payout.GetEvm().Data = hexutil.Encode(make([]byte, 10_000))
	paid := s.MineUntil(s.Submit(payout), confirmed)
	anonymous := s.MineUntil(s.Send(rig.Payment()), confirmed)
	live := s.Await(s.Send(rig.Payment()), submitted)

	records := s.Stream("BATON_RECORDS")
	rig.Until(t, "the pruning", func() bool {
		info, err := records.Info(s.Ctx(), jetstream.WithSubjectFilter(">"))
		require.NoError(t, err)
		// The tombstone, the counter, the horizon, and the live one's three writes, nonce and hash.
		return info.State.Msgs == 8
	})
	assert.Equal(t, ids([]*transaction{live}), ids(list(s)))
	_, err = s.GetTransaction(s.Ctx(), &batonv1.GetTransactionRequest{Id: anonymous.Id})
	refused(t, err, codes.NotFound, "TRANSACTION_NOT_FOUND")

	s.Submitters[0].Restart()
	replayed := s.Submit(payout)
	assert.Equal(t, []any{true, confirmed, paid.Hash}, []any{replayed.Pruned, replayed.Status, replayed.Hash})
	tombstone, err := records.GetLastMsgForSubject(s.Ctx(), "baton.record.tx.*."+paid.Id)
	require.NoError(t, err)
	life, err := time.ParseDuration(tombstone.Header.Get("Nats-TTL"))
	require.NoError(t, err)
	assert.InDelta(t, 400, life.Hours()/24, 0.01)
	_, err = replace(s, paid, rig.Payment())
	refused(t, err, codes.FailedPrecondition, "CANNOT_CHANGE")

	request.ResumeToken = header.Get("baton-resume-token")[0]
	watch, err = s.WatchTransactions(s.Ctx(), request)
	require.NoError(t, err)
	_, err = watch.Recv()
	refused(t, err, codes.OutOfRange, "RESUME_TOKEN_EXPIRED")

	s.MineUntil(live, confirmed)
	assert.Equal(t, 1, s.Paid(paid))
}

func TestAStoreOfANewerFormatIsRefused(t *testing.T) {
	s := start(t, rig.Options{NATS: 1})
	config := s.Stream("BATON_RECORDS").CachedInfo().Config
	config.Metadata["baton.format"] = "2"
	_, err := s.JetStream().UpdateStream(s.Ctx(), config)
	require.NoError(t, err)

	late := s.Service("baton-poller")
	assert.Equal(t, 1, late.Wait())
	assert.Contains(t, late.Log(), "BATON_RECORDS has format 2: written in a newer format")
}

func TestARestoreThatIsBehindTheChainPaysNobodyTwice(t *testing.T) {
	s := start(t, rig.Options{NATS: 1, Policies: rig.Keys{"max_in_flight": 1}})
	services, backup := []*rig.Service{s.Submitters[0], s.Pollers[0]}, filepath.Join(t.TempDir(), "backup")
	nats := func(format string, args ...any) {
		shell(t, "nats --server "+s.NATSURL+" "+fmt.Sprintf(format, args...))
	}
	requests := make(map[string]*batonv1.SendTransactionRequest)
	pay := func(name string) *transaction {
		if requests[name] == nil {
			requests[name] = rig.Request(name, rig.Payment())
		}
		return s.Submit(requests[name])
	}

	s.MineUntil(pay("finished"), confirmed)
	s.Await(pay("signed"), submitted)
	pay("unsigned")
	nats("stream backup BATON_RECORDS %s --no-progress", backup)
	for _, name := range []string{"signed", "unsigned", "after the backup"} {
		s.MineUntil(pay(name), confirmed)
	}

	for _, service := range services {
		require.Zero(t, service.Stop())
	}
	for stream := range strings.FieldsSeq("BATON_RECORDS BATON_CHECKS BATON_COMMANDS") {
		nats("stream rm --force %s", stream)
	}
	nats("stream restore %s --no-progress", backup)
	for _, service := range services {
		service.Args = append(service.Args, "--hold-signing")
		service.Start()
		service.AwaitReady()
	}
	reconcile := func() *batonv1.NonceRepair {
		response, err := s.RepairNonces(s.Ctx(), &batonv1.RepairNoncesRequest{RelayerId: rig.Relayer})
		require.NoError(t, err)
		assert.Zero(t, response.Repairs[0].Unsettled)
		return response.Repairs[0]
	}
	require.Equal(t, pending, pay("unsigned").Status)
	report := reconcile()
	assert.Equal(t, []string{pay("unsigned").Id}, report.ExecutedIds)
	assert.Len(t, report.UnmatchedHashes, 1, "the store has never heard of the last")

	replayed, unpaid := pay("after the backup"), pay("new")
	report = reconcile()
	assert.Equal(t, []string{replayed.Id}, report.ExecutedIds)
	assert.Empty(t, report.UnmatchedHashes)
	assert.Equal(t, pending, s.Now(unpaid).Status)

	for _, service := range services {
		service.Args = service.Args[:len(service.Args)-1]
		service.Restart()
	}
	for name := range requests {
		assert.Equal(t, 1, s.Paid(s.MineUntil(pay(name), confirmed)), name)
	}
	assert.EqualValues(t, len(requests), s.Chain.Nonce(s.Key.Address))
}
