package worker

import (
	"context"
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

// addedCost is how much more a transaction can cost for its latest attempt. Only
// one attempt can be mined, so the dearest of the others is counted already.
func addedCost(tx *record.Record) *big.Int {
	dearest, latest := new(big.Int), new(big.Int)
	for _, attempt := range tx.GetEvm().Attempts {
		if latest.Cmp(dearest) > 0 {
			dearest = latest
		}
		latest = maxCost(tx.Payload(attempt.PayloadVersion).GetValue(), attempt)
	}
	if latest.Cmp(dearest) < 0 {
		return new(big.Int)
	}
	return latest.Sub(latest, dearest)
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
	added := addedCost(next)
	if err := w.withinLimit(spending, added); err != nil && !next.LatestAttempt().Noop() {
		return change, err
	}
	spending.Add(added)
	change.Spending = spending
	return change, nil
}
