package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/time/rate"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/evm"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/queue"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/pkg/batonv1"
)

const (
	// A key's resubmissions that only the clock asks for are limited to bumpRate a
	// second, after a burst of one lifecycle.Front.
	bumpRate = 4
	// maxOrders is how many waiting commands are put into nonce order together.
	maxOrders = 256
	// maxPlans is more than any resubmission takes, lost races included.
	maxPlans = 8
	// noopGas is for a key whose delegated code makes a no-op revert. It still uses its nonce.
	noopGas = 100_000
)

// errLater has a command tried again, and is no failure.
var errLater = errors.New("not now")

// obey handles the key's commands, lowest nonce first.
func (w *Worker) obey(ctx context.Context) {
	orders := make(chan queue.Order, maxOrders)
	var receiving sync.WaitGroup
	defer receiving.Wait()
	receiving.Go(func() {
		defer close(orders)
		w.queue.ReceiveCommands(ctx, w.key.Key, orders)
	})

	budget := rate.NewLimiter(bumpRate, lifecycle.Front)
	for first := range orders {
		batch := []queue.Order{first}
		for range len(orders) {
			batch = append(batch, <-orders)
		}
		slices.SortStableFunc(batch, func(a, b queue.Order) int {
			x, _ := w.store.Live().Get(a.TransactionId)
			y, _ := w.store.Live().Get(b.TransactionId)
			return cmp.Compare(x.Nonce(), y.Nonce())
		})
		for _, order := range batch {
			order.Done(w.handle(ctx, order.Command, budget))
		}
	}
}

// handle takes a command as no more than a reason to look at a record.
func (w *Worker) handle(ctx context.Context, command *queue.Command, budget *rate.Limiter) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	ctx, done := inHand(ctx)
	defer done()
	entry, err := w.store.Get(ctx, command.TransactionId)
	switch {
	case errors.Is(err, store.ErrNotFound), store.Unreadable(err), err == nil && (entry.Key() != w.key.Key || entry.Final()):
		return nil
	case err != nil:
	case command.Kind == queue.CommandKind_COMMAND_KIND_REPAIR:
		_, err = w.Repair(ctx, record.Since(entry.SentAt, time.Now()) >= w.rules().Window(entry.Record))
	default:
		err = w.resubmit(ctx, entry, budget)
	}
	if err != nil && !errors.Is(err, errLater) {
		w.log.Warn("a command failed and will be tried again", "transaction", command.TransactionId, "kind", command.Kind, "error", err)
	}
	return err
}

func (w *Worker) resubmit(ctx context.Context, entry store.Entry, budget *rate.Limiter) error {
	view, err := w.chain.Recent(ctx)
	if err != nil {
		return err
	}
	c := lifecycle.Conditions{Standing: lifecycle.Standing{Head: view.Head()}}
	if c.Nonce, err = view.Nonce(ctx, w.key.Address); err != nil || !lifecycle.Due(entry.Record, c.Standing, w.rules(), time.Now()) {
		return err
	}
	if !lifecycle.Urgent(entry.Record) {
		// The lowest nonce is what all the others wait for, so it needs no budget.
		if lowest := entry.Nonce() == c.Nonce; lowest {
			c.Dropped = w.chain.Dropped(ctx, common.BytesToHash(entry.Offer().Hash))
		} else if !budget.Allow() {
			return errLater
		}
	}
	if c.Market, err = view.Market(ctx); err != nil {
		return err
	}
	if c.Market, err = marketFor(ctx, entry.Record, view, c.Market); err != nil {
		return err
	}

	for range maxPlans {
		next, err := w.carryOut(ctx, entry.Record, lifecycle.Resubmit(entry.Record, c, w.rules(), time.Now()))
		var change store.Change
		if next != nil && err == nil {
			change, err = w.charge(ctx, entry, next)
		}
		if blocker, ok := errors.AsType[obstacle](err); ok {
			return w.postpone(ctx, entry, blocker)
		} else if next == nil || err != nil {
			return err
		}
		if _, err = w.store.Write(ctx, change); err != nil && !errors.Is(err, broker.ErrConflict) {
			return err
		} else if err == nil && next.Undelivered() {
			w.repriced.Store(true)
			w.log.Info("resubmitting", "transaction", next.Id, "nonce", next.Nonce(), "attempts", len(next.GetEvm().Attempts))
			return nil // the broadcaster has it now
		}
		if entry, err = w.store.Get(ctx, entry.Id); err != nil {
			return err
		}
	}
	return nil
}

// postpone says why a transaction cannot be signed again yet.
func (w *Worker) postpone(ctx context.Context, entry store.Entry, blocker obstacle) error {
	_, err := w.store.Modify(ctx, entry, func(tx *record.Record) (*record.Record, error) {
		return lifecycle.Delay(tx, blocker.reason, blocker.Error(), time.Now()), nil
	})
	return cmp.Or(err, errLater)
}

// carryOut returns the record that a plan leads to, or nil for an empty plan.
func (w *Worker) carryOut(ctx context.Context, tx *record.Record, plan lifecycle.Plan) (*record.Record, error) {
	attempt := plan.Sign
	if attempt == nil {
		return plan.Write, nil
	}
	if attempt.Noop() {
		return w.signNoop(ctx, tx, tx.Nonce(), attempt)
	}
	call, givenUp, err := w.vet(ctx, tx)
	if errors.Is(err, errVetoed) {
		return givenUp, nil
	} else if err != nil {
		return nil, err
	}
	err = w.permit(ctx, tx, attempt)
	if blocker, ok := errors.AsType[obstacle](err); ok && blocker.reason == batonv1.Reason_REASON_SPEND_LIMIT {
		return lifecycle.Withhold(tx, blocker.reason, blocker.Error(), time.Now()), nil
	} else if err != nil {
		return nil, err
	}
	return w.sign(ctx, tx, tx.Nonce(), call, attempt)
}

// signNoop estimates even a no-op's gas, since on Arbitrum that covers the cost of L1.
func (w *Worker) signNoop(ctx context.Context, tx *record.Record, nonce uint64, attempt *record.Attempt) (_ *record.Record, err error) {
	call := evm.Noop(w.key.Key)
	attempt.GasLimit, err = w.chain.EstimateGas(ctx, w.key.Address, call)
	if errors.As(err, new(evm.Revert)) || errors.Is(err, evm.ErrNoFunds) {
		attempt.GasLimit = noopGas
	} else if err != nil {
		return nil, err
	}
	return w.sign(ctx, tx, nonce, call, attempt)
}
