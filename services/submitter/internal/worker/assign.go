package worker

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/pkg/retry"
)

const (
	// turnTime ends a step whose signer or simulations are slow, so that what is
	// signed goes out.
	turnTime = 500 * time.Millisecond
	// gapPatience outlasts a node that is only a little behind.
	gapPatience = 5 * time.Second
	// gatherTime lets requests that come in a crowd share a commit and a broadcast.
	gatherTime = 50 * time.Millisecond
)

// blockedPace is how often a line that cannot move is looked at again.
var blockedPace = retry.Backoff{Start: 50 * time.Millisecond, Cap: 2 * time.Second}

// assigner signs a key's requests in the order of their acceptance.
type assigner struct {
	*Worker
	// counter is nil when it must be read again.
	counter *store.Counter
	ledger  ledger
	// blocked counts the steps in a row that could sign nothing.
	blocked int
	// hollowSince is since when the key has been full with nothing in flight.
	hollowSince time.Time
	// puzzle is the request whose simulation keeps failing, and puzzledAt is since when.
	puzzle    string
	puzzledAt time.Time
}

// obstacle stops the line, and says why to those who wait in it.
type obstacle struct {
	reason batonv1.Reason
	error
}

func unreachable(err error) error {
	if err == nil {
		return nil
	}
	return obstacle{batonv1.Reason_REASON_CHAIN_UNAVAILABLE, err}
}

func (a *assigner) step(ctx context.Context) rest {
	queued := a.key.Line.Queued(store.MaxAssign)
	if len(queued) == 0 {
		a.blocked = 0
		return idle
	}
	done, err := a.assign(ctx, queued)
	full := err == nil
	if blocker, ok := errors.AsType[obstacle](err); ok {
		err = a.explain(ctx, queued[done:], blocker)
	}
	if err != nil && !errors.Is(err, broker.ErrConflict) && a.blocked == 0 {
		a.log.Warn("cannot sign", "error", err)
	}
	if done > 0 {
		if a.blocked = 0; 1 < done && done == len(queued) && done < store.MaxAssign {
			return rest{most: gatherTime}
		}
		return rest{}
	}
	if a.blocked++; full { // the next block makes room, so slow down only if none comes
		return rest{most: blockedPace.Delay(a.blocked/20, 0)}
	}
	return rest{most: blockedPace.Delay(a.blocked-1, 0)}
}

func (a *assigner) explain(ctx context.Context, waiting []store.Entry, blocker obstacle) error {
	if waiting[0].Reason != blocker.reason {
		a.log.Warn("the key's requests are waiting", "transaction", waiting[0].Id, "error", blocker.error)
	}
	var changes []store.Change
	for _, entry := range waiting {
		if next := lifecycle.Delay(entry.Record, blocker.reason, blocker.Error(), time.Now()); next != nil {
			changes = append(changes, store.Change{From: entry, To: next})
		}
	}
	return a.writeAll(ctx, changes)
}

// assign signs, or ends, the first requests in line, and returns how many.
func (a *assigner) assign(ctx context.Context, queued []store.Entry) (done int, err error) {
	t, err := a.begin(ctx)
	if err != nil {
		return 0, err
	}
	if err := a.findGap(ctx, t); err != nil {
		return 0, err
	}
	var signed, ended []store.Change
	began := time.Now()
	for _, entry := range queued {
		if a.full(t) || time.Since(began) > turnTime {
			break
		}
		var next *record.Record
		if next, err = a.take(ctx, t, entry.Record); err != nil {
			break
		}
		if next.Final() {
			ended = append(ended, store.Change{From: entry, To: next})
		} else {
			signed = append(signed, store.Change{From: entry, To: next})
		}
	}
	if failure := errors.Join(a.commit(ctx, t, signed), a.writeAll(ctx, ended)); failure != nil {
		a.counter = nil
		return 0, failure
	}
	return len(signed) + len(ended), err
}

func (a *assigner) full(t *turn) bool {
	return t.next-min(t.mined, t.next) >= uint64(a.key.Relayer.Policies.MaxInFlight)
}

// findGap repairs a key that is full of nonces which no live transaction has, and
// so which no check would notice.
func (a *assigner) findGap(ctx context.Context, t *turn) (err error) {
	switch {
	case !a.full(t) || len(a.key.Line.Signed(t.mined, math.MaxUint64, 1)) > 0:
		a.hollowSince = time.Time{}
	case a.hollowSince.IsZero():
		a.hollowSince = time.Now()
	case time.Since(a.hollowSince) > gapPatience:
		a.hollowSince = time.Time{}
		_, err = a.Repair(ctx, false)
	}
	return err
}

func (a *assigner) commit(ctx context.Context, t *turn, signed []store.Change) (err error) {
	if len(signed) > 0 {
		signed[0].Spending = t.spending
		*a.counter, err = a.store.Assign(ctx, *a.counter, t.next, signed...)
	}
	return err
}
