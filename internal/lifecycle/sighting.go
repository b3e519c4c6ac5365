package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

const (
	// ClockMargin is how far before its acceptance a node's history must reach to
	// cover a transaction, since the chain's clock is not ours.
	ClockMargin = 2 * time.Minute
	// markEvery is how often a record notes that it has yet to run, so that one which
	// waits for longer than a node's history can still be proved dead.
	markEvery = time.Hour
)

// Sighting is what a node says of a presigned transaction.
type Sighting struct {
	// Head is the block as of which it speaks.
	Head uint64
	// Landing is nil if the node has it in no block. Final is true if that block is there for good.
	Landing *batonv1.Landing
	Final   bool
	// Twin is true if what landed has its hash and other signatures.
	Twin bool
	// Landable is true if a later block could include it.
	Landable bool
	// AbsentAt, unless zero, is a time on the chain's clock by which it had not run.
	AbsentAt time.Time
	// Dead is how it ends, given proof that it never ran and never will.
	Dead *record.Intent
	// Unproven says what that proof lacks, if it is neither landable nor dead.
	Unproven string
}

// Absent reports whether the node sees no way for the transaction to run, proof or not.
func (s Sighting) Absent() bool { return s.Landing == nil && !s.Landable }

// SpanStart is how far back a node's history must reach to show that a transaction
// never ran. From is the earliest that it could have.
func SpanStart(tx *record.Record, from time.Time) time.Time {
	if mark := tx.GetPresigned().AbsentAt; mark.AsTime().After(from) {
		return mark.AsTime()
	}
	return from
}

// MarkDue reports whether it is worth a write to note that a transaction had not run by a time.
func MarkDue(tx *record.Record, at time.Time) bool {
	return at.Sub(SpanStart(tx, tx.CreatedAt.AsTime())) >= markEvery
}

// Weigh makes one sighting of several nodes'. Any that has the transaction
// outweighs a proof of its death, and so does any that contradicts the proof
// without being behind it.
func Weigh(sightings []Sighting) Sighting {
	var provenAt uint64
	for _, s := range sightings {
		if s.Dead != nil {
			provenAt = max(provenAt, s.Head)
		}
	}
	weight := func(s Sighting) int {
		return slices.Index([]bool{s.Final, s.Landing != nil, s.Landable && s.Head >= provenAt, s.Dead != nil, true}, true)
	}
	return slices.MinFunc(sightings, func(a, b Sighting) int {
		return cmp.Or(cmp.Compare(weight(a), weight(b)), cmp.Compare(b.Head, a.Head))
	})
}
