package worker

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// spending returns nil for a relayer with no spend_limit.
func (w *Worker) spending(ctx context.Context) (*store.Spending, error) {
	limit := w.key.Relayer.Policies.SpendLimit
	if limit == nil {
		return nil, nil
	}
	return w.store.Spending(ctx, w.key.Relayer.ID, limit.Window)
}

// withinLimit returns an obstacle unless the window has room for an amount.
func (w *Worker) withinLimit(spending *store.Spending, amount *big.Int) error {
	if spending == nil {
		return nil
	}
	limit, spent := w.key.Relayer.Policies.SpendLimit, spending.Total()
	if amount.Sign() == 0 || new(big.Int).Add(spent, amount).Cmp(limit.Amount) <= 0 {
		return nil
	}
	return obstacle{batonv1.Reason_REASON_SPEND_LIMIT, fmt.Errorf(
		"policy spend_limit: %s of %s wei are used in the last %s, and this needs %s", spent, limit.Amount, limit.Window, amount)}
}

// addedCost is how much more a transaction can cost with one more attempt. Only
// one can be mined, so the dearest of the others is counted already.
func addedCost(tx *record.Record, others []*record.Attempt, attempt *record.Attempt) *big.Int {
	cost := func(a *record.Attempt) *big.Int { return maxCost(tx.Payload(a.PayloadVersion).GetValue(), a) }
	added := cost(attempt)
	for _, other := range others {
		if more := new(big.Int).Sub(cost(attempt), cost(other)); more.Cmp(added) < 0 {
			added = more
		}
	}
	if added.Sign() < 0 {
		return new(big.Int)
	}
	return added
}

// permit returns an obstacle if one more attempt of a payload would break
// spend_limit or min_balance.
func (w *Worker) permit(ctx context.Context, tx *record.Record, attempt *record.Attempt) error {
	added := addedCost(tx, tx.GetEvm().Attempts, attempt)
	spending, err := w.spending(ctx)
	if err != nil {
		return err
	}
	reserve := w.key.Relayer.Policies.MinBalance
	if err := w.withinLimit(spending, added); err != nil || reserve.Sign() == 0 || added.Sign() == 0 {
		return err
	}

	view, err := w.chain.Recent(ctx)
	if err != nil {
		return err
	}
	mined, errMined := view.Nonce(ctx, w.key.Address)
	balance, errBalance := view.Balance(ctx, w.key.Address)
	if err := errors.Join(errMined, errBalance); err != nil {
		return err
	}
	owed := newLedger(w.key.Line)
	owed.settle(mined)
	return w.covered(balance, added, owed)
}

// covered returns an obstacle unless a balance covers a cost, the ledger and min_balance.
func (w *Worker) covered(balance, cost *big.Int, owed ledger) error {
	reserve := w.key.Relayer.Policies.MinBalance
	needed := new(big.Int).Add(cost, owed.total)
	if needed.Add(needed, reserve).Cmp(balance) <= 0 {
		return nil
	}
	return obstacle{batonv1.Reason_REASON_INSUFFICIENT_FUNDS, fmt.Errorf(
		"%s has %s wei and needs %s: %s for the next signature, %s for those in flight and %s for min_balance",
		w.key.Address, balance, needed, cost, owed.total, reserve)}
}

// charge returns the change that stores a resubmission, with what it adds to the
// relayer's spending. A no-op is counted but never held back, since it frees the key.
func (w *Worker) charge(ctx context.Context, entry store.Entry, next *record.Record) (store.Change, error) {
	change := store.Change{From: entry, To: next}
	if len(next.GetEvm().Attempts) == len(entry.GetEvm().GetAttempts()) {
		return change, nil
	}
	spending, err := w.spending(ctx)
	if spending == nil {
		return change, err
	}
	added := addedCost(next, entry.GetEvm().GetAttempts(), next.LatestAttempt())
	if err := w.withinLimit(spending, added); err != nil && !next.LatestAttempt().Noop() {
		return change, err
	}
	spending.Add(added)
	change.Spending = spending
	return change, nil
}
