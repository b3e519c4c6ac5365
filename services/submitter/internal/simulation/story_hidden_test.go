package simulation

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// In these stories the store is rolled back, and the endpoints hide what it has forgotten.

// rolledBack sends "a", and then "b" and "c", which the store forgets. It leaves the workers down.
func rolledBack(t *testing.T, ending func(s story, id string)) story {
	s := newStory(t, everySecond)
	s.send("a")
	s.confirms("a")
	s.pass(time.Minute)
	backup := slices.Clone(s.store.log)
	for _, id := range []string{"b", "c"} {
		s.send(id)
		ending(s, id)
	}
	s.stopWorkers(true)
	s.restore(backup)
	s.pass(10 * time.Second)
	return s
}

func paid(s story, id string) {
	s.confirms(id)
	s.pass(20 * time.Second) // ten blocks
}

func pooled(s story, id string) {
	s.chain.crowded = true
	s.reaches(id, record.Submitted)
}

// byCommand makes it a restore that baton restore did.
func (s story) byCommand() {
	s.restoreByCommand(s.store.log)
	s.pass(10 * time.Second)
}

// repeatsAreHeld repeats the forgotten requests beside a new one. After a time, the endpoints heal.
func (s story) repeatsAreHeld(faultsLast time.Duration) {
	s.t.Helper()
	s.stopWorkers(false)
	for _, id := range []string{"new", "c", "b"} {
		s.send(id)
	}
	s.pass(faultsLast)
	s.chain.endpoints, s.chain.crowded = endpoints{standby: s.chain.standby}, false
	s.confirms("new")
	for _, id := range []string{"b", "c"} {
		require.Empty(s.t, s.attempts(id), id)
		s.until(func() bool { return s.tx(id).GetEvm().GetParking().GetLookalike() != nil })
	}
}

func TestARepeatIsHeldThoughTheEndpointsHideItsPayment(t *testing.T) {
	for name, hide := range map[string]func(s story){
		"the only endpoint lags behind the last payment": func(s story) { s.chain.lag = 20 },
		"it lags behind all of them": func(s story) {
			s.byCommand()
			s.chain.lag = 40
		},
		"one lags and the other is down":            func(s story) { s.chain.standby, s.chain.standbyDown, s.chain.lag = true, true, 20 },
		"one lags, and the search goes by its head": func(s story) { s.chain.standby, s.chain.lag = true, 40 },
		"one is stuck and the other is down": func(s story) {
			s.chain.standby, s.chain.standbyDown, s.chain.lag, s.chain.halted = true, true, 20, true
			s.after(time.Minute, "blocks", func() { s.chain.halted = false })
		},
		"one says too little and the other is briefly down": func(s story) {
			s.byCommand()
			s.chain.standby, s.chain.standbyDown, s.chain.stuckNonce = true, true, new(uint64(1))
			s.after(15*time.Second, "standby", func() { s.chain.standbyDown = false })
		},
		"no block can be read": func(s story) { s.chain.hiddenBlocks = true },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := rolledBack(t, paid)
				hide(s)
				s.repeatsAreHeld(2 * time.Minute)
			})
		})
	}
}

func TestAnEndpointThatLiedDoesNotClearAKeyAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := rolledBack(t, pooled)
		s.chain.standby, s.chain.hiddenPool, s.chain.stuckNonce = true, true, new(uint64(5000))
		s.after(2*time.Second, "standby", func() { s.chain.standbyDown = true })
		s.repeatsAreHeld(time.Minute)
	})
}

func TestNoncesThatWereInNoBlockAtTheBackupAreSearchedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, everySecond)
		s.send("a")
		s.confirms("a")
		s.chain.stuckNonce = new(uint64(2))
		s.send("b")
		s.until(func() bool { return s.tx("b").Reason == batonv1.Reason_REASON_POSSIBLE_DUPLICATE })
		s.pass(time.Minute) // the search gives up
		backup := slices.Clone(s.store.log)
		s.chain.stuckNonce = nil
		require.EqualValues(t, 1, s.confirms("b").Nonce())

		s.restore(backup)
		s.pass(time.Minute)
		require.NoError(t, s.ask(resolving(idOf("b"), batonv1.Resolution_RESOLUTION_EXECUTED)))
	})
}

func TestARepeatWaitsForAPaymentThatOnlyACountShows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := rolledBack(t, pooled)
		s.chain.hiddenPool = true
		s.repeatsAreHeld(time.Minute)
	})
}

func TestAPaymentThatIsStuckUnseenIsOutbidAndItsRepeatIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := rolledBack(t, pooled)
		s.chain.hiddenPool, s.chain.crowded, s.chain.tip = true, false, 3*gwei
		s.stopWorkers(false)
		s.send("c")
		s.pass(time.Minute)
		s.says("c", batonv1.Reason_REASON_POSSIBLE_DUPLICATE)
		s.between(s.reaches("c", record.Confirmed), window-time.Minute, 3*window)
		require.Len(t, s.chain.used, 4, "a, two no-ops and c")
	})
}

func TestANewRequestDoesNotWaitForPaymentsThatTheMempoolShows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := rolledBack(t, pooled)
		s.stopWorkers(false)
		s.send("new")
		s.between(s.reaches("new", record.Submitted), 0, 20*time.Second)
	})
}

func TestNewRequestsUseTheGapsBetweenForgottenPayments(t *testing.T) {
	for name, evicted := range map[string]bool{"that stay in the mempool": false, "that it drops": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := rolledBack(t, pooled)
				delete(s.chain.pool, 1)
				s.chain.pool[4] = sign(4, "d", 21*gwei, gwei)
				s.chain.crowded, s.chain.funds = false, 0
				s.stopWorkers(false)
				for _, id := range []string{"x", "y", "z"} {
					s.send(id)
				}
				s.until(func() bool { return s.tx("x").Reason == batonv1.Reason_REASON_INSUFFICIENT_FUNDS })
				want := []uint64{1, 3, 5}
				if s.chain.funds = plenty; evicted {
					clear(s.chain.pool)
					want = []uint64{1, 2, 3}
				}
				require.Equal(t, want, []uint64{s.confirms("x").Nonce(), s.confirms("y").Nonce(), s.confirms("z").Nonce()})
			})
		})
	}
}

func TestTheWaitForTheEndpointsToCatchUpEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		fault       func(*network)
		least, most time.Duration
	}{
		"at the next block":                  {func(*network) {}, 0, 4 * time.Second},
		"on a chain that makes no blocks":    {func(c *network) { c.halted = true }, 36 * time.Second, 38 * time.Second},
		"without an endpoint that is down":   {func(c *network) { c.standby, c.standbyDown = true, true }, 20 * time.Second, 22 * time.Second},
		"though the head may be a stuck one": {func(c *network) { c.standby, c.standbyDown, c.halted = true, true, true }, 5 * time.Minute, 302 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := rolledBack(t, paid)
				tc.fault(s.chain)
				s.stopWorkers(false)
				s.send("new")
				s.between(s.reaches("new", record.Submitted), tc.least, tc.most)
			})
		})
	}
}

func TestAnOrdinaryRestartWaitsForNoBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, everySecond)
		s.send("a")
		s.confirms("a")
		s.byCommand()
		s.pass(24 * time.Hour)
		s.stopWorkers(true)
		s.chain.standby, s.chain.standbyDown, s.chain.halted = true, true, true
		s.stopWorkers(false)
		s.send("b")
		s.is("b", record.Submitted)
	})
}

func TestThePollerExpiresNothingOnALaggingNodesWordAfterARestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := unsigned(t, time.Minute)
		s.restoreByCommand(s.store.log)
		s.running["api"].restart(2 * time.Hour) // so that nobody notes the restart
		s.chain.mineOnly(sign(0, "a", 21*gwei, gwei))
		s.chain.lag = 100
		s.pass(time.Hour)
		s.is("a", record.Pending)
	})
}
