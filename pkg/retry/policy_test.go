package retry_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/pkg/retry"
)

var (
	evm     = retry.Backoff{Start: 8 * time.Second, Cap: 12 * time.Second}
	waiting = retry.NotYetFinal{WaitingFor: "a block"}
	errDown = errors.New("the node is down")
)

func nak(seconds float64) retry.Answer {
	return retry.Answer{Action: retry.Nak, Delay: time.Duration(math.Round(seconds*1000)) * time.Millisecond}
}

func term(reason string) retry.Answer { return retry.Answer{Action: retry.Term, Reason: reason} }

func TestAnswer(t *testing.T) {
	unset := retry.Policy{Backoff: evm}
	paced := retry.Policy{Backoff: evm, Interval: 2 * time.Second}
	limited := retry.Policy{Backoff: evm, Interval: 2 * time.Second, MaxRetries: 3}
	wrap := func(err error) error { return fmt.Errorf("check: %w", err) }

	for _, tc := range []struct {
		name    string
		policy  retry.Policy
		result  error
		attempt int
		jitter  float64
		want    retry.Answer
	}{
		{"final", paced, nil, 0, 0, retry.Answer{Action: retry.Ack}},
		{"final on the last try", limited, nil, 3, 0, retry.Answer{Action: retry.Ack}},

		{"waiting", paced, waiting, 0, 0, nak(2)},
		{"waiting does not grow", paced, waiting, 1e6, 0, nak(2)},
		{"waiting with most jitter", paced, waiting, 0, 1, nak(2.2)},
		{"waiting, wrapped", paced, wrap(wrap(waiting)), 5, 0, nak(2)},
		{"waiting, by the sentinel", paced, wrap(retry.ErrNotYetFinal), 5, 0, nak(2)},
		{"an interval above the cap", retry.Policy{Backoff: evm, Interval: 100 * time.Second}, waiting, 0, 1, nak(110)},
		{"only the text of waiting", paced, errors.New(waiting.Error()), 0, 0, nak(8)},
		{"only the text of the sentinel", paced, errors.New(retry.ErrNotYetFinal.Error()), 0, 0, nak(8)},

		{"unset, first", unset, waiting, 0, 0, nak(8)},
		{"unset, second", unset, waiting, 1, 0, nak(12)},
		{"unset, third", unset, waiting, 2, 0, nak(12)},
		{"unset, errors share the sequence", unset, retry.Failure{Err: errDown}, 1, 0, nak(12)},

		{"an error ignores the interval", paced, errDown, 0, 0, nak(8)},
		{"a run of errors starts at the bottom", paced, wrap(retry.Failure{Err: errDown}), 40, 0, nak(8)},
		{"a run of errors grows", paced, retry.Failure{Err: errDown, Preceding: 1}, 41, 0, nak(12)},
		{"an error outside a run goes by the attempt", paced, errDown, 40, 0, nak(12)},

		{"abort", paced, retry.Abort{Err: errDown}, 0, 0, term("the node is down")},
		{"abort, wrapped", paced, wrap(retry.Abort{Err: errDown}), 0, 0, term("check: the node is down")},
		{"abort with no cause", paced, retry.Abort{}, 0, 0, term("aborted")},
		{"a retry is left", limited, waiting, 2, 0, nak(2)},
		{"out of retries, waiting", limited, waiting, 3, 0, term("out of retries after 4 checks")},
		{"out of retries, failing", limited, errDown, 3, 0, term("out of retries after 4 checks")},
		{"no limit by default", unset, errDown, math.MaxInt, 1, nak(12)},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, tc.policy.Answer(tc.result, tc.attempt, tc.jitter))
		})
	}
}

func TestBackoffDoubles(t *testing.T) {
	b := retry.Backoff{Start: time.Second, Cap: 10 * time.Second}
	for attempt, want := range []time.Duration{1, 2, 4, 8, 10, 10} {
		assert.Equal(t, want*time.Second, b.Delay(attempt, 0))
	}
}

func TestBackoffGrowsWithinItsRange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		start := 1 + time.Duration(random.Int64N(math.MaxInt64-1)>>random.IntN(63))
		b := retry.Backoff{Start: start, Cap: start + time.Duration(random.Int64N(int64(math.MaxInt64-start))>>random.IntN(63))}
		attempt, jitter := random.IntN(80)-2, random.Float64()

		delay := b.Delay(attempt, jitter)
		require.True(t, b.Start <= delay && delay <= b.Cap, "%+v at attempt %d gave %s", b, attempt, delay)
		require.LessOrEqual(t, delay, b.Delay(attempt+1, jitter))
	}
}

func TestJitterAddsAtMostATenth(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	jitters := []float64{-1, 0, 1, 7, math.Inf(1), math.Inf(-1), math.NaN()}
	for range 100 {
		jitters = append(jitters, random.Float64())
	}
	for interval := time.Second; interval <= 100*time.Second; interval += time.Second {
		for _, jitter := range jitters {
			delay := retry.Policy{Backoff: evm, Interval: interval}.Answer(waiting, random.Int(), jitter).Delay
			require.True(t, interval <= delay && delay <= interval+interval/10, "%s with jitter %v gave %s", interval, jitter, delay)
		}
	}
}

func TestResultsSurviveWrapping(t *testing.T) {
	found, ok := errors.AsType[retry.NotYetFinal](errors.Join(errDown, fmt.Errorf("check: %w", waiting)))
	require.True(t, ok)
	assert.Equal(t, "a block", found.WaitingFor)
	assert.ErrorIs(t, retry.Abort{Err: errDown}, errDown)
	assert.ErrorIs(t, retry.Failure{Err: errDown}, errDown)
	assert.EqualError(t, retry.Failure{}, "failed")
}
