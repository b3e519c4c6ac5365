package e2e

import (
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/e2e/proxy"
	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// standby starts a second submitter once the first holds the key, and points the clients at it.
func standby(s *rig.Stack) {
	s.MineUntil(s.Send(rig.Payment()), confirmed)
	second := s.Service("baton-submitter")
	second.AwaitReady()
	s.Use(second)
}

// persist repeats a request for as long as the store is unavailable.
func persist(s *rig.Stack, request *batonv1.SendTransactionRequest) (tx *transaction) {
	rig.Until(s.T, "the request to be accepted", func() bool {
		response, err := s.SendTransaction(s.Ctx(), request)
		require.Contains(s.T, []codes.Code{codes.OK, codes.Unavailable}, status.Code(err), "%v", err)
		tx = response.GetTransaction()
		return err == nil
	})
	return tx
}

func TestAnotherSubmitterTakesOverFromOneThatDies(t *testing.T) {
	s := start(t, rig.Options{Submitters: 1})
	standby(s)
	s.Submitters[0].Kill()
	paidOnceAtFirstAttempt(s, s.Pay(3)...)
}

func TestASubmitterThatWakesFromAFreezeDoesNoHarm(t *testing.T) {
	s := start(t, rig.Options{Submitters: 1})
	standby(s)
	// It freezes with a batch in hand, between reading the line and signing it.
	frozen := make(chan struct{})
	s.Chain.Mine(1)
	s.Proxy.Inject(proxy.On("eth_getBalance", proxy.Times(1, func(call proxy.Call, node proxy.Node) proxy.Reply {
		s.Submitters[0].Signal(syscall.SIGSTOP)
		close(frozen)
		return node(call)
	})))
	time.Sleep(300 * time.Millisecond) // the shared view's age
	txs := s.Pay(20)
	<-frozen
	cancel(s, txs[0])
	s.Await(txs[19], submitted)

	s.Submitters[0].Signal(syscall.SIGCONT)
	paidOnceAtFirstAttempt(s, slices.Concat(txs[1:], s.Pay(20))...)
	assert.Zero(t, s.Paid(txs[0]))
	assert.EqualValues(t, 40, s.Chain.Nonce(s.Key.Address))
}

func TestSIGTERMFinishesWhatIsInHandAndTellsWatchersToResume(t *testing.T) {
	s := start(t, rig.Options{Submitters: 1})
	submitter := s.Submitters[0]
	tx := s.Await(s.Send(rig.Payment()), submitted)
	watch, err := s.WatchTransaction(s.Ctx(), &batonv1.WatchTransactionRequest{Id: tx.Id})
	require.NoError(t, err)
	_, err = watch.Recv()
	require.NoError(t, err)

	s.Proxy.Inject(proxy.On("eth_estimateGas", func(call proxy.Call, node proxy.Node) proxy.Reply {
		submitter.Signal(syscall.SIGTERM)
		assert.Eventually(t, func() bool { _, why := submitter.Get("/readyz"); return strings.Contains(why, "shutting down") }, rig.Patience, 10*time.Millisecond)
		s.Proxy.Heal()
		return node(call)
	}))
	withGracePeriod := s.Send(rig.Payment())
	_, err = watch.Recv()
	refused(t, err, codes.Unavailable, "RESUME")
	require.Zero(t, submitter.Wait())

	leases, err := s.JetStream().KeyValue(s.Ctx(), "BATON_LEASES")
	require.NoError(t, err)
	held, err := leases.Keys(s.Ctx())
	require.NoError(t, err)
	assert.False(t, slices.ContainsFunc(held, func(name string) bool { return strings.HasPrefix(name, "key.") }), "%v", held)

	submitter.Start()
	submitter.AwaitReady()
	paidOnceAtFirstAttempt(s, tx, withGracePeriod)
}

func TestANATSRestartIsUnavailableAndThenRecovers(t *testing.T) {
	s := start(t, rig.Options{NATS: 1})
	before := s.Await(s.Send(rig.Payment()), submitted)
	s.NATS[0].Kill()
	request := rig.Request("during", rig.Payment())
	_, err := s.SendTransaction(s.Ctx(), request)
	refused(t, err, codes.Unavailable, "STORE_UNAVAILABLE")

	s.NATS[0].Start()
	paidOnceAtFirstAttempt(s, persist(s, request), before)
}

// A paused consumer is what a stuck NATS replica looks like: heartbeats, and no messages.
func TestAServiceThatIsGivenNoMoreRecordsReadsThemAgain(t *testing.T) {
	s := start(t, rig.Options{Submitters: 1})
	records := s.Stream("BATON_RECORDS")
	rig.Until(t, "both services to follow the records", func() bool {
		paused := 0
		for name := range records.ConsumerNames(s.Ctx()).Name() {
			if _, err := records.PauseConsumer(s.Ctx(), name, time.Now().Add(time.Hour)); err == nil {
				paused++
			}
		}
		return paused >= 2
	})
	tx := persist(s, rig.Request("", rig.Payment()))
	rig.Until(t, "it to be paid", func() bool { s.Chain.Mine(1); return s.Paid(tx) == 1 })
	assert.Contains(t, s.Submitters[0].Log(), "a replica has stopped delivering")
}

func TestChecksComeBackAfterNATSRestarts(t *testing.T) {
	s := start(t, rig.Options{NATS: 1})
	js, txs := s.JetStream(), s.Pay(20)
	s.Await(txs[19], submitted)
	s.NATS[0].Kill()
	s.NATS[0].Start()
	rig.Until(t, "a check for each", func() bool {
		stream, err := js.Stream(t.Context(), "BATON_CHECKS")
		return err == nil && stream.CachedInfo().State.Msgs == 20
	})
	s.Submitters[0].AwaitReady()
	s.Chain.Mine(1)
	paidOnceAtFirstAttempt(s, txs...)
}

func TestTheChecksOfALongBacklogRestUntilItMovesOrExpires(t *testing.T) {
	s := start(t, rig.Options{Policies: rig.Keys{"max_in_flight": 100}})
	txs := s.Pay(400)
	request := rig.Request("", rig.Payment())
	request.ValidUntil = timestamppb.New(time.Now().Add(5 * time.Second))
	s.Await(s.Submit(request), expired)
	for _, tx := range txs {
		s.MineUntil(tx, confirmed)
	}
	assert.EqualValues(t, 400, s.Chain.Nonce(s.Key.Address))
}

func TestAClusterOutlivesTheLossOfEachNode(t *testing.T) {
	s := start(t, rig.Options{NATS: 3, Period: time.Second})
	for _, name := range []string{"BATON_RECORDS", "BATON_CHECKS", "BATON_COMMANDS"} {
		assert.Equal(t, 3, s.Stream(name).CachedInfo().Config.Replicas)
	}
	var txs []*transaction
	for _, server := range s.NATS { // one of them leads each stream
		txs = append(txs, persist(s, rig.Request(rig.Payment().To, rig.Payment())))
		server.Kill()
		txs = append(txs, persist(s, rig.Request(rig.Payment().To, rig.Payment())))
		server.Start()
	}
	for _, tx := range txs {
		rig.Until(t, "it to end", func() bool {
			response, _ := s.GetTransaction(s.Ctx(), &batonv1.GetTransactionRequest{Id: tx.Id})
			return response.GetTransaction().GetStatus() == confirmed
		})
		assert.Equal(t, 1, s.Paid(tx))
	}
}

func TestAFullStoreRefusesAndThenRecovers(t *testing.T) {
	s := start(t, rig.Options{})
	before := s.Await(s.Send(rig.Payment()), submitted)
	info := s.Stream("BATON_RECORDS").CachedInfo()
	limit := func(bytes int64) {
		info.Config.MaxBytes = bytes
		_, err := s.JetStream().UpdateStream(s.Ctx(), info.Config)
		require.NoError(t, err)
	}
	limit(int64(info.State.Bytes) + 10)
	s.Chain.Mine(1)
	request := rig.Request("during", rig.Payment())
	_, err := s.SendTransaction(s.Ctx(), request)
	refused(t, err, codes.ResourceExhausted, "STORE_FULL")
	rig.Until(t, "a check to fail", func() bool { return checks(s, "error") > 0 })
	assert.Equal(t, submitted, s.Now(before).Status)

	limit(-1)
	paidOnceAtFirstAttempt(s, s.Submit(request), before)
}

func TestARepeatNeedsNoRoomInAFullStore(t *testing.T) {
	s := start(t, rig.Options{Period: time.Second})
	requests := payments(200)
	for _, request := range requests {
		request.GetEvm().GasLimit = 21_000 // so that it goes straight to the store
	}
	accepted := requests[:100]
	for _, request := range accepted {
		s.Submit(request)
	}
	rig.Until(t, "all to end", func() bool { return len(list(s, confirmed)) == len(accepted) })
	info := s.Stream("BATON_RECORDS").CachedInfo()
	info.Config.MaxBytes = int64(info.State.Bytes)
	_, err := s.JetStream().UpdateStream(s.Ctx(), info.Config)
	require.NoError(t, err)

	// Repeats that arrive among new requests share their commit, and its refusal.
	var clients sync.WaitGroup
	for i := range accepted {
		clients.Go(func() { _, _ = s.SendTransaction(s.Ctx(), requests[len(accepted)+i]) })
		clients.Go(func() {
			_, err := s.SendTransaction(s.Ctx(), accepted[i])
			assert.NoError(t, err)
		})
	}
	clients.Wait()
}

func TestACounterThatMissedItsCommitGivesNoNonceTwice(t *testing.T) {
	s := start(t, rig.Options{})
	first, second := s.Await(s.Send(rig.Payment()), submitted), s.Await(s.Send(rig.Payment()), submitted)
	records := s.Stream("BATON_RECORDS")
	for _, subject := range []string{"baton.record.counter.>", "baton.record.nonce.>"} {
		last, err := records.GetLastMsgForSubject(s.Ctx(), subject)
		require.NoError(t, err)
		require.NoError(t, records.DeleteMsg(s.Ctx(), last.Sequence))
	}
	third := s.Await(s.Send(rig.Payment()), submitted)
	assert.EqualValues(t, 2, third.GetEvm().GetNonce())
	paidOnceAtFirstAttempt(s, first, second, third)
}

func TestTheSweepRestoresWhatIsRemovedFromTheQueues(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(s *rig.Stack, stream string) error{
		"purged":         func(s *rig.Stack, stream string) error { return s.Stream(stream).Purge(s.Ctx()) },
		"stream deleted": func(s *rig.Stack, stream string) error { return s.JetStream().DeleteStream(s.Ctx(), stream) },
		"consumer deleted": func(s *rig.Stack, stream string) error {
			rig.Until(s.T, "the consumer", func() bool { return s.Stream(stream).CachedInfo().State.Consumers > 0 })
			return s.Stream(stream).DeleteConsumer(s.Ctx(), <-s.Stream(stream).ConsumerNames(s.Ctx()).Name())
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, rig.Options{Network: rig.Keys{"resubmit_after_seconds": 2}})
			txs := s.Pay(3)
			s.Await(txs[2], submitted)
			require.NoError(t, damage(s, "BATON_CHECKS"))
			require.NoError(t, damage(s, "BATON_COMMANDS"))
			s.Chain.Evict() // so that it takes a check and a command to finish them
			for _, tx := range txs {
				assert.Equal(t, 1, s.Paid(s.MineUntil(tx, confirmed)))
			}
		})
	}
}

func TestAnUndecodableMessageOrRecordBlocksNothingElse(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"resubmit_after_seconds": 3}})
	txs := s.Pay(2)
	s.Await(txs[1], submitted)
	s.Chain.Evict()
	js, spoiled := s.JetStream(), txs[0]
	for _, subject := range []string{
		"baton.check.evm." + rig.Network + ".junk",
		"baton.command.1337." + strings.ToLower(s.Key.Address.Hex()) + ".resubmit.junk",
		"baton.record.tx." + spoiled.Id[32:] + "." + spoiled.Id,
	} {
		_, err := js.Publish(s.Ctx(), subject, []byte("\xff\xff junk"))
		require.NoError(t, err)
	}

	assert.Equal(t, 1, s.Paid(s.MineUntil(txs[1], confirmed)))
	_, err := s.GetTransaction(s.Ctx(), &batonv1.GetTransactionRequest{Id: spoiled.Id})
	refused(t, err, codes.DataLoss, "RECORD_UNREADABLE")
	assert.Len(t, list(s), 2, "the one behind it, and the no-op in its place")
	assert.EqualValues(t, 2, checks(s, "terminated"))
	s.Submitters[0].Restart()
}

func TestAChangeOfConfigurationNeverSilentlyStrandsATransaction(t *testing.T) {
	s := start(t, rig.Options{})
	baton, tx := s.Submitters[0], s.Await(s.Send(rig.Payment()), submitted)
	stranded := func(submitter, poller float64) {
		s.WriteConfig()
		baton.Restart()
		rig.Until(t, "the alarm", func() bool {
			return baton.Metric("baton_stranded_transactions", "submitter") == submitter && baton.Metric("baton_stranded_transactions", "poller") == poller
		})
	}

	s.Network["chain_id"] = 5
	stranded(1, 1)
	s.Chain.Mine(1)
	rig.Until(t, "a check to be refused", func() bool { return checks(s, "error") > 0 })
	state, err := s.GetStatusCheck(s.Ctx(), &batonv1.GetStatusCheckRequest{Id: tx.Id})
	require.NoError(t, err)
	assert.Contains(t, state.Check.WaitingFor, "now has chain_id 5")

	s.Network["chain_id"], s.Network["network"], s.Relayer["network"] = 1337, "renamed", "renamed"
	stranded(0, 1)

	// With its network back it is followed to its end, though its relayer and key are gone.
	s.Network["network"], s.Relayer = rig.Network, rig.Keys{"id": "other", "network": rig.Network, "signer_id": "key1"}
	s.WriteConfig()
	baton.Restart()
	done := s.Await(tx, confirmed)
	assert.Equal(t, []string{rig.Relayer, s.Key.Address.Hex()}, []string{done.RelayerId, done.GetEvm().From})
}
