package planner

import (
	"cmp"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store/live"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// A parked request stands aside, unsigned, so that those behind it go on.

const (
	// reviewInterval is how often parked requests are looked at again. Each adds reviewCost, so that many are no burden.
	reviewInterval = time.Second
	reviewCost     = 100 * time.Microsecond
	// simulateInterval is the wait between two rounds of simulating them.
	simulateInterval = 2 * time.Second
)

// park sets a request aside, and with it the later ones of its ordering key.
func (t *turn) park(entry live.Entry, why *lifecycle.Obstacle) {
	parked := lifecycle.Park(entry.Record, why, t.now)
	if parked != nil && why.Cause == record.ParkingCause_PARKING_CAUSE_LOOKALIKE {
		t.log(slog.LevelError, "a request waits for an operator: it may have been executed before a restore", "transaction", entry.Id, "detail", why.Message)
	}
	t.keepAhead(entry, cmp.Or(parked, entry.Record))
	t.write(entry, parked)
}

// keepAhead makes later requests with an entry's ordering key wait for it. Tx is the entry as it will be.
func (t *turn) keepAhead(entry live.Entry, tx *record.Record) {
	if tx.OrderingKey != "" && t.aheadOf(entry) == nil {
		t.ahead[tx.OrderingKey] = live.Entry{Record: tx, Revision: entry.Position()}
	}
}

// aheadOf returns the waiting request that an entry must not overtake, or nil.
func (t *turn) aheadOf(entry live.Entry) *record.Record {
	if ahead := t.ahead[entry.OrderingKey]; ahead.Signed() || ahead.Position() < entry.Position() {
		return ahead.Record
	}
	return nil
}

// review gives the parked requests their places back where the cause is gone.
func (t *turn) review() error {
	if t.now.Before(t.reviewAt) {
		return nil
	}
	t.ahead = make(map[string]live.Entry)
	for _, entry := range t.Line.Signed(t.nonce, math.MaxUint64) {
		t.keepAhead(entry, entry.Record) // the counter has come back below it
	}
	parked := t.Line.Parked()
	for _, entry := range parked {
		t.reconsider(entry)
	}
	t.reviewAt = t.now.Add(max(reviewInterval, time.Duration(len(parked))*reviewCost))
	return t.endDoubts()
}

// obstacle returns what keeps an unsigned request from being signed now, or nil.
func (t *turn) obstacle(entry live.Entry) *lifecycle.Obstacle {
	return cmp.Or(
		lifecycle.Screen(entry.Record, t.evidence),
		lifecycle.ForParent(entry.Record),
		lifecycle.Behind(t.aheadOf(entry)),
		t.behindAnotherKey(entry),
		lifecycle.ForItsTurn(entry.Record, t.Line.InFlight(entry.SupersedeKey, t.mined).Record),
	)
}

// behindAnotherKey keeps the order of requests whose ordering key has moved, as when a key is retired.
func (t *turn) behindAnotherKey(entry live.Entry) *lifecycle.Obstacle {
	if t.Predecessor == nil {
		return nil
	}
	return lifecycle.BehindAnotherKey(t.Predecessor(entry))
}

func (t *turn) reconsider(entry live.Entry) {
	switch obstacle := t.obstacle(entry); {
	case t.superseding[entry.Id]:
	case obstacle != nil:
		t.park(entry, obstacle)
	case lifecycle.AwaitsSimulation(entry.Record), t.awaitsTokens(entry.Record):
		t.keepAhead(entry, entry.Record)
	default:
		t.write(entry, lifecycle.Unpark(entry.Record))
	}
}

// awaitsTokens lets no more requests go on than their token's limit has room for.
func (t *turn) awaitsTokens(tx *record.Record) (waits bool) {
	waits, t.funds = lifecycle.AwaitsTokens(tx, t.funds, t.Rules)
	return waits
}

// Simulate tries again the simulations that failed, away from the line. It never ends.
type Simulate struct {
	// after is the position that this round has come to.
	after uint64
}

func (m Simulate) next(s *step) Task {
	waiting := slices.DeleteFunc(s.Line.Parked(), func(entry live.Entry) bool {
		return entry.Position() <= m.after || !lifecycle.AwaitsSimulation(entry.Record)
	})
	for _, entry := range waiting[:min(len(waiting), maxSimulations)] {
		if next := s.simulateAgain(entry.Record); !next.Final() || s.neverRan(entry.Record) {
			s.write(entry, next)
		}
	}
	if len(waiting) > maxSimulations {
		return Simulate{after: waiting[maxSimulations-1].Position()}
	}
	s.plan.Wait = simulateInterval
	return Simulate{}
}

func (s *step) simulateAgain(tx *record.Record) *record.Record {
	payload, err := ask(s, AskPayload{Tx: tx})
	if err != nil {
		return nil
	} else if payload.Veto != nil {
		return lifecycle.Fail(tx, payload.Veto.Reason, payload.Veto.Message, s.now)
	}
	simulation, cause := ask(s, AskGas{Tx: tx})
	if cause == nil {
		return lifecycle.Simulated(tx, simulation.Gas)
	}
	if simulation.Reverted && lifecycle.RevertMayPass(tx, s.now) {
		return nil
	} else if !simulation.Reverted {
		if record.Since(tx.GetEvm().Parking.Since, s.now) < s.Rules.RefusedFor {
			return nil
		} else if _, err := s.noopGas(); err != nil {
			return nil // the nodes are at fault
		}
	}
	return lifecycle.Fail(tx, batonv1.Reason_REASON_SIMULATION_FAILED, cause.Error(), s.now)
}

// neverRan rules out that a call fails now because it was made before a restore.
func (s *step) neverRan(tx *record.Record) bool {
	evidence, err := ask(s, AskEvidence{})
	return err == nil && lifecycle.MayHaveRun(tx, evidence) == ""
}
