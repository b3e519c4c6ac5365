package planner

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/store/live"
	"github.com/batonrelay/baton/pkg/batonv1"
)

const (
	// A key's resubmissions that only the clock asks for come one in each
	// bumpInterval, after a burst of one lifecycle.Front.
	bumpInterval = 250 * time.Millisecond
	// maxPlans is more than any resubmission takes, lost races included.
	maxPlans = 8
)

// These end a task that should be tried again. They are no failure.
var (
	ErrLater = errors.New("not now")
	ErrSoon  = fmt.Errorf("%w, but in a moment", ErrLater)
)

// Resubmit carries out lifecycle.Resubmit, which says when a fee is raised. That goes by the
// record and the chain alone, so a stale, repeated or forged command changes nothing.
type Resubmit struct {
	ID string

	// conditions is nil until the chain has been read.
	conditions *lifecycle.Conditions
	plans      int
	// revision is that of the record for which the last plan was made.
	revision uint64
	// postponed is true once the record is to say why it cannot be signed yet.
	postponed bool
}

func (r Resubmit) next(s *step) Task {
	for _, written := range s.Last.Stored {
		if written.Undelivered() && !r.postponed {
			s.log(slog.LevelInfo, "resubmitting", "transaction", written.Id, "nonce", written.Nonce(), "attempts", len(written.GetEvm().Attempts))
			return nil // Broadcast has it now
		} else if written.GetEvm().Withholding != nil && !r.postponed {
			return nil
		}
	}
	if r.postponed {
		return s.end(cmp.Or(s.Last.Err, ErrLater))
	}
	entry, err := ask(s, AskRecord{ID: r.ID})
	if err != nil || entry.Record == nil || r.plans == maxPlans {
		return s.end(err)
	}
	r.plans++

	if r.conditions == nil {
		if r.conditions, err = s.conditions(entry); r.conditions == nil {
			return s.end(err)
		} else if r.conditions.Dropped {
			s.then(s.Key, resendLine{from: entry.Nonce() + 1, conditions: *r.conditions})
		}
	}
	if err = s.Last.Err; err == nil {
		err = s.resubmit(entry, *r.conditions)
	}
	blocker, blocked := errors.AsType[Blocked](err)
	switch {
	case blocker.Refused && entry.Revision == r.revision: // a signer's rule is a limit like any other
		hold := &lifecycle.Hold{Reason: blocker.Reason, Message: blocker.Error()}
		s.write(entry, lifecycle.Withhold(entry.Record, hold, r.conditions.Market, s.rules(), s.now))
	case blocked && blocker.Reason != batonv1.Reason_REASON_CHAIN_UNAVAILABLE:
		s.write(entry, lifecycle.Delay(entry.Record, blocker.Reason, blocker.Error(), s.now))
		r.postponed = true
	case err != nil || len(s.plan.Sign)+len(s.plan.Write) == 0:
		return s.end(err)
	}
	r.revision = entry.Revision
	return r
}

// conditions reads the chain for a resubmission. It returns nil if none is due.
func (s *step) conditions(entry live.Entry) (*lifecycle.Conditions, error) {
	tx := entry.Record
	head, errHead := ask(s, AskHead{})
	mined, errMined := ask(s, AskNonce{Key: s.Key})
	c := &lifecycle.Conditions{Standing: lifecycle.Standing{Head: head.Number, BaseFee: head.BaseFee, Nonce: mined}, Standby: s.Standby}
	err := cmp.Or(errHead, errMined, s.loadUsualPrice())
	if err != nil || !lifecycle.Due(tx, c.Standing, s.rules(), s.now) {
		return nil, err
	}
	switch {
	case lifecycle.Urgent(tx), lifecycle.Freed(tx, c.Standing, s.rules()):
	case s.Rules.Private(tx, s.now):
		// No pool shows it. Its endpoint drops a whole line at once, and a budget would leave holes in that.
	case tx.Nonce() == mined:
		// The lowest nonce is what all the others wait for, so it needs no budget.
		c.Dropped, _ = ask(s, AskDropped{Attempt: tx.Offer()})
	case !s.bumps.Take(s.now, lifecycle.Front, bumpInterval):
		return nil, ErrLater
	}
	if c.Market, err = s.market(tx); err != nil {
		return nil, err
	}
	return c, nil
}

// resubmit plans one move: a write, or a signature.
func (s *step) resubmit(entry live.Entry, c lifecycle.Conditions) error {
	tx := entry.Record
	if lifecycle.MayRevertUnseen(tx, c.Standing, s.Rules, s.now) {
		if simulation, cause := ask(s, AskGas{Tx: tx, Hurried: true}); simulation.Reverted {
			s.write(entry, lifecycle.Fail(tx, batonv1.Reason_REASON_SIMULATION_FAILED, "it is private and unmined, and now fails: "+cause.Error(), s.now))
			return nil
		}
	}
	move := lifecycle.Resubmit(tx, c, s.rules(), s.now)
	if move.Later {
		return ErrSoon
	} else if move.Sign == nil {
		s.write(entry, move.Write)
		return nil
	}

	funds, errFunds := s.funds(lifecycle.ChecksBalance(tx, s.Rules))
	if move.Sign.Noop() {
		gas, err := s.noopGas()
		if err != nil {
			return err
		}
		move.Sign.GasLimit = lifecycle.NoopGas(tx, gas)
	} else if payload, err := ask(s, AskPayload{Tx: tx}); err != nil {
		return err
	} else if payload.Veto != nil {
		s.write(entry, lifecycle.Fail(tx, payload.Veto.Reason, payload.Veto.Message, s.now))
		return nil
	}
	if errFunds != nil {
		return errFunds
	}

	switch hold := s.sign(Draft{From: entry, Tx: tx, Nonce: tx.Nonce(), Attempt: move.Sign}, c.Market, &funds); {
	case hold == nil:
	case hold.Reason == batonv1.Reason_REASON_INSUFFICIENT_FUNDS: // which may pass at any moment
		return Blocked{Reason: hold.Reason, Err: hold}
	default:
		s.write(entry, lifecycle.Withhold(tx, hold, c.Market, s.rules(), s.now))
	}
	return nil
}
