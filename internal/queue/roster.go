package queue

import (
	"cmp"
	"crypto/rand"
	"maps"
	"sync"
	"time"

	"github.com/batonrelay/baton/internal/record"
)

const (
	// minPatience is how late a check must be to count as lost, while others come on time.
	minPatience = 10 * time.Second
	// longPatience is for a poller that has no free worker, and for a check that was restored in vain.
	longPatience = 5 * time.Minute
	// latenessWindow outlasts a check, since a poller whose workers are all stuck sees no delivery.
	latenessWindow = Lease
	// shortBreak is a reconnection, which minPatience covers. If each began the wait anew,
	// a connection that is cut every minute could keep a lost check from ever being found.
	shortBreak = 3 * time.Second
)

// roster is when each of a network's checks should next be delivered. It stands in for a listing
// of an external queue: a check that is well overdue is lost, and one of two is surplus.
//
// A mistake costs no more than a delay. A check wrongly called lost is published
// twice, and one copy is dropped. One wrongly dropped becomes overdue.
type roster struct {
	// poller marks this roster's sightings, which NATS sends back to it.
	poller string

	mu       sync.Mutex
	expected map[string]expectation // by transaction
	// unshared holds the transactions that other pollers have yet to hear of.
	unshared map[string]bool
	// listeningSince is when deliveries and sightings began to arrive with no long break, or zero.
	listeningSince time.Time
	// deafSince is when the queue stopped delivering, or zero.
	deafSince time.Time
	// lateness is the most that a delivery was late, in this window and in the one before.
	lateness    [2]time.Duration
	windowBegan time.Time
}

type expectation struct {
	copy        string
	nextAttempt int
	due         time.Time
	// restored is how often the sweep has published the check since it was last delivered.
	restored int
}

func newRoster() *roster {
	return &roster{poller: rand.Text(), expected: make(map[string]expectation), unshared: make(map[string]bool)}
}

func (x *external) roster(queue string) *roster {
	r, found := x.rosters.Load(queue)
	if !found {
		r, _ = x.rosters.LoadOrStore(queue, newRoster())
	}
	return r.(*roster)
}

// listen notes that the queue delivers.
func (r *roster) listen(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listeningSince.IsZero() || !r.deafSince.IsZero() && now.Sub(r.deafSince) > shortBreak {
		r.listeningSince = now
	}
	r.deafSince = time.Time{}
}

func (r *roster) deaf() bool { return r.listeningSince.IsZero() || !r.deafSince.IsZero() }

// deafen notes that the queue delivers nothing, so silence proves nothing.
func (r *roster) deafen(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deafSince = cmp.Or(r.deafSince, now)
}

// missed notes that sightings until now may not have arrived.
func (r *roster) missed(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.listeningSince.IsZero() {
		r.listeningSince = now
	}
}

// delivered numbers a delivery, and says whether a newer copy of its check is going round.
// The newest is never surplus, so two pollers cannot each drop the other's.
func (r *roster) delivered(check *StatusCheck, d Delivery, now time.Time) (attempt int, known, surplus bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	was, known := r.expected[check.TransactionId]
	if r.outranks(was, d.Copy, now) {
		return 0, known, true
	}
	if !r.deaf() {
		r.lateness[0] = max(r.lateness[0], now.Sub(r.latest(check)))
	}
	return max(d.Attempt, was.nextAttempt), known, false
}

func (r *roster) outranks(e expectation, other string, now time.Time) bool {
	return e.copy > other && now.Sub(e.due) < r.patience()
}

// patience grows while the pollers are behind, so that a backlog does not read as a loss.
func (r *roster) patience() time.Duration {
	return minPatience + max(r.lateness[0], r.lateness[1])
}

func (r *roster) expect(id string, e expectation, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.outranks(r.expected[id], e.copy, now) {
		r.expected[id], r.unshared[id] = e, true
	}
}

func (r *roster) forget(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.expected, id)
	r.unshared[id] = true
}

// overdue returns the transactions whose checks are lost. A poller with no
// free worker cannot tell lost from waiting, and so waits longer.
func (r *roster) overdue(txs []*record.Record, busy bool, now time.Time) (lost []*record.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.deaf() {
		return nil
	}
	patience := r.patience()
	if busy {
		patience += longPatience
	}
	for _, tx := range txs {
		if now.Sub(r.latest(NewCheck(tx))) > patience {
			lost = append(lost, tx)
		}
	}
	return lost
}

// latest is the time by which a transaction's check should have been seen. Another
// poller may have answered it, unheard, just before this one began to listen.
func (r *roster) latest(check *StatusCheck) time.Time {
	first := check.GetNotBefore().AsTime()
	due := first
	if e, known := r.expected[check.TransactionId]; known {
		due = e.due
	}
	if first.After(r.listeningSince) {
		return due
	}
	policy := check.Policy(check.NetworkType) // minPatience covers the jitter
	if unheard := r.listeningSince.Add(max(policy.Interval, policy.Backoff.Cap)); unheard.After(due) {
		return unheard
	}
	return due
}

// restored notes checks that the sweep has published. It waits twice as long for one each
// time that it stays unseen, and returns the most times that any has.
func (r *roster) restored(txs []*record.Record, now time.Time) (inVain int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, tx := range txs {
		was := r.expected[tx.Id]
		wait := min(minPatience<<min(was.restored, 10), longPatience) - minPatience
		r.expected[tx.Id] = expectation{nextAttempt: was.nextAttempt, due: now.Add(wait), restored: was.restored + 1}
		r.unshared[tx.Id] = true
		inVain = max(inVain, was.restored)
	}
	return inVain
}

// age lets old lateness go, and forgets the checks of transactions that ended unheard.
func (r *roster) age(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.windowBegan) < latenessWindow {
		return
	}
	r.lateness, r.windowBegan = [2]time.Duration{0, r.lateness[0]}, now
	maps.DeleteFunc(r.expected, func(_ string, e expectation) bool { return now.Sub(e.due) > r.patience()+2*longPatience })
}
