package e2e

import (
	"context"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

func ids(txs []*transaction) (ids []string) {
	for _, tx := range txs {
		ids = append(ids, tx.Id)
	}
	return ids
}

func TestGetFindsATransactionByAnyOfItsNames(t *testing.T) {
	s := start(t, rig.Options{})
	tx := s.Await(s.Submit(rig.Request("mine", rig.Payment())), submitted)
	_, err := s.BumpTransaction(s.Ctx(), &batonv1.BumpTransactionRequest{Id: tx.Id})
	require.NoError(t, err)
	bumped := s.AwaitAttempt(tx, 2)

	type request = batonv1.GetTransactionRequest
	for _, r := range []*request{{Id: tx.Id}, {RelayerId: rig.Relayer, RequestId: "mine"}, {Hash: tx.Hash}, {Hash: bumped.Hash}, {RelayerId: rig.Relayer, Nonce: new(uint64)}} {
		found, err := s.GetTransaction(s.Ctx(), r)
		require.NoError(t, err)
		assert.Equal(t, tx.Id, found.Transaction.Id)
	}
	for _, r := range []*request{{Id: ">"}, {Id: tx.Id, RelayerId: "other"}, {RelayerId: rig.Relayer, RequestId: "*"}} {
		_, err := s.GetTransaction(s.Ctx(), r)
		refused(t, err, codes.NotFound, "TRANSACTION_NOT_FOUND")
	}
	for _, r := range []*request{{}, {Id: tx.Id, Hash: tx.Hash}, {Hash: "0x12"}, {RequestId: "mine"}} {
		_, err := s.GetTransaction(s.Ctx(), r)
		refused(t, err, codes.InvalidArgument, "INVALID_ARGUMENT")
	}
}

func TestListPagesNewestFirstAndFilters(t *testing.T) {
	s := start(t, rig.Options{})
	done := s.Pay(130)
	for _, tx := range done {
		s.MineUntil(tx, confirmed)
	}
	live := s.Pay(3)
	s.Await(live[2], submitted)
	slices.Reverse(done)
	slices.Reverse(live)

	request, got := &batonv1.ListTransactionsRequest{RelayerId: rig.Relayer}, []*transaction(nil)
	for _, size := range []int{50, 50, 33} {
		page, err := s.ListTransactions(s.Ctx(), request)
		require.NoError(t, err)
		require.Len(t, page.Transactions, size)
		got, request.PageToken = append(got, page.Transactions...), page.NextPageToken
		if len(got) == 50 {
			_, err = s.ListTransactions(s.Ctx(), &batonv1.ListTransactionsRequest{PageToken: page.NextPageToken})
			assert.Equal(t, "page_token", refused(t, err, codes.InvalidArgument, "INVALID_ARGUMENT")["field"], "its filters differ")
		}
	}
	assert.Empty(t, request.PageToken)
	assert.Equal(t, ids(slices.Concat(live, done)), ids(got))
	assert.Equal(t, ids(live), ids(list(s, submitted)))
	assert.Equal(t, ids(done), ids(list(s, confirmed, failed)))

	_, err := s.ListTransactions(s.Ctx(), &batonv1.ListTransactionsRequest{RelayerId: "typo"})
	refused(t, err, codes.NotFound, "RELAYER_NOT_FOUND")
}

func TestWatchTransactionStartsWithThePresentAndEndsWhenFinal(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"required_confirmations": 2}})
	tx := s.Await(s.Send(rig.Payment()), submitted)
	watch, err := s.WatchTransaction(s.Ctx(), &batonv1.WatchTransactionRequest{Id: tx.Id})
	require.NoError(t, err)
	for i, want := range []batonv1.TransactionStatus{submitted, mined, confirmed} {
		event, err := watch.Recv()
		require.NoError(t, err)
		assert.Equal(t, want, event.Transaction.Status)
		assert.Equal(t, tx.Sequence+uint64(i), event.Transaction.Sequence)
		s.Chain.Mine(i + 1)
	}
	_, err = watch.Recv()
	assert.ErrorIs(t, err, io.EOF)
}

func TestWatchTransactionsResumesOnAnotherReplicaWithNothingLost(t *testing.T) {
	s := start(t, rig.Options{Submitters: 2})
	s.MineUntil(s.Send(rig.Payment()), confirmed) // before the watch, so not in it

	request := &batonv1.WatchTransactionsRequest{RelayerId: rig.Relayer}
	ctx, hangUp := context.WithCancel(s.Ctx())
	watch, err := s.WatchTransactions(ctx, request)
	require.NoError(t, err)
	header, err := watch.Header()
	require.NoError(t, err)
	request.ResumeToken = header.Get("baton-resume-token")[0]
	hangUp()

	txs := s.Pay(5)
	s.MineUntil(txs[4], confirmed)
	last := make(map[string]uint64)
	for finished, replica := 0, 0; finished < len(txs); replica++ {
		ctx, hangUp := context.WithCancel(s.Ctx())
		watch, err := batonv1.NewTransactionServiceClient(s.Submitters[replica%2].Conn).WatchTransactions(ctx, request)
		require.NoError(t, err)
		event, err := watch.Recv()
		require.NoError(t, err)
		hangUp()

		tx := event.Transaction
		require.Equal(t, last[tx.Id]+1, tx.Sequence)
		if last[tx.Id], request.ResumeToken = tx.Sequence, event.ResumeToken; tx.Status == confirmed {
			finished++
		}
	}
	assert.Len(t, last, len(txs))
}

func TestAPausedRelayerRefusesNewRequestsAndFinishesItsOwn(t *testing.T) {
	s := start(t, rig.Options{Submitters: 2, Policies: rig.Keys{"max_in_flight": 1}})
	txs := s.Pay(2)
	s.Await(txs[0], submitted)
	relayer := s.Describe()
	assert.Equal(t, s.Key.Address.Hex(), relayer.Address)
	assert.Equal(t, s.Chain.Balance(s.Key.Address).String(), relayer.Balance)
	assert.Equal(t, []uint64{1, 1, 0, 1}, []uint64{relayer.Queued, relayer.InFlight, relayer.Keys[0].GetChainNonce(), relayer.Keys[0].GetNextNonce()})

	_, err := s.PauseRelayer(s.Ctx(), &batonv1.PauseRelayerRequest{RelayerId: rig.Relayer})
	require.NoError(t, err)
	s.Use(s.Submitters[1])
	_, err = s.SendTransaction(s.Ctx(), rig.Request("", rig.Payment()))
	refused(t, err, codes.FailedPrecondition, "RELAYER_PAUSED")
	s.MineUntil(txs[1], confirmed)

	s.Submitters[1].Restart()
	all, err := s.ListRelayers(s.Ctx(), new(batonv1.ListRelayersRequest))
	require.NoError(t, err)
	assert.True(t, all.Relayers[0].Paused)
	_, err = s.ResumeRelayer(s.Ctx(), &batonv1.ResumeRelayerRequest{RelayerId: rig.Relayer})
	require.NoError(t, err)
	s.Send(rig.Payment())
}

func TestStatusServiceExplainsAndChecks(t *testing.T) {
	s := start(t, rig.Options{Pollers: 1, Network: rig.Keys{"status_check_initial_delay_seconds": 100, "status_check_retry_delay_seconds": nil}})
	txs := s.Pay(2)
	s.Await(txs[1], submitted)
	queuedInterval(s, txs[1]) // its check follows its record
	for i, want := range []string{"a block to include it", "an earlier nonce"} {
		state, err := s.GetStatusCheck(s.Ctx(), &batonv1.GetStatusCheckRequest{Id: txs[i].Id})
		require.NoError(t, err)
		assert.Contains(t, state.Check.WaitingFor, want)
		assert.True(t, state.Check.Queued)
		assert.Nil(t, state.Check.RetryDelaySeconds)
		assert.Equal(t, txs[i].CreatedAt.Seconds+100, state.Check.NextCheckAt.Seconds)
	}

	checkNow := func() *batonv1.CheckNowResponse {
		response, err := s.CheckNow(s.Ctx(), &batonv1.CheckNowRequest{Id: txs[0].Id})
		require.NoError(t, err)
		return response
	}
	assert.Equal(t, batonv1.CheckOutcome_CHECK_OUTCOME_NOT_YET_FINAL, checkNow().Outcome)
	s.Chain.Mine(1)
	rig.Until(t, "CheckNow to find it", func() bool { return checkNow().Outcome == batonv1.CheckOutcome_CHECK_OUTCOME_FINAL })
	assert.Equal(t, confirmed, s.Now(txs[0]).Status)
	assert.Equal(t, submitted, s.Now(txs[1]).Status)

	networks, err := s.ListNetworks(s.Ctx(), new(batonv1.ListNetworksRequest))
	require.NoError(t, err)
	network := networks.Networks[0]
	assert.Equal(t, []uint64{s.Chain.Head(), 1}, []uint64{network.GetHead(), network.LiveTransactions})
	assert.Equal(t, batonv1.EndpointHealth_ENDPOINT_HEALTH_HEALTHY, network.Endpoints[0].Health)
}
