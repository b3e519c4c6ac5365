package simulation

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

func private(t *testing.T, c cadence, fallback time.Duration) story {
	s := newStory(t, c)
	s.rules.SendsPrivately, s.rules.FallbackAfter = true, fallback
	return s
}

func TestADroppedPrivateTransactionIsSentAgainAsItIs(t *testing.T) {
	atEachCadence(t, func(t *testing.T, c cadence) {
		s := private(t, c, 0)
		s.stuck("a")
		s.send("b")
		clear(s.chain.pool)
		s.chain.crowded = false
		s.confirms("a")
		s.confirms("b")
		require.Equal(t, "ACCEPTED SIGNED BROADCAST FINISHED", s.events("a"))
		require.Equal(t, "ACCEPTED SIGNED BROADCAST FINISHED", s.events("b"))
		require.Len(t, s.chain.used, 2)
		require.Zero(t, s.chain.publicSends)
	})
}

func TestAPrivateTransactionThatNoBlockTakesIsBumpedThreeTimesAndGivenUp(t *testing.T) {
	atEachCadence(t, func(t *testing.T, c cadence) {
		s := private(t, c, 0)
		s.stuck("a")
		s.send("b")
		s.between(s.until(func() bool { return s.tx("a").Intent != nil }), 5*window, 7*(window+c.longest)+time.Second)
		s.pass(moment)
		require.LessOrEqual(t, len(s.attempts("a")), 1+3+1)
		require.True(t, s.tx("a").LatestAttempt().Noop())

		s.chain.crowded = false
		s.ends("a", record.Failed, batonv1.Reason_REASON_TOO_MANY_ATTEMPTS)
		s.confirms("b")
		require.Zero(t, s.chain.publicSends)
	})
}

func TestAPrivateTransactionIsNotGivenUpForWhatIsNotItsFault(t *testing.T) {
	for name, trouble := range map[string]func(s story, on bool){
		"downtime": func(s story, on bool) { s.stopWorkers(on) },
		"an outage": func(s story, on bool) {
			s.chain.privateRefusal = map[bool]*lifecycle.Reply{true: &noReply}[on]
		},
		"a market above the cap": func(s story, on bool) { s.chain.tip = map[bool]int64{true: 100 * gwei, false: gwei}[on] },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := private(t, unset, 0)
				s.rules.GasPriceCap = wei(60 * gwei)
				s.stuck("a")
				s.pass(window + time.Minute)
				trouble(s, true)
				s.pass(time.Hour)
				trouble(s, false)
				s.pass(window - time.Minute)
				require.Nil(t, s.tx("a").Intent)
				s.chain.crowded = false
				s.confirms("a")
			})
		})
	}
}

func TestTheFallbackGoesByStoredTimeAndOutranksAPrivateRefusal(t *testing.T) {
	const fallback = 7 * time.Minute
	unknownWords := lifecycle.Reply{Answer: record.Answer_ANSWER_AMBIGUOUS, Words: "no", Refused: true}
	for _, refusal := range []lifecycle.Reply{noReply, rejected, unknownWords, accepted} {
		atEachCadence(t, func(t *testing.T, c cadence) {
			s := private(t, c, fallback)
			s.chain.privateRefusal = &refusal
			s.send("a")
			s.pass(fallback - time.Minute)
			for _, name := range append(s.workers(), "poller") {
				s.running[name].crash()
			}
			s.between(s.until(func() bool { return s.chain.publicSends > 0 }), time.Minute-time.Second, time.Minute+c.longest+time.Second)
			s.confirms("a")
			require.Contains(t, s.events("a"), "WENT_PUBLIC")
			require.LessOrEqual(t, len(s.attempts("a")), 2)
		})
	}
}

func TestAPrivateCallThatHasComeToRevertGivesUpItsNonce(t *testing.T) {
	atEachCadence(t, func(t *testing.T, c cadence) {
		s := private(t, c, 0)
		s.chain.crowded = true
		s.sendWith("a", &batonv1.EvmPayload{To: contract.Hex(), Data: call("a").Data}, 0)
		s.send("b")
		s.chain.failing = "a"
		s.between(s.until(func() bool { return len(s.attempts("a")) == 2 }), window-time.Second, window+c.longest+time.Second)
		s.chain.crowded = false
		s.ends("a", record.Failed, batonv1.Reason_REASON_SIMULATION_FAILED)
		s.confirms("b")
		require.Zero(t, s.chain.publicSends)
	})
}

func TestALongPrivateLineThatIsDroppedComesBackInOneWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const line = 3 * lifecycle.Front
		s := private(t, everySecond, 0)
		s.rules.ResubmitAfter = 30 * time.Second
		for i := range line {
			s.stuck(fmt.Sprint(i))
		}
		clear(s.chain.pool)
		s.chain.crowded = false
		s.between(s.until(func() bool { return len(s.chain.used) == line }), 0, 40*time.Second)
	})
}

func TestAGapIsFilledPrivately(t *testing.T) {
	atEachCadence(t, func(t *testing.T, c cadence) {
		s := private(t, c, 0)
		s.gap("a")
		filler := s.ends(s.owner(0), record.Confirmed, batonv1.Reason_REASON_NONCE_GAP)
		s.confirms("a")
		require.Equal(t, lifecycle.PrivateNoopData, string(filler.Offer().NoopData))
		require.Zero(t, s.chain.publicSends)
	})
}

const dropAfter = 6 * time.Minute

// restoredInPrivate runs baton restore, and leaves the workers down. The backup has "a" unsigned, and lacks "b".
// It returns their transactions, which the private endpoint still holds.
func restoredInPrivate(t *testing.T) (s story, a, b *signed) {
	s = private(t, everySecond, 0)
	s.rules.DropAfter = dropAfter
	s.stopWorkers(true)
	s.sendWith("a", call("a"), time.Minute)
	s.restoreByCommand(s.store.log)
	return s, sign(0, "a", 21*gwei, gwei), sign(1, "b", 21*gwei, gwei)
}

func TestARestoredStoreSignsNothingWhileAPrivateEndpointMayHoldIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, a, b := restoredInPrivate(t)
		s.stopWorkers(false)
		s.send("b")
		s.send("c")
		s.pass(dropAfter - time.Minute)
		require.Empty(t, s.attempts("b"))
		require.Contains(t, s.tx("b").Message, "private_rpc_urls may hold")
		require.ErrorContains(t, s.cancel("b"), "may have been executed")

		s.chain.mineOnly(a, b)
		s.between(s.reaches("c", record.Confirmed), 30*time.Second, time.Minute+10*time.Second)
		s.says("a", batonv1.Reason_REASON_POSSIBLE_DUPLICATE)
		s.says("b", batonv1.Reason_REASON_POSSIBLE_DUPLICATE)
		require.Len(t, s.chain.used, 3)
	})
}

func TestWhatAPrivateEndpointDroppedIsSentOnceAndARestartDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _, _ := restoredInPrivate(t)
		s.stopWorkers(false)
		s.send("b")
		s.between(s.reaches("b", record.Confirmed), dropAfter-15*time.Second, dropAfter+5*time.Second)
		s.is("a", record.Expired)

		s.stopWorkers(true)
		s.send("c")
		s.stopWorkers(false)
		s.between(s.reaches("c", record.Confirmed), 0, 10*time.Second)
		require.Len(t, s.chain.used, 2)
	})
}

func TestThePollerExpiresNothingWhileAPrivateEndpointMayHoldIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, a, b := restoredInPrivate(t)
		s.running["api"].restart(2 * time.Hour) // so that nobody notes the restart
		s.pass(dropAfter - time.Minute)
		s.chain.mineOnly(a, b)
		s.pass(time.Hour)
		s.is("a", record.Pending)
	})
}
