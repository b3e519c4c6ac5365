package worker

import (
	"context"
	"errors"
	"math"
	"math/big"

	"golang.org/x/sync/errgroup"

	"github.com/batonrelay/baton/internal/evm"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/store"
)

// turn is one step's view of the chain, and what is left to spend in it.
type turn struct {
	view     *evm.View
	mined    uint64
	market   lifecycle.Market
	balance  *big.Int
	rules    lifecycle.Rules
	spending *store.Spending // nil with no spend_limit

	next uint64
}

func (a *assigner) begin(ctx context.Context) (*turn, error) {
	if a.counter == nil {
		counter, err := a.store.Counter(ctx, a.key.Key)
		if err != nil {
			return nil, err
		}
		a.counter, a.ledger = &counter, newLedger(a.key.Line)
	}
	if a.repriced.Swap(false) {
		a.ledger = newLedger(a.key.Line)
	}
	view, err := a.chain.Recent(ctx)
	if err != nil {
		return nil, unreachable(err)
	}
	t := &turn{view: view, rules: a.rules()}
	if t.spending, err = a.spending(ctx); err != nil {
		return nil, err
	}
	var reads errgroup.Group
	reads.Go(func() (err error) { t.mined, err = view.Nonce(ctx, a.key.Address); return err })
	reads.Go(func() (err error) { t.balance, err = view.Balance(ctx, a.key.Address); return err })
	reads.Go(func() (err error) { t.market, err = view.Market(ctx); return err })
	if err := reads.Wait(); err != nil {
		return nil, unreachable(err)
	}
	a.ledger.settle(t.mined)
	t.next, err = a.firstFree(ctx, t.mined)
	for _, entry := range a.key.Line.Signed(t.next, math.MaxUint64, math.MaxInt) {
		t.next = entry.Nonce() + 1 // a commit was cut short of its counter
	}
	return t, unreachable(err)
}

// firstFree returns the counter, unless the key has been used without us. The
// counter never goes back, so it moves only as far as two reads agree.
func (a *assigner) firstFree(ctx context.Context, mined uint64) (uint64, error) {
	if a.counter.Started() && a.counter.Next >= mined {
		return a.counter.Next, nil
	}
	tag := "latest"
	if !a.counter.Started() {
		tag = "pending" // what the key's last user left in the pool keeps its nonces
	}
	first, errFirst := a.chain.NonceAt(ctx, a.key.Address, tag)
	second, errSecond := a.chain.NonceAt(ctx, a.key.Address, tag)
	if err := errors.Join(errFirst, errSecond); err != nil {
		return 0, err
	}
	median := max(min(first, second), min(max(first, second), mined))
	return max(a.counter.Next, median), nil
}
