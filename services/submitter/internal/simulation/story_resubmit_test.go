package simulation

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

func TestAHealthyCheckWritesNothingAndReadsNoReceipt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, everySecond)
		s.stuck("a")
		writes := s.store.writes

		s.checks("a", 100)
		require.Equal(t, writes, s.store.writes)
		require.Zero(t, s.chain.receiptReads)

		s.chain.crowded = false
		s.confirms("a")
		require.Equal(t, "ACCEPTED SIGNED BROADCAST FINISHED", s.events("a"))
	})
}

func TestResubmissionGoesByItsOwnClock(t *testing.T) {
	atEachCadence(t, func(t *testing.T, c cadence) {
		s := newStory(t, c)
		s.stuck("a")
		sentAt := s.tx("a").SentAt.AsTime()

		for n := 2; n <= 4; n++ {
			last := s.tx("a").LastBroadcastAt.AsTime()
			s.until(func() bool { return len(s.attempts("a")) == n && s.tx("a").LatestAttempt().Accepted })
			s.between(s.tx("a").LastBroadcastAt.AsTime().Sub(last), window, window+c.longest+moment)
		}
		require.Equal(t, sentAt, s.tx("a").SentAt.AsTime())
	})
}

func TestEachSpeedHasItsWindow(t *testing.T) {
	for speed, want := range map[batonv1.Speed]time.Duration{
		batonv1.Speed_SPEED_FASTEST: 2 * time.Minute, batonv1.Speed_SPEED_FAST: window, batonv1.Speed_SPEED_UNSPECIFIED: window,
		batonv1.Speed_SPEED_AVERAGE: 5 * time.Minute, batonv1.Speed_SPEED_SAFE_LOW: 10 * time.Minute,
	} {
		t.Run(speed.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, payload := newStory(t, everySecond), call("a")
				s.chain.crowded, payload.Speed = true, speed
				s.sendWith("a", payload, 0)
				s.between(s.until(func() bool { return len(s.attempts("a")) == 2 }), want-moment, want+2*time.Second)
			})
		})
	}
}

func TestAlreadyKnownResetsTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, everySecond)
		s.rules.FirstComeFirstServed = true // so that the same bytes go out again
		s.stuck("a")
		first := s.tx("a")

		s.pass(window + 2*time.Second)
		require.Equal(t, 2, s.chain.sends)
		s.between(s.tx("a").LastBroadcastAt.AsTime().Sub(first.LastBroadcastAt.AsTime()), window, window+2*time.Second)
		require.Equal(t, first.SentAt.AsTime(), s.tx("a").SentAt.AsTime())
		require.Equal(t, first.Sequence, s.tx("a").Sequence, "it is no news to a watcher")

		s.pass(window - 5*time.Second)
		require.Equal(t, 2, s.chain.sends, "a whole window must pass again")
	})
}

func TestAStalledChainGetsOneBump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, everySecond)
		s.chain.halted = true
		s.send("a")

		s.pass(time.Hour)
		require.Len(t, s.attempts("a"), 2)

		s.chain.halted = false
		s.confirms("a")
	})
}

func TestOnlyTheNonceThatBlocksIsBumped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, everySecond)
		s.stuck("a")
		s.send("b")

		s.pass(3*window + time.Minute)
		require.Len(t, s.attempts("a"), 4)
		require.Len(t, s.attempts("b"), 1)
	})
}

func TestAStuckBacklogCostsOnlyItsFront(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, unset)
		for range 3 * lifecycle.Front {
			s.stuck(s.newID("tx"))
		}
		sends := s.chain.sends

		s.pass(window + 2*backoffCap)
		require.Equal(t, lifecycle.Front, s.chain.sends-sends)
	})
}

func TestAnEvictedTransactionIsSentAgainUnchanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, everySecond)
		s.stuck("a")
		s.send("b")
		s.send("c")
		delete(s.chain.pool, 1)
		s.chain.crowded = false

		s.confirms("c")
		s.confirms("b")
		require.Len(t, s.attempts("b"), 1)
		require.Len(t, s.store.ids, 3, "a nonce with an owner gets no filler")
	})
}

func TestABacklogThatThePoolDropsIsSentAgainAtOnce(t *testing.T) {
	atEachCadence(t, func(t *testing.T, c cadence) {
		s := newStory(t, c)
		for i := range 5 * lifecycle.Front {
			if s.chain.falseRefusal = nil; i%10 == 9 {
				s.chain.falseRefusal = &nonceUsed
			}
			s.stuck(s.newID("tx"))
		}
		s.chain.falseRefusal = nil
		clear(s.chain.pool)
		s.chain.crowded = false
		s.pass(window + c.longest + 2*s.chain.blockTime)
		require.EqualValues(t, 5*lifecycle.Front, s.chain.nonce())
		for _, id := range s.store.ids {
			require.Len(t, s.attempts(id), 1)
		}
	})
}

func TestAPoolThatEvictsTwiceIsOfferedMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, everySecond)
		s.stuck("a")
		for _, want := range []int{1, 2} {
			clear(s.chain.pool)
			s.until(func() bool { return s.chain.pool[0] != nil })
			require.Len(t, s.attempts("a"), want)
		}
	})
}

func TestFiftyAttemptsAndThenANoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, unset)
		s.rules.ResubmitAfter = 10 * time.Second
		s.stuck("a")

		s.until(func() bool { return s.tx("a").LatestAttempt().Noop() })
		require.Len(t, s.attempts("a"), 51)

		s.chain.crowded = false
		s.ends("a", record.Failed, batonv1.Reason_REASON_TOO_MANY_ATTEMPTS)
	})
}

func TestAnOperatorNeedNotWaitForTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, every100s)
		s.stuck("a")

		require.NoError(t, s.bump("a"))
		require.NoError(t, s.bump("a"))
		s.pass(moment)
		require.Len(t, s.attempts("a"), 2, "asking twice is one bump")
		require.Equal(t, s.attempt("a", 2), s.chain.pool[0])
	})
}
