package planner

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/store/live"
	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/pkg/retry"
)

const (
	// auditPatience is how long the line waits for its key's audit before it says so.
	auditPatience = 3 * time.Second
	// fullSlowdown is how many times longer a full key keeps up its pace. The next block makes room.
	fullSlowdown = 20
	// firstTurnSize doubles while the line moves, so that little is read in vain when it stops.
	firstTurnSize = 32
	// quietLoad is the most live records of a key whose reads are most of what it costs.
	quietLoad = 16
	// maxConflicts is how many plans in a row may lose to another writer before that is reported.
	maxConflicts = 8
)

var errConflicts = errors.New("its writes keep conflicting")

// blockedPace is how often a line that cannot move is looked at again.
var blockedPace = retry.Backoff{Start: 50 * time.Millisecond, Cap: 2 * time.Second}

// Assign signs a key's requests in the order of their acceptance. It never ends.
type Assign struct {
	// moving is true if the last plan was to move the line.
	moving bool
	// justRepaired is true if it was a repair, which is then not asked for again.
	justRepaired bool
	// waits counts the steps in a row that moved nothing.
	waits int
	// conflicts counts the plans that lost to another writer, and complaint is the last failure logged, since the line moved.
	conflicts int
	complaint string
	// turnSize is the most requests that the next turn reads about.
	turnSize int
	// debts holds what this task has signed and has not seen mined.
	debts []debt
	// usual is the key's usual price, as last learned.
	usual Advance
	// auditingSince is since when the line has waited for the key's audit.
	auditingSince time.Time
	// fullButIdleSince is since when the key has been full with nothing in flight.
	fullButIdleSince time.Time
	// oversize is the request that spend_limit could never hold, and oversizeSince is since when.
	oversize      string
	oversizeSince time.Time

	// ahead holds, for each ordering key, a waiting request that later ones must not overtake.
	ahead map[string]live.Entry
	// examined holds the hashes of lookalikes whose nonce was used, but not by us. They need no second look.
	examined map[string]bool
	// reviewAt is when the parked requests are next looked at.
	reviewAt time.Time

	repairedAt time.Time
}

// Quiet reports whether the line is short and moving, so that a view of the chain
// from a moment ago will do. Whatever makes it wait is read again in earnest.
func (a Assign) Quiet(line live.Line) bool {
	load := line.Load()
	return a.waits == 0 && load.Queued+load.Signed <= quietLoad
}

// turn is one step of Assign.
type turn struct {
	*step
	*Assign
	head     Head
	funds    lifecycle.Funds
	evidence []lifecycle.Evidence
	// The chain has used the nonces below mined. The next request gets nonce.
	mined, nonce uint64
	// superseding holds the ids of the requests in the plan's First.
	superseding map[string]bool
}

func (a Assign) next(s *step) Task {
	a.ahead, a.examined, a.debts = maps.Clone(a.ahead), maps.Clone(a.examined), slices.Clone(a.debts) // a step may be planned twice
	(&turn{step: s, Assign: &a}).run()
	return a
}

func (t *turn) run() {
	moving := t.moving
	t.moving = false
	if t.Last.Conflict || t.Last.Err != nil {
		t.reviewAt, t.justRepaired = time.Time{}, false
		if moving || !t.Last.Conflict {
			t.wait(t.failure())
			return
		}
	} else if moving {
		t.moved(max(2*len(t.Last.Stored), firstTurnSize))
	}

	switch empty := len(t.Line.Queued(1)) == 0; {
	case empty && !t.Line.NeedsReview():
		t.moved(0)
		t.waitForChange(idleWait)
		return
	case empty && t.now.Before(t.reviewAt):
		t.waitForChange(t.reviewAt.Sub(t.now))
		return
	}

	err := t.move()
	if errors.As(err, new(Auditing)) {
		t.awaitAudit(err)
		return
	}
	t.auditingSince, t.justRepaired = time.Time{}, len(t.plan.Then) > 0
	t.moving = len(t.plan.First)+len(t.plan.Sign)+len(t.plan.Write) > 0
	switch {
	case t.moving || t.justRepaired: // whatever stopped the turn, the next one meets it
	case err != nil:
		t.wait(err)
	case len(t.Line.Queued(1)) > 0:
		t.waits++
		t.plan.Wait = blockedPace.Delay(t.waits/fullSlowdown, 0)
	}
}

// moved forgets what held the line up.
func (t *turn) moved(turnSize int) {
	t.waits, t.conflicts, t.complaint, t.turnSize = 0, 0, "", turnSize
}

// failure returns why the last plan failed, or nil for a conflict that is likely to pass.
func (t *turn) failure() error {
	if t.Last.Err != nil {
		return t.Last.Err
	}
	if t.conflicts++; t.conflicts >= maxConflicts {
		return errConflicts
	}
	return nil
}

// move signs, parks or ends the first requests in line, until something stops it.
func (t *turn) move() (err error) {
	if complete, err := t.supersede(); !complete {
		return err
	}
	head, errHead := ask(t.step, AskHead{})
	_, errMarket := ask(t.step, AskMarket{})
	funds, errFunds := t.step.funds(true)
	counter, errCounter := ask(t.step, AskCounter{})
	if err := cmp.Or(errHead, errMarket, errFunds, errCounter); err != nil {
		return err
	}
	t.head, t.funds = head, funds
	if counter, err = t.findNonce(counter); err != nil || len(t.plan.Then) > 0 {
		return err
	}
	t.learnPrice(counter)
	if err := t.review(); err != nil || len(t.plan.Write) > 0 {
		return err // those that got their places back come first
	}
	t.findGap()
	return t.takeFirst()
}

// wait rests a line that cannot move, and says why.
func (t *turn) wait(cause error) {
	if blocker, ok := errors.AsType[Blocked](cause); ok {
		t.turnSize = 1
		t.explain(blocker)
	} else if cause != nil && cause.Error() != t.complaint {
		t.complaint = cause.Error()
		t.log(slog.LevelWarn, "cannot sign", "error", cause)
	}
	t.plan.Wait = blockedPace.Delay(t.waits, 0)
	t.waits++
}

// awaitAudit says why the line waits, unless that is over in a moment.
func (t *turn) awaitAudit(cause error) {
	t.auditingSince, t.reviewAt = cmp.Or(t.auditingSince, t.now), time.Time{}
	waited := t.now.Sub(t.auditingSince)
	if waited > auditPatience {
		t.explain(Blocked{Reason: batonv1.Reason_REASON_CHAIN_UNAVAILABLE, Err: cause})
	}
	t.plan.Wait = min(max(waited/2, blockedPace.Start), time.Second)
}

// explain tells those in line what they wait for.
func (t *turn) explain(blocker Blocked) {
	if len(t.plan.Ask) > 0 {
		return // this plan does not count, and the line may be long
	}
	waiting := t.Line.Queued(math.MaxInt)
	if len(waiting) > 0 && waiting[0].Reason != blocker.Reason {
		level := slog.LevelWarn
		if blocker.Reason == batonv1.Reason_REASON_GAS_PRICE_CAP {
			level = slog.LevelError // it may not pass without an operator
		}
		t.log(level, "the key's requests are waiting", "transaction", waiting[0].Id, "error", blocker.Err)
	}
	for i := 0; i < len(waiting) && len(t.plan.Write) < maxWrites; i++ {
		if t.superseding[waiting[i].Id] {
			continue
		}
		blockedBy, message := "", blocker.Error()
		if i > 0 && blocker.own {
			blockedBy, message = waiting[0].Id, fmt.Sprintf("behind %s: %s", lifecycle.Name(waiting[0].Record), message)
		}
		t.write(waiting[i], lifecycle.Block(waiting[i].Record, blockedBy, blocker.Reason, message, t.now))
	}
}
