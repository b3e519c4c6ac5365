package e2e

import (
	"math"
	"math/big"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/assert"

	"github.com/batonrelay/baton/e2e/proxy"
	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// In these tests the store is rolled back, and the endpoints hide what it has forgotten.

func heldOrSigned(s *rig.Stack, request *batonv1.SendTransactionRequest) *transaction {
	return s.When(s.Submit(request), "it is held or signed", func(tx *transaction) bool { return tx.Reason == duplicate || tx.Status != pending })
}

// failingPool answers reads of the mempool with an HTTP status, so many times.
func failingPool(code int, times int64) proxy.Gate {
	var reads atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, calls []proxy.Call) bool {
		return calls[0].Method == "txpool_contentFrom" && reads.Add(1) <= times && proxy.Status(code)(w, r, calls)
	}
}

func TestAFailedReadOfThePoolDoesNotShowItEmpty(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusTooManyRequests, http.StatusBadGateway} {
		t.Run(http.StatusText(code), func(t *testing.T) {
			s := start(t, rig.Options{})
			requests, rollBack := pooledBehindAGap(s, 2, proxy.Swallow)
			s.Proxy.Guard(failingPool(code, 3))
			rollBack()
			assert.Equal(t, duplicate, heldOrSigned(s, requests[1]).Reason)
		})
	}
}

func TestAForgottenPaymentThatIsMinedAsThePoolIsReadIsFound(t *testing.T) {
	s := start(t, rig.Options{})
	var missing atomic.Pointer[proxy.Call]
	requests, rollBack := pooledBehindAGap(s, 2, func(call proxy.Call, node proxy.Node) proxy.Reply {
		missing.Store(&call)
		return proxy.Swallow(call, node)
	})
	s.Proxy.Inject(proxy.On("txpool_contentFrom", proxy.Times(1, func(call proxy.Call, node proxy.Node) proxy.Reply {
		node(*missing.Load())
		assert.Eventually(t, func() bool { s.Chain.Mine(1); return s.Chain.Nonce(s.Key.Address) == 3 }, rig.Patience, 50*time.Millisecond)
		time.Sleep(300 * time.Millisecond) // for the pool to drop them
		return node(call)
	})))
	rollBack()
	assert.Equal(t, duplicate, heldOrSigned(s, requests[1]).Reason)
}

func TestAPoolThatCanNeverBeReadHoldsSigningOnlyForATime(t *testing.T) {
	s := start(t, rig.Options{Prepare: func(s *rig.Stack) { s.Proxy.Guard(failingPool(http.StatusInternalServerError, math.MaxInt64)) }})
	assert.Equal(t, 1, s.Paid(s.MineUntil(s.Send(rig.Payment()), confirmed)))
	assert.Contains(t, s.Submitters[0].Log(), "going on without the mempool")
}

func TestARollbackThatOneKeyShowsHasEveryKeyWaitForAnEndpointThatLags(t *testing.T) {
	s := start(t, rig.Options{Period: time.Second, Signers: 2})
	requests := payments(2)
	for _, request := range requests {
		request.OrderingKey = "all on one key"
	}
	shown, hidden := s.Keys[0], s.Keys[1]
	if s.Await(s.Submit(requests[0]), confirmed).GetEvm().From != shown.Address.Hex() {
		shown, hidden = hidden, shown
	}
	rollBack := copyDisk(s)
	s.Chain.Transfer(shown.PrivateKey, 1, s.Stranger.Address, big.NewInt(1))
	visible := s.Chain.Head()
	rig.Until(t, "ten blocks", func() bool { return s.Chain.Head() >= visible+10 })
	s.Chain.Transfer(hidden.PrivateKey, 0, common.HexToAddress(requests[1].GetEvm().To), big.NewInt(1))
	rig.Until(t, "the payment", func() bool { return s.Chain.Nonce(hidden.Address) == 1 })
	s.Proxy.Inject(proxy.Lag(8))
	rollBack()
	assert.Equal(t, duplicate, heldOrSigned(s, requests[1]).Reason)
	paidOnceAtFirstAttempt(s, s.Submit(rig.Request("new", rig.Payment())))
}

func TestAfterARollbackARepeatWaitsAsLongAsTheSearchFails(t *testing.T) {
	s := start(t, rig.Options{})
	s.MineUntil(s.Send(rig.Payment()), confirmed)
	rollBack, request := copyDisk(s), payments(1)[0]
	paid := s.MineUntil(s.Submit(request), confirmed)
	s.Proxy.Inject(hideBlocks)
	rollBack()
	other := s.Submit(rig.Request("new", rig.Payment()))
	assert.Contains(t, heldOrSigned(s, request).Message, "not found yet")

	s.Proxy.Heal()
	paidOnceAtFirstAttempt(s, other)
	assert.Equal(t, []any{duplicate, 1}, []any{s.Now(paid).Reason, s.Paid(paid)})
}
