package lifecycle_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

var (
	seeds  = flag.Uint64("seeds", 0, "how many seeds to simulate at each cadence, in place of the default")
	replay = flag.Uint64("seed", 0, "simulate only this seed, and print its history")
)

const (
	defaultSeeds = 2000
	// fewSeeds is for -short and -race. It still reaches every outcome.
	fewSeeds = 200
	// patience is how long a healed world has to end its transactions.
	patience = 2 * time.Hour
)

// simulate runs one history: trouble, then health, then the verdict.
func simulate(w *world) {
	w.rules, w.odds = randomRules(w, w.rules), randomOdds(w)
	w.chain.confirmations = oneOf[uint64](w, 0, 1, 3, 6)
	w.chain.blockTime = oneOf(w, 2*time.Second, 5*time.Second, 12*time.Second)
	cause := stir(w)
	w.job(func() { request(w) })
	for range 30 {
		w.after(w.upTo(150*time.Second), cause)
	}
	w.pass(150*time.Second + longestSpell)

	w.trace("healed")
	w.odds = odds{}
	w.pass(longestSpell)
	w.chain.baseFee, w.chain.tip, w.chain.minTip = 7, 0, 0
	w.drain(patience)
	// A gap is found by the transaction behind it.
	w.submitter.accept("last", call("last"), 0)
	w.drain(patience)
	w.auditEnd()
}

func TestSimulation(t *testing.T) {
	first, last := uint64(1), uint64(defaultSeeds)
	switch {
	case *replay != 0:
		first, last = *replay, *replay
	case *seeds != 0:
		last = *seeds
	case testing.Short(), raceDetector:
		last = fewSeeds
	}
	atEachCadence(t, func(t *testing.T, c cadence) {
		t.Parallel()
		reached := map[string]int{}
		for seed := first; seed <= last; seed++ {
			w := newWorld(seed, c.rules(), func(format string, args ...any) {
				t.Fatalf("seed %d: %s\nreplay: go test ./internal/lifecycle -run '^%s$' -v -seed %d", seed, fmt.Sprintf(format, args...), t.Name(), seed)
			})
			if *replay != 0 {
				w.tracef = t.Logf
			}
			simulate(w)
			tally(w, reached)
		}
		for _, name := range slices.Sorted(maps.Keys(reached)) {
			t.Logf("%6d %s", reached[name], name)
		}
		if last-first+1 >= fewSeeds {
			assert.Subset(t, slices.Collect(maps.Keys(reached)), mustReach, "the faults no longer reach every outcome")
		}
	})
}

var mustReach = []string{
	"CONFIRMED", "REVERTED", "lost race", "EVENT_KIND_REORGED", "EVENT_KIND_REPLACED", "EVENT_KIND_BUMP_REQUESTED", "EVENT_KIND_BREAKER_HELD",
	"signed REASON_CANCEL_REQUESTED", "unsigned REASON_CANCEL_REQUESTED", "signed REASON_VALID_UNTIL_PASSED", "unsigned REASON_VALID_UNTIL_PASSED",
	"signed REASON_CIRCUIT_BREAKER", "unsigned REASON_CIRCUIT_BREAKER", "signed REASON_NONCE_TAKEN", "signed REASON_NONCE_GAP",
	"signed REASON_EXECUTED_EXTERNALLY", "signed REASON_REJECTED_BY_NODE", "the payload beat its no-op",
}

// tally notes what a history reached, since one that reaches nothing proves nothing.
func tally(w *world, reached map[string]int) {
	if w.store.conflicts > 0 {
		reached["lost race"] += w.store.conflicts
	}
	for _, tx := range w.store.records {
		reached[record.StatusName(tx.Status)]++
		switch {
		case !tx.Signed():
			reached["unsigned "+tx.Reason.String()]++
		case tx.Reason != batonv1.Reason_REASON_UNSPECIFIED:
			reached["signed "+tx.Reason.String()]++
		case tx.LatestAttempt().Noop():
			reached["the payload beat its no-op"]++
		}
		for _, event := range tx.History {
			reached[event.Kind.String()]++
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	history := func() (lines []string) {
		w := newWorld(7, everySecond.rules(), t.Fatalf)
		w.tracef = func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
		simulate(w)
		return lines
	}
	once := history()
	require.NotEmpty(t, once)
	require.Equal(t, once, history())
}
