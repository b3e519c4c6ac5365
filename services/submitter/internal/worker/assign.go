package worker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/evm"
	"github.com/batonrelay/baton/internal/jsonrpc"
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
	// simulationPatience is how long a node may answer a simulation with an error
	// that is not understood before the request fails, and frees the line.
	simulationPatience = 5 * time.Minute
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

// take returns a request signed at the turn's next nonce, or ended.
func (a *assigner) take(ctx context.Context, t *turn, tx *record.Record) (*record.Record, error) {
	if expired := lifecycle.Expire(tx, time.Now()); expired != nil {
		return expired, nil
	}
	call, givenUp, err := a.vet(ctx, tx)
	if givenUp != nil {
		return givenUp, nil
	} else if err != nil {
		return nil, err
	}

	market, err := marketFor(ctx, tx, t.view, t.market)
	if err != nil {
		return nil, unreachable(err)
	}
	attempt := lifecycle.FirstAttempt(tx, t.view.Head(), market, t.rules)
	if attempt.GasLimit == 0 {
		if attempt.GasLimit, err = a.key.GasFor(ctx, call); err != nil {
			return a.unsimulated(tx, err)
		}
	}
	cost, err := a.afford(ctx, t, call, attempt)
	if limit := t.view.GasLimit(); err != nil && 0 < limit && limit < attempt.GasLimit {
		// No top-up could help, so it must not hold the line.
		message := fmt.Sprintf("its gas limit, %d, is above a block's, %d", attempt.GasLimit, limit)
		return lifecycle.Fail(tx, batonv1.Reason_REASON_REJECTED_BY_NODE, message, time.Now()), nil
	} else if err != nil {
		return nil, err
	}
	if limit := a.key.Relayer.Policies.SpendLimit; limit != nil && cost.Cmp(limit.Amount) > 0 {
		message := fmt.Sprintf("policy spend_limit: its value and fees, %s wei, are above all that a window allows", cost)
		return lifecycle.Fail(tx, batonv1.Reason_REASON_POLICY, message, time.Now()), nil
	} else if err := a.withinLimit(t.spending, cost); err != nil {
		return nil, err
	}

	signed, err := a.sign(ctx, tx, t.next, call, attempt)
	if err != nil {
		return nil, err
	}
	if a.ledger.add(t.next, cost); t.spending != nil {
		t.spending.Add(cost)
	}
	t.next++
	return signed, nil
}

func (a *assigner) unsimulated(tx *record.Record, err error) (*record.Record, error) {
	if a.puzzle != tx.Id || !jsonrpc.Answered(err) {
		a.puzzle, a.puzzledAt = tx.Id, time.Now()
	}
	switch {
	case errors.Is(err, evm.ErrNoFunds):
		a.puzzle = ""
		return nil, obstacle{batonv1.Reason_REASON_INSUFFICIENT_FUNDS, err}
	case errors.As(err, new(evm.Revert)), time.Since(a.puzzledAt) > simulationPatience:
		return lifecycle.Fail(tx, batonv1.Reason_REASON_SIMULATION_FAILED, err.Error(), time.Now()), nil
	default:
		return nil, unreachable(err)
	}
}

// afford returns the most that an attempt can cost, if the key can pay that.
func (a *assigner) afford(ctx context.Context, t *turn, call lifecycle.Call, attempt *record.Attempt) (*big.Int, error) {
	l1Fee, err := t.view.L1Fee(ctx, call)
	if err != nil {
		return nil, unreachable(err)
	}
	cost := maxCost(call.Value, attempt)
	cost.Add(cost, l1Fee)
	return cost, a.covered(t.balance, cost, a.ledger)
}
