package lifecycle

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/record"
)

// How long nodes must keep saying that nonces are used, when no transaction is found to show it.
const (
	// fewNoncesPatience is for at most fewNonces, which cost little if that is false.
	fewNonces         = 16
	fewNoncesPatience = 5 * time.Second
	countPatience     = 20 * time.Second
	// missingPatience is for a count that the node's own blocks deny.
	missingPatience = 45 * time.Second
	// restartPatience is for doubts after a restart, when a wrong guess can pay twice.
	restartPatience = 5 * time.Minute
)

// Count is one endpoint's word on how many nonces a key has used.
type Count struct {
	Mined uint64
	// Pooled counts those in its pool too.
	Pooled uint64
	// At is the time of the block that Mined is of, or zero if that is not known.
	At time.Time
}

// Counts holds one Count for each endpoint that answered.
type Counts []Count

// Range returns the lowest and the highest of each figure. The highest has the latest time.
func (c Counts) Range() (low, high Count) {
	for i, count := range c {
		if i == 0 {
			low = count
		}
		low = Count{Mined: min(low.Mined, count.Mined), Pooled: min(low.Pooled, count.Pooled)}
		high.Mined, high.Pooled = max(high.Mined, count.Mined), max(high.Pooled, count.Pooled)
		if count.At.After(high.At) {
			high.At = count.At
		}
	}
	return low, high
}

// Excess is nodes' word that a key has used nonces beyond its counter.
type Excess struct {
	// From is the counter, and To the first nonce that they call free.
	From, To uint64
	// Pooled is true if those nonces are only in a pool.
	Pooled bool
	// Disputed is true if another endpoint says that the counter is right.
	Disputed bool
	// Restarted is true if the store may just have been restored.
	Restarted bool
	// RolledBack is true if something also shows that it was.
	RolledBack bool
}

// Beyond returns the first excess over a counter, if there is one. Pools count only
// after a restart, when they may hold what the store has forgotten.
func (c Counts) Beyond(next uint64, restarted bool) (Excess, bool) {
	excess := Excess{From: next, Restarted: restarted}
	switch low, high := c.Range(); {
	case low.Mined > next:
		excess.To = low.Mined
	case high.Mined > next:
		excess.To, excess.Disputed = high.Mined, true
	case restarted && low.Pooled > next:
		excess.To, excess.Pooled = low.Pooled, true
	case restarted && high.Pooled > next:
		excess.To, excess.Pooled, excess.Disputed = high.Pooled, true, true
	}
	return excess, excess.To > next
}

// Trace is how far a search for the transaction that used a nonce has come.
type Trace struct {
	// Spender is nil unless it was found.
	Spender *Spender
	// UsedBefore, unless zero, is a time by which the nonce had been used.
	UsedBefore time.Time
	// Missing is true if the block that should hold it does not. That goes for
	// every nonce from MissingFrom up to it.
	Missing     bool
	MissingFrom uint64
}

// Verdict is what to do about an Excess.
type Verdict int

// The verdicts.
const (
	Undecided  Verdict = iota // sign nothing yet
	Believe                   // move the counter
	Disbelieve                // go on from the counter
)

// Judge decides whether a key's counter moves. Trace is of the last nonce of the
// excess, and lasted is how long every read has shown one.
func Judge(excess Excess, trace Trace, lasted time.Duration) Verdict {
	found, few, patience := trace.Spender != nil, excess.To-excess.From <= fewNonces, countPatience
	believable := found || !excess.Disputed || excess.Pooled && few // pools differ
	switch {
	case trace.Missing:
		patience = missingPatience
	case !believable && excess.Restarted && (!excess.Pooled || excess.RolledBack):
		patience = restartPatience // a search that fails, or goes by a lagging head, refutes nothing
	case few:
		patience = fewNoncesPatience
	}
	switch {
	case found && !excess.Disputed:
		return Believe
	case trace.Missing && excess.Disputed:
		return Disbelieve
	case lasted < patience:
		return Undecided
	case believable:
		return Believe
	default:
		return Disbelieve
	}
}

// NoteUnexplained adds nonces to those whose transactions must be found.
func NoteUnexplained(audit *record.Audit, span *record.NonceSpan) {
	covers := func(known *record.NonceSpan) bool { return known.From <= span.From && span.To <= known.To }
	if span.From < span.To && !slices.ContainsFunc(audit.Unsearched, covers) {
		audit.Unsearched = append(audit.Unsearched, span)
	}
}

// Searched records how far the search of a span has come:
// every nonce at or above to is accounted for, and the rest were used before a time.
func Searched(audit *record.Audit, searched *record.NonceSpan, to uint64, usedBefore time.Time) {
	for _, span := range audit.Unsearched {
		if !restOf(span, searched) {
			continue
		}
		span.To = min(span.To, to)
		if !usedBefore.IsZero() {
			span.UsedBefore = timestamppb.New(usedBefore)
		}
	}
	dropFinished(audit)
}

// restOf reports whether a span is what is left of one that was read earlier. A longer one may start at the same nonce.
func restOf(span, earlier *record.NonceSpan) bool {
	return span.From == earlier.From && span.To <= earlier.To && !span.Missing
}

// SetAside ends the search for the top of a span, whose transactions are in no block.
// Requests that may be among them go on waiting for an operator.
func SetAside(audit *record.Audit, searched *record.NonceSpan, trace Trace) {
	for _, span := range slices.Clone(audit.Unsearched) {
		if !restOf(span, searched) {
			continue
		}
		missing := &record.NonceSpan{
			From: max(span.From, min(trace.MissingFrom, span.To-1)), To: span.To, Missing: true,
			NoticedAt: span.NoticedAt, UsedBefore: timestamppb.New(trace.UsedBefore),
		}
		span.To, audit.Unsearched = missing.From, append(audit.Unsearched, missing)
	}
	dropFinished(audit)
}

// Reopen undoes SetAside for the span that starts at from.
func Reopen(audit *record.Audit, from uint64) {
	for _, span := range audit.Unsearched {
		if span.From == from && span.Missing {
			span.Missing, span.UsedBefore = false, nil
		}
	}
}

// Rewind takes back the nonces from next upward, which turned out to be unused.
func Rewind(audit *record.Audit, next uint64) {
	for _, span := range audit.Unsearched {
		span.To = min(span.To, next)
	}
	dropFinished(audit)
}

func dropFinished(audit *record.Audit) {
	audit.Unsearched = slices.DeleteFunc(audit.Unsearched, func(span *record.NonceSpan) bool {
		tooOld := span.Floor != nil && span.UsedBefore != nil && span.UsedBefore.AsTime().Before(span.Floor.AsTime())
		return span.From >= span.To || tooOld
	})
}
