package e2e

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strings"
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

const duplicate = batonv1.Reason_REASON_POSSIBLE_DUPLICATE

// copyDisk copies the data folder of a stopped `baton serve`. It returns the function
// that stops Baton, puts the copy back and starts it with no flag.
func copyDisk(s *rig.Stack) (rollBack func()) {
	baton, copied := s.Submitters[0], filepath.Join(s.T.TempDir(), "copy")
	require.Zero(s.T, baton.Stop())
	require.NoError(s.T, os.CopyFS(copied, os.DirFS(s.DataDir)))
	baton.Start()
	baton.AwaitReady()
	return func() {
		require.Zero(s.T, baton.Stop())
		require.NoError(s.T, os.RemoveAll(s.DataDir))
		require.NoError(s.T, os.CopyFS(s.DataDir, os.DirFS(copied)))
		baton.Start()
		baton.AwaitReady()
	}
}

func resolve(s *rig.Stack, tx *transaction, resolution batonv1.Resolution) (*transaction, error) {
	response, err := s.ResolveTransaction(s.Ctx(), &batonv1.ResolveTransactionRequest{Id: tx.Id, Resolution: resolution})
	return response.GetTransaction(), err
}

// paidAfterCopy has requests wait in an outage while the disk is copied, and then be paid.
func paidAfterCopy(s *rig.Stack, requests ...*batonv1.SendTransactionRequest) (paid []*transaction, rollBack func()) {
	s.Proxy.Guard(proxy.Down)
	time.Sleep(300 * time.Millisecond) // the age of a shared head
	for _, request := range requests {
		paid = append(paid, s.Submit(request))
	}
	rollBack = copyDisk(s)
	s.Proxy.Heal()
	for i, tx := range paid {
		paid[i] = s.MineUntil(tx, confirmed)
	}
	return paid, rollBack
}

// pooledBehindAGap has payments wait in the pool, after the disk is copied, behind a nonce whose broadcast is lost.
func pooledBehindAGap(s *rig.Stack, n int, lose proxy.Fault) (requests []*batonv1.SendTransactionRequest, rollBack func()) {
	s.Proxy.Inject(withNonce(0, lose))
	s.Await(s.Send(rig.Payment()), submitted)
	rollBack, requests = copyDisk(s), payments(n)
	for _, request := range requests {
		s.Await(s.Submit(request), submitted)
	}
	return requests, rollBack
}

func payments(n int) (requests []*batonv1.SendTransactionRequest) {
	for i := range n {
		requests = append(requests, rig.Request(fmt.Sprint("payout ", i), rig.Payment()))
	}
	return requests
}

func TestARolledBackDiskPaysNobodyTwice(t *testing.T) {
	onBothNodes(t, rig.Options{}, func(t *testing.T, s *rig.Stack) {
		paid, rollBack := paidAfterCopy(s, payments(5)...)
		forgotten := rig.Request("after the copy", rig.Payment())
		paid = append(paid, s.MineUntil(s.Submit(forgotten), confirmed))

		rollBack()
		s.Submit(forgotten)
		paidOnceAtFirstAttempt(s, s.Send(rig.Payment()))
		baton := "baton tx resolve --server " + s.Submitters[0].GRPCAddr + " "
		assert.EqualValues(t, 6, s.Submitters[0].Metric("baton_held_transactions", "POSSIBLE_DUPLICATE"))
		for _, tx := range paid {
			assert.Contains(t, s.AwaitReason(tx, duplicate).Message, tx.Hash)
			_, err := s.CancelTransaction(s.Ctx(), &batonv1.CancelTransactionRequest{Id: tx.Id})
			refused(t, err, codes.FailedPrecondition, "CANNOT_CHANGE")
			assert.Contains(t, shell(t, baton+tx.Id+" --executed"), "CONFIRMED")
			assert.Equal(t, []any{tx.Hash, 1}, []any{s.Now(tx).Hash, s.Paid(tx)})
		}
		assert.EqualValues(t, 7, s.Chain.Nonce(s.Key.Address))
		assert.Zero(t, s.Describe().Keys[0].Unexplained)
	})
}

func TestAnOperatorSettlesRequestsThatLookAlike(t *testing.T) {
	s := start(t, rig.Options{})
	s.MineUntil(s.Send(rig.Payment()), confirmed)
	request := payments(1)[0]
	request.OrderingKey = "customer 7"
	paid, rollBack := paidAfterCopy(s, request)
	rollBack()
	follower := rig.Request("follower", rig.Payment())
	follower.OrderingKey = request.OrderingKey
	behind := s.AwaitReason(s.Submit(follower), duplicate)
	assert.Equal(t, paid[0].Id, behind.BlockedBy)
	twin := func() *transaction { return s.AwaitReason(s.Send(request.GetEvm()), duplicate) }
	wanted, unwanted, last := twin(), twin(), twin()

	_, err := resolve(s, wanted, batonv1.Resolution_RESOLUTION_SEND)
	require.NoError(t, err)
	assert.Equal(t, 2, s.Paid(s.MineUntil(wanted, confirmed)))
	unwanted, err = resolve(s, unwanted, batonv1.Resolution_RESOLUTION_CANCEL)
	require.NoError(t, err)
	assert.Equal(t, canceled, unwanted.Status)
	_, err = resolve(s, behind, batonv1.Resolution_RESOLUTION_EXECUTED)
	refused(t, err, codes.FailedPrecondition, "CANNOT_CHANGE")

	for range 2 { // a retry changes nothing
		done, err := resolve(s, paid[0], batonv1.Resolution_RESOLUTION_EXECUTED)
		require.NoError(t, err)
		assert.Equal(t, paid[0].Hash, done.Hash)
	}
	assert.Equal(t, 3, s.Paid(s.MineUntil(last, confirmed)), "the payment is explained, so its twin goes on")
	paidOnceAtFirstAttempt(s, behind)
}

func TestAfterARollbackOlderRequestsWaitUntilTheChainCanBeRead(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"circuit_breaker_consecutive_seconds": 6}})
	s.MineUntil(s.Send(rig.Payment()), confirmed)
	request := payments(1)[0]
	request.ValidUntil = timestamppb.New(time.Now().Add(45 * time.Second))
	paid, rollBack := paidAfterCopy(s, request)

	s.Proxy.Guard(proxy.Down)
	rollBack()
	time.Sleep(time.Until(request.ValidUntil.AsTime())) // and the breaker's time, several times over
	assert.Positive(t, checks(s, "error"))
	_, err := s.CheckNow(s.Ctx(), &batonv1.CheckNowRequest{Id: paid[0].Id})
	require.NoError(t, err)
	require.Equal(t, pending, s.Now(paid[0]).Status, "no timer may say that it never ran")

	s.Proxy.Heal()
	s.Proxy.Inject(hideBlocks)
	paidOnceAtFirstAttempt(s, s.Send(rig.Payment()))
	assert.Contains(t, s.AwaitReason(paid[0], duplicate).Message, "not found yet")

	s.Proxy.Heal()
	s.When(paid[0], "its transaction", func(tx *transaction) bool { return strings.Contains(tx.Message, paid[0].Hash) })
	assert.Equal(t, 1, s.Paid(paid[0]))
}

func TestARollbackWhileThePaymentsAreStillInThePool(t *testing.T) {
	s := start(t, rig.Options{})
	s.MineUntil(s.Send(rig.Payment()), confirmed)
	rollBack, requests := copyDisk(s), payments(2)
	for _, request := range requests {
		s.Await(s.Submit(request), submitted)
	}
	rollBack()
	tx := s.AwaitReason(s.Submit(requests[1]), batonv1.Reason_REASON_CHAIN_UNAVAILABLE)
	s.Chain.Mine(1)
	s.AwaitReason(tx, duplicate)
	assert.Equal(t, 1, s.Paid(tx))
}

func TestARepeatIsHeldWhicheverKeyOfAPoolItIsGiven(t *testing.T) {
	s := start(t, rig.Options{Signers: 2})
	rollBack, requests := copyDisk(s), payments(2)
	s.Await(s.Submit(requests[0]), submitted)
	paid := s.MineUntil(s.Submit(requests[1]), confirmed)
	rollBack()
	held := s.AwaitReason(s.Submit(requests[1]), duplicate)
	require.NotEqual(t, paid.GetEvm().From, held.GetEvm().From)
	done, err := resolve(s, held, batonv1.Resolution_RESOLUTION_EXECUTED)
	require.NoError(t, err)
	assert.Equal(t, paid.GetEvm().From, done.GetEvm().From)
}

func TestAForgottenReplacementIsNotPaidAgain(t *testing.T) {
	s := start(t, rig.Options{})
	tx, version := s.Await(s.Send(rig.Payment()), submitted), rig.Payment()
	rollBack := copyDisk(s)
	_, err := replace(s, tx, version)
	require.NoError(t, err)
	paid := s.MineUntil(s.AwaitAttempt(tx, 2), confirmed)

	rollBack()
	s.Await(tx, failed)
	done, err := resolve(s, s.AwaitReason(s.Send(version), duplicate), batonv1.Resolution_RESOLUTION_EXECUTED)
	require.NoError(t, err)
	assert.Equal(t, []any{paid.Hash, 1}, []any{done.Hash, s.Paid(done)})
}

func TestForgettingTheUnexplainedSendsWhatWasHeld(t *testing.T) {
	s := start(t, rig.Options{Prepare: func(s *rig.Stack) {
		s.Chain.Transfer(s.Key.PrivateKey, 0, common.Address{0x5a}, big.NewInt(1))
		s.Chain.Mine(1)
	}})
	tx := s.AwaitReason(s.Send(&batonv1.EvmPayload{To: common.Address{0x5a}.Hex(), Value: "1"}), duplicate)
	shell(t, "baton relayer repair --forget-unexplained "+rig.Relayer+" --server "+s.Submitters[0].GRPCAddr)
	assert.Equal(t, 2, s.Paid(s.MineUntil(tx, confirmed)))
}

func TestARollbackWhileThePaymentsWaitInThePoolBehindAGap(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"resubmit_after_seconds": 8}})
	requests, rollBack := pooledBehindAGap(s, 3, proxy.Swallow)
	rollBack()
	tx, other := s.AwaitReason(s.Submit(requests[2]), duplicate), s.Send(rig.Payment())
	s.Proxy.Heal()
	assert.EqualValues(t, 4, s.MineUntil(other, confirmed).GetEvm().GetNonce())
	assert.Equal(t, 1, s.Paid(tx))
}

func TestAGapThatHoldsUpAForgottenPaymentIsFilled(t *testing.T) {
	s := start(t, rig.Options{Signers: 2})
	rollBack, requests := copyDisk(s), payments(8)
	s.Proxy.Inject(withNonce(0, proxy.Swallow))
	var last *transaction
	for _, request := range requests {
		request.OrderingKey = "all on one key"
		last = s.Await(s.Submit(request), submitted)
	}
	rollBack()
	s.Proxy.Heal()
	request := requests[len(requests)-1]
	request.OrderingKey = "" // so it may be given either key
	tx := s.AwaitReason(s.Submit(request), duplicate)
	rig.Until(t, "the forgotten payment to be mined", func() bool {
		s.Chain.Mine(1)
		return s.Paid(last) == 1
	})
	s.AwaitReason(tx, duplicate)
	assert.Len(t, list(s), 2, "the request and one no-op")
}

func TestARequestIsSentOnceItsLookalikeCanNeverBeMined(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"resubmit_after_seconds": 2}})
	rollBack, requests := copyDisk(s), payments(40) // more than are filled unasked
	s.Proxy.Inject(withNonce(0, proxy.Swallow))
	for _, request := range requests {
		s.Await(s.Submit(request), submitted)
	}
	rollBack()
	var txs []*transaction
	for _, request := range requests[1:] {
		txs = append(txs, s.AwaitReason(s.Submit(request), duplicate))
	}
	s.Chain.Evict()
	s.Proxy.Heal()
	for _, tx := range txs {
		s.MineUntil(tx, confirmed)
		assert.Equal(t, 1, s.Paid(tx))
	}
}

func TestAfterARollbackAPollerAloneEndsNothingThatMayHaveRun(t *testing.T) {
	s := start(t, rig.Options{Pollers: 1, Network: rig.Keys{"circuit_breaker_consecutive_seconds": 1}})
	require.Zero(t, s.Pollers[0].Stop())
	s.Proxy.Guard(proxy.Down)
	tx := s.Send(rig.Payment())
	require.Zero(t, s.Submitters[0].Stop())
	s.Pollers[0].Start()
	rig.Until(t, "the breaker's time to pass", func() bool { return checks(s, "error") >= 2 })
	s.Proxy.Heal()
	s.Submitters[0].Start()
	s.Submitters[0].AwaitReady()
	paidOnceAtFirstAttempt(s, tx)
}
