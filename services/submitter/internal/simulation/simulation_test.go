package simulation

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

var (
	seeds  = flag.Uint64("seeds", 0, "how many seeds to simulate, in place of the default")
	replay = flag.Uint64("seed", 0, "simulate only this seed, and print its history")
)

const (
	defaultSeeds = 100
	// manySeeds is enough to reach every outcome.
	manySeeds = 300
	// fewSeeds is for -short and -race.
	fewSeeds = 20
	// trouble is how long incidents go on.
	trouble = 150 * time.Second
	// patience is how long a healed world has to end its transactions.
	patience = 2 * time.Hour
)

// simulate runs one history: trouble, then health, then the verdict.
func simulate(w *world) {
	w.rules, w.odds = randomRules(w, w.rules), randomOdds(w)
	w.chain.confirmations = oneOf[uint64](w, 0, 1, 3, 6)
	w.chain.blockTime = oneOf(w, 2*time.Second, 5*time.Second, 12*time.Second)
	w.chain.epoch, w.chain.standby, w.replicas = oneOf[uint64](w, 0, 0, 0, 4), w.chance(0.5), oneOf(w, 1, 1, 2)
	cause := stir(w)
	w.after(time.Second, "first request", func() { request(w) })
	for range 30 {
		w.after(2*time.Second+w.upTo(trouble), "incident", cause)
	}
	if disaster := oneOf(w, nil, nil, rollBack, restoreInTrouble, reorganizeDeeply); disaster != nil {
		w.after(w.upTo(trouble), "disaster", func() { disaster(w) })
	}
	w.pass(trouble + longestSpell)

	w.trace("healed")
	w.odds = odds{}
	w.pass(longestSpell)
	w.chain.baseFee, w.chain.tip, w.chain.minTip, w.chain.funds = 7, 0, 0, plenty
	w.drain(patience)
	// A gap is found by the transaction behind it.
	require.NoError(w.t, w.ask(sending("last", call("last"), 0)))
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
	reached := map[string]int{}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { tally(run(t, seed), reached) })
	}
	for _, name := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%6d %s", reached[name], name)
	}
	if last-first+1 >= manySeeds {
		assert.Subset(t, slices.Collect(maps.Keys(reached)), mustReach, "the faults no longer reach every outcome")
	}
}

// run simulates one seed, which also picks the cadence.
func run(t *testing.T, seed uint64) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed, cadences[seed%uint64(len(cadences))].rules())
		defer func() {
			if *replay != 0 {
				t.Log("\n" + strings.Join(w.history, "\n"))
			} else if t.Failed() {
				t.Logf("replay: go test ./services/submitter/internal/simulation -run TestSimulation -v -seed %d", seed)
			}
		}()
		simulate(w)
	})
	return w
}

var mustReach = []string{
	"CONFIRMED", "REVERTED", "lost race", "EVENT_KIND_REORGED", "EVENT_KIND_REPLACED", "EVENT_KIND_BUMP_REQUESTED", "EVENT_KIND_BREAKER_HELD",
	"signed REASON_CANCEL_REQUESTED", "unsigned REASON_CANCEL_REQUESTED", "signed REASON_VALID_UNTIL_PASSED", "unsigned REASON_VALID_UNTIL_PASSED",
	"signed REASON_CIRCUIT_BREAKER", "unsigned REASON_CIRCUIT_BREAKER", "signed REASON_NONCE_TAKEN", "signed REASON_NONCE_GAP",
	"signed REASON_EXECUTED_EXTERNALLY", "signed REASON_REJECTED_BY_NODE", "the payload beat its no-op",
	"unsigned REASON_EXECUTED_EXTERNALLY", "unsigned REASON_DEPENDENCY_FAILED", "unsigned REASON_SUPERSEDED",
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
	for seed := range uint64(5) {
		once := run(t, seed+1).history
		require.NotEmpty(t, once)
		require.Equal(t, once, run(t, seed+1).history)
	}
}
