package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// An incident is something that a caller, an operator or the chain does.
type incident struct {
	name   string
	weight int
	do     func(*world)
}

var incidents = []incident{
	{"request", 6, request},
	{"repeat", 2, repeat},
	{"cancel", 2, onLive(func(w *world, tx *record.Record) { w.post(canceling(tx.Id)) })},
	{"a dependent request", 3, func(w *world) {
		w.post(sending(w.newID("child"), call(w.newID("child")), 0, after(oneOf(w, w.requests...), oneOf(w, w.requests...))))
	}},
	{"prices", 3, prices},
	{"bump", 2, onLive(func(w *world, tx *record.Record) { w.post(bumping(tx.Id)) })},
	// With only two versions to choose from, a caller often goes back to the first.
	{"replace", 3, onLive(func(w *world, tx *record.Record) {
		w.post(replacing(tx.Id, call(fmt.Sprint(tx.RequestId, "/", w.rng.IntN(2)))))
	})},
	{"repair", 1, func(w *world) { w.post(repairing) }},

	{"eviction", 2, func(w *world) { delete(w.chain.pool, w.chain.nonce()+w.rng.Uint64N(3)) }},
	{"reorg", 4, reorganize},
	{"an old attempt is mined", 2, mineOldAttempt},
	{"a stranger uses the key", 2, useKey},
	{"speed-up from a wallet", 1, onLive(speedUp)},
	{"fees move", 2, func(w *world) {
		w.chain.baseFee, w.chain.tip = oneOf[int64](w, 7, 10*gwei, 40*gwei), oneOf[int64](w, 0, 1, 15, gwei, 3*gwei)
	}},
	{"minimum tip", 1, func(w *world) { w.chain.minTip = oneOf[int64](w, 0, 2*gwei, 25*gwei) }},
	{"the balance moves", 1, func(w *world) { w.chain.funds = oneOf[int64](w, 0, 3_000_000*gwei, plenty) }},
	{"refusals", 2, func(w *world) { spell(w, &w.chain.refusal, oneOf(w, &rejected, &poolFull, &noFunds, &tooCheap)) }},
	{"halt", 1, func(w *world) { spell(w, &w.chain.halted, true) }},
	{"full blocks", 3, func(w *world) { spell(w, &w.chain.crowded, true) }},
	{"finality stalls", 1, func(w *world) { spell(w, &w.chain.unfinalized, true) }},

	{"outage", 2, func(w *world) { spell(w, &w.chain.down, true) }},
	{"lag", 1, func(w *world) { spell(w, &w.chain.lag, 1+w.rng.Uint64N(5)) }},
	{"stuck nonce reads", 1, func(w *world) { spell(w, &w.chain.stuckNonce, new(w.chain.nonce())) }},
	{"indexing", 1, func(w *world) { spell(w, &w.chain.indexing, true) }},
	{"a false nonce", 1, func(w *world) { spell(w, &w.chain.stuckNonce, new(w.chain.nonce()+oneOf[uint64](w, 1, 3))) }},
	{"a wildly false nonce", 1, lieWildly},
	{"a false quote", 1, func(w *world) { spell(w, &w.chain.falseTip, wildTip) }},
	{"a false refusal", 2, func(w *world) { spell(w, &w.chain.falseRefusal, oneOf(w, &rejected, &wildMinimum, &nonceUsed)) }},

	{"submitter down", 1, func(w *world) {
		w.stopWorkers(true)
		w.after(w.upTo(longestSpell), "submitter up", func() { w.stopWorkers(false) })
	}},
	{"poller down", 1, func(w *world) { w.running["poller"].restart(w.upTo(longestSpell)) }},
}

const wildTip = 1_000_000 * gwei

var wildMinimum = lifecycle.Reply{Answer: tooCheap.Answer, Words: fmt.Sprint("gas tip cap 1, minimum needed ", int64(wildTip))}

const longestSpell = time.Minute

func oneOf[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }

// spell sets a fault for a while.
func spell[T any](w *world, fault *T, value T) {
	*fault = value
	w.after(w.upTo(longestSpell), "end of a spell", func() { *fault = *new(T) })
}

func onLive(do func(*world, *record.Record)) func(*world) {
	return func(w *world) {
		if live := w.store.live(); live != nil {
			do(w, oneOf(w, live...))
		}
	}
}

func request(w *world) {
	name := w.newID("tx")
	w.requests = append(w.requests, name)
	w.post(sending(name, firstPayload(name), oneOf(w, 0, 0, time.Second+w.upTo(time.Minute))))
}

// prices is an oracle's run of updates.
func prices(w *world) {
	for range 1 + w.rng.IntN(4) {
		name := w.newID("price")
		w.after(w.upTo(3*time.Second), name, func() { w.post(sending(name, call(name), 0, superseding)) })
	}
}

// firstPayload leaves every third gas limit to a simulation.
func firstPayload(name string) *batonv1.EvmPayload {
	payload := call(name + "/0")
	if name[len(name)-1]%3 == 0 {
		payload.GasLimit = 0
	}
	return payload
}

// repeat is a caller who is not sure that a request arrived.
func repeat(w *world) {
	name := oneOf(w, w.requests...)
	w.post(sending(name, firstPayload(name), 0))
}

// lieWildly happens once, and briefly. A sole endpoint that keeps it up is believed, and then an operator is needed.
func lieWildly(w *world) {
	if !w.liedWildly {
		w.liedWildly, w.chain.stuckNonce = true, new(uint64(5000))
		w.after(w.upTo(15*time.Second), "end of a spell", func() { w.chain.stuckNonce = nil })
	}
}

// reorganizeDeeply undoes blocks that were final.
func reorganizeDeeply(w *world) {
	w.trace("a deep reorg")
	w.deepReorg, w.chain.settled = true, w.chain.settled-min(w.chain.settled, 20)
	for _, e := range w.chain.reorg(20) {
		if w.chance(0.3) {
			w.chain.pool[e.nonce] = e.signed
		}
	}
}

// rollBack takes a backup now, and later puts it back as a disk snapshot, with no flag.
func rollBack(w *world) {
	if w.store.counter == 0 {
		return // nothing in such a backup shows that the key was ever used
	}
	backUp(w, func(backup []*broker.Message) {
		w.restore(backup)
		w.odds.staleRead = 0 // a stale node could make it look like a restart
	})
}

// restoreInTrouble runs baton restore while the endpoints lag and fail.
func restoreInTrouble(w *world) {
	backUp(w, func(backup []*broker.Message) {
		w.restoreByCommand(backup)
		spell(w, &w.chain.lag, w.rng.Uint64N(8))
		spell(w, &w.chain.standbyDown, w.chance(0.5))
		spell(w, &w.chain.hiddenBlocks, w.chance(0.5))
	})
}

// backUp restores later, and has a caller repeat every request.
func backUp(w *world, restore func([]*broker.Message)) {
	w.trace("backup")
	backup := slices.Clone(w.store.log)
	w.after(w.upTo(longestSpell), "restore", func() {
		// Baton cannot know of a transaction that no endpoint will show, so the promise needs these.
		w.chain.endpoints, w.chain.halted, w.calm = endpoints{standby: w.chain.standby}, false, true
		w.chain.public = slices.DeleteFunc(w.chain.public, func(tx *signed) bool { return w.chain.pool[tx.nonce] != tx })
		restore(backup)
		for _, name := range w.requests {
			w.after(10*time.Second+w.upTo(5*time.Second), "repeat "+name, func() { w.post(sending(name, firstPayload(name), 0)) })
		}
	})
}

// reorganize leaves a fork that is shorter, as long or longer, and a pool that
// has got some of the removed transactions back.
func reorganize(w *world) {
	for _, e := range w.chain.reorg(1 + w.rng.Uint64N(6)) {
		if w.chance(0.5) {
			w.chain.pool[e.nonce] = e.signed
		}
	}
	for range w.rng.IntN(4) {
		oneOf(w, w.chain.mine, w.chain.seal, func() { mineOldAttempt(w) })()
	}
}

func mineOldAttempt(w *world) {
	var candidates []*signed
	for _, tx := range w.chain.public {
		if tx.nonce == w.chain.nonce() {
			candidates = append(candidates, tx)
		}
	}
	if candidates != nil {
		w.chain.mineOnly(oneOf(w, candidates...))
	}
}

func useKey(w *world) {
	data := w.newID("stranger")
	if w.chance(0.5) {
		w.chain.mineOnly(sign(w.chain.nonce(), data, 100*gwei, 30*gwei))
		return
	}
	w.chain.submit(sign(w.chain.nonce()+w.rng.Uint64N(3), data, oneOf[int64](w, 11*gwei, 100*gwei), oneOf[int64](w, gwei, 10*gwei)))
}

// speedUp signs a request's call again, at its nonce, without Baton.
func speedUp(w *world, tx *record.Record) {
	if tx.Signed() {
		original := encode(tx, oneOf(w, attempts(tx)...))
		w.chain.submit(sign(original.nonce, original.data, 2*original.fee+3, 2*original.tip+3))
	}
}

// stir returns a function that causes one incident. Each world has its own mix,
// since faults that are always all present hide each other.
func stir(w *world) func() {
	var mix []*incident
	for i := range incidents {
		if i == 0 || w.chance(0.6) {
			for range incidents[i].weight {
				mix = append(mix, &incidents[i])
			}
		}
	}
	return func() {
		next := oneOf(w, mix...)
		if w.calm {
			next = &incidents[w.rng.IntN(3)]
		}
		w.trace("incident: %s", next.name)
		next.do(w)
	}
}

func randomOdds(w *world) odds {
	some := func(p float64) float64 { return oneOf(w, 0, p/4, p) }
	return odds{
		crash: some(0.002), stall: some(0.01), signerError: some(0.1), lostAck: some(0.05), readError: some(0.05), staleRead: some(0.3), lostSend: some(0.2), lostReply: some(0.3),
		falseAccept: some(0.2), duplicate: some(0.2), lostQueued: some(0.05), revert: some(0.4),
	}
}

// randomRules has short clocks, so that a short history meets them all.
func randomRules(w *world, rules lifecycle.Rules) lifecycle.Rules {
	rules.ResubmitAfter = oneOf(w, 10*time.Second, 20*time.Second)
	rules.HashRecoveryAfter = oneOf(w, 5*time.Second, 30*time.Second)
	rules.BreakerConsecutive, rules.BreakerTotal, rules.BreakerHolds = 20*time.Second, 45*time.Second, w.chance(0.2)
	rules.EIP1559, rules.FirstComeFirstServed = w.chance(0.8), w.chance(0.15)
	rules.GasPriceCap = oneOf(w, nil, nil, wei(24*gwei), wei(60*gwei))
	rules.MinBalance = oneOf(w, nil, nil, wei(1_000_000*gwei))
	rules.SpendLimit = oneOf(w, nil, nil, &config.SpendLimit{Amount: wei(5_000_000 * gwei), Window: time.Minute})
	// By the seed and not by a draw, so that the other seeds keep their histories.
	rules.SendsPrivately, rules.FallbackAfter = w.seed%5 == 0, time.Duration(w.seed%2)*25*time.Second
	return rules
}
