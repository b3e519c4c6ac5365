package planner

import (
	"cmp"
	"time"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
)

// How a nonce is chosen.
//
// A request gets the first nonce, at or above its key's counter, that no record has.
// The counter, the nonce and the signed record then commit together.
//
// No node's word chooses a nonce. If the chain is ahead of the counter, an audit moves the
// counter once the evidence lasts (lifecycle.Judge). If the counter is ahead and nothing is in
// flight, Repair fills the gap or brings the counter back.

const (
	// gapPatience outlasts a node that is only a little behind.
	gapPatience = 5 * time.Second
	// learnInterval is how often the key's usual price is brought up to date.
	learnInterval = time.Minute
)

const passing Auditing = "passing the nonces of transactions in the mempool that no record explains"

// findNonce sets the turn's first nonce, or plans a repair. It returns the counter that it went by.
func (t *turn) findNonce(counter *record.NonceCounter) (_ *record.NonceCounter, err error) {
	t.mined, _ = ask(t.step, AskNonce{Key: t.Key}) // funds has read it
	if t.mined > t.Line.Free(counter.Next) {
		counts, err := ask(t.step, AskAudit{})
		if err != nil {
			return nil, err
		}
		if counter, err = ask(t.step, AskCounter{Fresh: true}); err != nil {
			return nil, err
		}
		low, _ := counts.Range()
		t.mined = low.Mined
	}
	t.nonce = t.Line.Free(counter.Next) // a commit may have been cut short of its counter
	t.mined = min(t.mined, t.nonce)
	t.funds.Owed = t.owed()

	if t.mined < t.nonce && !t.inFlight() && !t.justRepaired {
		// Mostly the read is a little old, and the last nonce is one of ours.
		if last, err := ask(t.step, AskOwner{Key: t.Key, Nonce: t.nonce - 1}); err != nil {
			return nil, err
		} else if !last.Claimed {
			t.then(t.Key, Repair{})
			return counter, nil
		}
	}
	// This is read after the counter. If that has moved in between, the commit fails.
	if t.evidence, err = ask(t.step, AskScreening{}); err != nil || !t.atUnexplained() {
		return counter, err
	}
	return counter, t.passUnexplained(counter)
}

// atUnexplained reports whether the next nonce is that of a transaction which was seen in a pool, behind a gap.
// A request that competed with it could fail as NONCE_TAKEN.
func (t *turn) atUnexplained() bool { return t.evidence[0].Nonces[t.nonce] }

// passUnexplained has an audit move the counter past that transaction. It returns nil if the pool has dropped it.
func (t *turn) passUnexplained(before *record.NonceCounter) error {
	if _, err := ask(t.step, AskAudit{}); err != nil {
		return err
	}
	after, err := ask(t.step, AskCounter{Fresh: true})
	if err == nil && after.Next != before.Next {
		return passing
	}
	return err
}

// room is how many more nonces max_in_flight allows.
func (t *turn) room() uint64 { return t.MaxInFlight - min(t.nonce-t.mined, t.MaxInFlight) }

func (t *turn) inFlight() bool {
	_, found := t.Line.First(t.mined, t.nonce)
	return found
}

// findGap repairs a key that is full of nonces which no live transaction has, and
// so which no check would notice.
func (t *turn) findGap() {
	if t.room() > 0 || t.inFlight() {
		t.fullButIdleSince = time.Time{}
		return
	}
	t.fullButIdleSince = cmp.Or(t.fullButIdleSince, t.now)
	if t.now.Sub(t.fullButIdleSince) > gapPatience {
		t.fullButIdleSince = time.Time{}
		t.then(t.Key, Repair{})
	}
}

// learnPrice takes the key's usual price from the record of its last used nonce.
// It is stored with the counter, if the turn signs anything.
func (t *turn) learnPrice(counter *record.NonceCounter) {
	if counter.UsualPriceAt.AsTime().After(t.usual.UsualPriceAt) {
		t.usual = Advance{lifecycle.LearnPrice(counter, nil, t.now), counter.UsualPriceAt.AsTime()}
	}
	if t.now.Sub(t.usual.UsualPriceAt) >= learnInterval {
		var last Owner
		if t.mined > 0 {
			last, _ = ask(t.step, AskOwner{Key: t.Key, Nonce: t.mined - 1}) // without it, the price stays
		}
		t.usual = Advance{lifecycle.LearnPrice(counter, last.Record, t.now), t.now}
	}
	t.Rules.UsualPrice, t.plan.Advance = t.usual.UsualPrice, new(t.usual)
}
