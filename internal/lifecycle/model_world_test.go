package lifecycle_test

import (
	"errors"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sort"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
)

// The model is Baton with one key, in virtual time. Its decisions come from the
// real rules; only the chain, the store and the queue are stand-ins. Stories and
// the simulation both run on it, so both are held to the invariants.

const (
	// hop is how long a message takes.
	hop = 10 * time.Millisecond
	// maxJobs is far more than any history needs, so reaching it means a hot loop.
	maxJobs = 500_000
	// maxStalled is how many jobs can be stalled at once.
	maxStalled = 3
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	key   = record.Key{ChainID: 1337, Address: common.Address{0xba}}

	errKilled = errors.New("the process was killed")
)

// odds are the chances of each fault at each opportunity. Zero is a healthy world.
type odds struct {
	crash, stall          float64 // before each step of a job
	readError, staleRead  float64
	lostSend, lostReply   float64
	falseAccept           float64
	duplicate, lostQueued float64
	revert                float64
}

type world struct {
	now   time.Time
	rng   *rand.Rand
	odds  odds
	rules lifecycle.Rules

	chain     *chain
	store     *store
	poller    *poller
	submitter *submitter

	timers        []timer // soonest first
	jobs, stalled int
	// before holds what a story wants done, once, ahead of the next step with a name.
	before map[string]func()
	fatalf func(format string, args ...any)
	// tracef is nil unless a history is being told.
	tracef func(format string, args ...any)
}

type timer struct {
	at time.Time
	do func()
}

func newWorld(seed uint64, rules lifecycle.Rules, fatalf func(string, ...any)) *world {
	w := &world{now: epoch, rng: rand.New(rand.NewPCG(seed, 0)), rules: rules, before: map[string]func(){}, fatalf: fatalf}
	w.chain, w.store, w.submitter = newChain(w), newStore(w), newSubmitter(w)
	w.poller = newPoller(w)
	return w
}

func (w *world) chance(p float64) bool { return p > 0 && w.rng.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d))) }

func (w *world) after(d time.Duration, do func()) {
	at := w.now.Add(d)
	i := sort.Search(len(w.timers), func(i int) bool { return w.timers[i].at.After(at) })
	w.timers = slices.Insert(w.timers, i, timer{at, do})
}

// pass lets time go by.
func (w *world) pass(d time.Duration) {
	end := w.now.Add(d)
	for len(w.timers) > 0 && !w.timers[0].at.After(end) {
		next := w.timers[0]
		w.timers, w.now = slices.Delete(w.timers, 0, 1), next.at
		next.do()
	}
	if end.After(w.now) { // a stalled job may have run past it
		w.now = end
	}
}

// step comes before each piece of a job's I/O. The job may die here, or stall
// while the rest of the world goes on and makes what it has read stale.
func (w *world) step(name string) {
	if scripted := w.before[name]; scripted != nil {
		delete(w.before, name)
		scripted()
	}
	if w.chance(w.odds.crash) {
		w.trace("crash before %s", name)
		crash()
	}
	if w.stalled < maxStalled && w.chance(w.odds.stall) {
		w.trace("stall before %s", name)
		w.stalled++
		w.submitter.wake() // its lease may pass to another replica meanwhile
		w.pass(w.upTo(10 * time.Second))
		w.stalled--
	}
}

func crash() { panic(errKilled) }

// job runs one piece of a process's work, and reports whether the process survived it.
func (w *world) job(do func()) (survived bool) {
	if w.jobs++; w.jobs > maxJobs {
		w.fatalf("a hot loop: %d jobs by %s", maxJobs, w.now.Sub(epoch))
	}
	defer func() {
		if p := recover(); p != nil && p != any(errKilled) {
			w.fatalf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	do()
	return true
}

func (w *world) trace(format string, args ...any) {
	if w.tracef != nil {
		w.tracef("%9.2fs "+format, append([]any{w.now.Sub(epoch).Seconds()}, args...)...)
	}
}
