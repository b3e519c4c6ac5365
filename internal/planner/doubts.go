package planner

import (
	"cmp"
	"slices"
	"time"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store/live"
)

// A possible duplicate may look like a transaction that was only ever in a pool.
// This file brings that transaction to an end: mined, or replaced for good.

const (
	// doubtRepairInterval is how often nonces are repaired for the sake of parked requests.
	doubtRepairInterval = 15 * time.Second
	// maxDoubts is how many lookalikes one review reads about.
	maxDoubts = 64
)

// lookalikes returns the unexplained transactions that parked requests look like.
func lookalikes(parked []live.Entry, evidence []lifecycle.Evidence) (all []*lifecycle.Lookalike) {
	for _, entry := range parked {
		if found := lifecycle.FindLookalike(entry.Record, evidence); found != nil {
			all = append(all, found)
		}
	}
	return all
}

// endDoubts repairs the keys whose unused nonces leave a parked request in doubt. Until
// a lookalike's nonce is used, no answer of an operator is safe.
func (t *turn) endDoubts() (err error) {
	unused, looked := t.searchedInVain(), 0
	for _, found := range lookalikes(t.Line.Parked(), t.evidence) {
		switch mined, failure := ask(t.step, AskNonce{Key: found.Key}); {
		case failure != nil, t.examined[string(found.Hash)]:
		case mined <= found.Nonce && !slices.Contains(unused, found.Key):
			unused = append(unused, found.Key)
		case mined > found.Nonce && looked < maxDoubts:
			looked++
			err = cmp.Or(err, t.forgetIfReplaced(found))
		}
	}
	if len(unused) > 0 && t.now.Sub(t.repairedAt) >= doubtRepairInterval {
		t.repairedAt = t.now
		for _, key := range unused {
			t.then(key, Repair{Mode: t.doubtMode()})
		}
	}
	return err
}

// searchedInVain returns the keys whose searches are for nonces that no block has yet. Those may have left the pool unused.
func (t *turn) searchedInVain() (keys []record.Key) {
	for _, of := range t.evidence {
		// A signed request asks for its own key's repair. Another key's search matters only to those that are parked.
		if len(of.Audit.GetUnsearched()) == 0 || of.Key == t.Key && t.Line.Load().Signed > 0 || of.Key != t.Key && !t.Line.NeedsReview() {
			continue
		}
		mined, err := ask(t.step, AskNonce{Key: of.Key})
		if err == nil && slices.ContainsFunc(of.Audit.Unsearched, func(span *record.NonceSpan) bool { return span.To > mined }) {
			keys = append(keys, of.Key)
		}
	}
	return keys
}

// doubtMode outbids what is stuck in a pool, unseen, once a request has waited a resubmit window to learn what it is.
func (t *turn) doubtMode() RepairMode {
	for _, entry := range t.Line.Parked() {
		parking := entry.GetEvm().Parking
		if parking.Cause == record.ParkingCause_PARKING_CAUSE_UNSEARCHED && record.Since(parking.Since, t.now) >= t.Rules.Window(entry.Record) {
			return Overdue
		}
	}
	return Unasked
}

// forgetIfReplaced drops a lookalike whose nonce went to one of our own transactions,
// at final depth. It can never be mined, so the request that looks like it may be signed.
func (t *turn) forgetIfReplaced(found *lifecycle.Lookalike) error {
	owner, err := ask(t.step, AskOwner{Key: found.Key, Nonce: found.Nonce})
	switch in := owner.GetEvm().GetInclusion(); {
	case err != nil:
		return err
	case owner.Record != nil && !owner.Final():
		// Its check will tell.
	case in != nil && !in.Foreign():
		t.plan.Forget = append(t.plan.Forget, found)
	case t.examined == nil:
		t.examined = map[string]bool{string(found.Hash): true}
	default:
		t.examined[string(found.Hash)] = true
	}
	return nil
}
