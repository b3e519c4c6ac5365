package e2e

import (
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/e2e/proxy"
	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

func cancel(s *rig.Stack, tx *transaction) *transaction {
	response, err := s.CancelTransaction(s.Ctx(), &batonv1.CancelTransactionRequest{Id: tx.Id})
	require.NoError(s.T, err)
	return response.Transaction
}

func replace(s *rig.Stack, tx *transaction, payload *batonv1.EvmPayload) (*batonv1.ReplaceTransactionResponse, error) {
	return s.ReplaceTransaction(s.Ctx(), &batonv1.ReplaceTransactionRequest{Id: tx.Id, Payload: &batonv1.ReplaceTransactionRequest_Evm{Evm: payload}})
}

func awaitSigned(s *rig.Stack, tx *transaction, attempts int) *transaction {
	return s.When(tx, "another attempt", func(tx *transaction) bool { return len(tx.GetEvm().Attempts) >= attempts })
}

func TestAnUnminedTransactionIsBumpedAfterItsWindow(t *testing.T) {
	onBothNodes(t, rig.Options{Network: rig.Keys{"resubmit_after_seconds": 2}}, func(t *testing.T, s *rig.Stack) {
		first := s.Await(s.Send(rig.Payment()), submitted)
		bumped := s.AwaitAttempt(first, 2)
		attempts := bumped.GetEvm().Attempts
		assert.False(t, s.Chain.Has(attempts[0].Hash), "the pool took the replacement")
		assert.GreaterOrEqual(t, attempts[1].SignedAt.AsTime().Sub(attempts[0].SignedAt.AsTime()), 2*time.Second)

		done := s.MineUntil(bumped, confirmed)
		assert.Equal(t, first.SentAt.AsTime(), done.SentAt.AsTime())
		assert.GreaterOrEqual(t, done.GetEvm().Receipt.Attempt, uint32(2))
		assert.Equal(t, 1, s.Paid(done))
	})
}

func TestBumpsStopAtTheCap(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"resubmit_after_seconds": 1}, Policies: rig.Keys{"gas_price_cap": 5e9}})
	payload := rig.Payment()
	payload.GasPrice = "4900000000"
	tx := s.AwaitReason(s.Send(payload), batonv1.Reason_REASON_GAS_PRICE_CAP)
	_, err := s.BumpTransaction(s.Ctx(), &batonv1.BumpTransactionRequest{Id: tx.Id})
	refused(t, err, codes.FailedPrecondition, "CANNOT_CHANGE")

	rig.Until(t, `"already known" to reset the clock`, func() bool { return s.Now(tx).LastBroadcastAt.AsTime().After(tx.LastBroadcastAt.AsTime()) })
	assert.Len(t, s.MineUntil(tx, confirmed).GetEvm().Attempts, 1)
}

func TestEvictedTransactionsAreBroadcastAgain(t *testing.T) {
	onBothNodes(t, rig.Options{Network: rig.Keys{"resubmit_after_seconds": 3}}, func(t *testing.T, s *rig.Stack) {
		txs := s.Pay(3)
		s.Await(txs[2], submitted)
		s.Chain.Evict()
		for _, tx := range txs {
			assert.Equal(t, 1, s.Paid(s.MineUntil(tx, confirmed)))
		}
		assert.Len(t, list(s), len(txs), "no no-op took a nonce that a request owns")
	})
}

func TestAReorgIsAnEventAndTheTransactionIsMinedAgain(t *testing.T) {
	onBothNodes(t, rig.Options{Network: rig.Keys{"required_confirmations": 5}}, func(t *testing.T, s *rig.Stack) {
		tx := s.Await(s.Send(rig.Payment()), submitted)
		fork := s.Chain.Head()
		s.Chain.Mine(1)
		first := s.Await(tx, mined).GetEvm().Receipt

		s.Proxy.Inject(proxy.On(proxy.Send, proxy.Answer(proxy.Refusal("txpool is full")))) // until the reorg has been seen
		s.Chain.Rewind(fork)
		s.Chain.Mine(2)
		undone := s.Await(tx, submitted)
		assert.Equal(t, 1, events(undone, batonv1.EventKind_EVENT_KIND_REORGED))
		assert.Nil(t, undone.MinedAt)
		assert.Nil(t, undone.GetEvm().Receipt)

		s.Proxy.Heal()
		done := s.MineUntil(tx, confirmed)
		assert.Greater(t, done.GetEvm().Receipt.BlockNumber, first.BlockNumber)
		assert.GreaterOrEqual(t, s.Chain.Head(), done.GetEvm().Receipt.BlockNumber+5)
		assert.Equal(t, 1, s.Paid(done))
	})
}

func TestFinalityByTag(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"finality": "finalized"}})
	tx := s.Await(s.Send(rig.Payment()), submitted)
	s.Chain.Mine(20)
	s.Await(tx, mined)
	s.Chain.Mine(15) // every 32nd block is finalized
	s.Await(tx, confirmed)
}

func TestACancelThatWins(t *testing.T) {
	onBothNodes(t, rig.Options{Policies: rig.Keys{"max_in_flight": 1}}, func(t *testing.T, s *rig.Stack) {
		txs := s.Pay(3)
		s.Await(txs[0], submitted)
		assert.Equal(t, canceled, cancel(s, txs[1]).Status, "an unsigned request ends at once")
		assert.Equal(t, submitted, cancel(s, txs[0]).Status, "a signed one might still be mined")

		done := s.MineUntil(s.AwaitAttempt(txs[0], 2), canceled)
		assert.Equal(t, txs[0].GetEvm().To, done.GetEvm().To, "the record keeps its payload")
		assert.Zero(t, done.GetEvm().Receipt.PayloadVersion)
		assert.NotEqual(t, "0", done.GetEvm().Receipt.Fee)
		assert.Equal(t, canceled, cancel(s, done).Status)

		assert.EqualValues(t, 1, s.MineUntil(txs[2], confirmed).GetEvm().GetNonce())
		assert.Equal(t, []int{0, 0, 1}, []int{s.Paid(txs[0]), s.Paid(txs[1]), s.Paid(txs[2])})
	})
}

func TestACancelThatLoses(t *testing.T) {
	onBothNodes(t, rig.Options{}, func(t *testing.T, s *rig.Stack) {
		tx := s.Await(s.Send(rig.Payment()), submitted)
		s.Proxy.Inject(proxy.On(proxy.Send, proxy.Swallow))
		awaitSigned(s, cancel(s, tx), 2)

		done := s.MineUntil(tx, confirmed)
		assert.Equal(t, tx.Hash, done.Hash)
		assert.EqualValues(t, 1, done.GetEvm().Receipt.Attempt)
		assert.Equal(t, 1, s.Paid(done))
		_, err := s.CancelTransaction(s.Ctx(), &batonv1.CancelTransactionRequest{Id: tx.Id})
		refused(t, err, codes.FailedPrecondition, "CANNOT_CHANGE")
	})
}

func TestAReplacedRequestRunsOneVersionAndSaysWhich(t *testing.T) {
	s := start(t, rig.Options{})
	for _, winner := range []uint32{2, 1} {
		versions := []*batonv1.EvmPayload{nil, rig.Payment(), rig.Payment()}
		tx := s.Await(s.Send(versions[1]), submitted)
		if winner == 1 {
			s.Proxy.Inject(proxy.On(proxy.Send, proxy.Swallow))
		}
		for range 2 { // a retry changes nothing
			_, err := replace(s, tx, versions[2])
			require.NoError(t, err)
		}
		s.When(tx, "the new version to go out", func(tx *transaction) bool { return events(tx, batonv1.EventKind_EVENT_KIND_BROADCAST) == 2 })

		done := s.MineUntil(tx, confirmed)
		assert.Equal(t, winner, done.GetEvm().Receipt.PayloadVersion)
		assert.Equal(t, versions[winner].To, done.GetEvm().To)
		assert.Equal(t, 1, s.Paid(done))
		assert.Zero(t, s.Chain.Balance(common.HexToAddress(versions[3-winner].To)).Sign())
		_, err := replace(s, tx, rig.Payment())
		refused(t, err, codes.FailedPrecondition, "CANNOT_CHANGE")
	}
}

func TestExpiryBeforeAndAfterSigning(t *testing.T) {
	s := start(t, rig.Options{Policies: rig.Keys{"max_in_flight": 1}})
	var txs []*transaction
	for range 2 {
		request := rig.Request("", rig.Payment())
		request.ValidUntil = timestamppb.New(time.Now().Add(6 * time.Second))
		txs = append(txs, s.Submit(request))
	}
	assert.Empty(t, s.Await(txs[1], expired).GetEvm().Attempts)
	assert.Equal(t, batonv1.Reason_REASON_VALID_UNTIL_PASSED, s.MineUntil(s.AwaitAttempt(txs[0], 2), expired).Reason)
	assert.Equal(t, []int{0, 0}, []int{s.Paid(txs[0]), s.Paid(txs[1])})
}

func TestASpeedUpFromAWalletCountsAsTheExecution(t *testing.T) {
	s := start(t, rig.Options{})
	tx := s.Await(s.Send(rig.Payment()), submitted)
	faster := s.Chain.Transfer(s.Key.PrivateKey, 0, common.HexToAddress(tx.GetEvm().To), big.NewInt(1))
	done := s.MineUntil(tx, confirmed)
	assert.Equal(t, batonv1.Reason_REASON_EXECUTED_EXTERNALLY, done.Reason)
	assert.Equal(t, faster.Hash().Hex(), done.Hash)

	found, err := s.GetTransaction(s.Ctx(), &batonv1.GetTransactionRequest{Hash: done.Hash})
	require.NoError(t, err)
	assert.Equal(t, tx.Id, found.Transaction.Id)
}

func TestTheBreakerFailsTheUnsignedAndReplacesTheSignedButLooksFirst(t *testing.T) {
	s := start(t, rig.Options{Pollers: 1, Network: rig.Keys{"circuit_breaker_consecutive_seconds": 5}})
	seen := s.Await(s.Send(rig.Payment()), submitted)
	s.Proxy.Inject(proxy.On(proxy.Send, proxy.Swallow))
	dropped := s.Await(s.Send(rig.Payment()), submitted)
	s.Proxy.Guard(proxy.Down)
	s.Proxy.Inject()
	s.Chain.Mine(1) // out of Baton's sight
	unsigned := s.Send(rig.Payment())

	rig.Until(t, "checks to fail", func() bool { return s.Pollers[0].Metric("baton_checks_total", `outcome="error"`) >= 3 })
	s.Pollers[0].Restart() // the time so far is in the records
	assert.Equal(t, batonv1.Reason_REASON_CIRCUIT_BREAKER, s.Await(unsigned, failed).Reason)
	s.AwaitReason(seen, batonv1.Reason_REASON_CIRCUIT_BREAKER)
	assert.Equal(t, submitted, s.AwaitReason(dropped, batonv1.Reason_REASON_CIRCUIT_BREAKER).Status)

	s.Proxy.Heal()
	assert.Len(t, s.Await(seen, confirmed).GetEvm().Attempts, 1)
	assert.Equal(t, batonv1.Reason_REASON_CIRCUIT_BREAKER, s.MineUntil(dropped, failed).Reason)
	assert.Equal(t, []int{1, 0, 0}, []int{s.Paid(seen), s.Paid(dropped), s.Paid(unsigned)})
}
