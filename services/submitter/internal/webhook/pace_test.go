package webhook

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBackoffDoublesUpToAMinute(t *testing.T) {
	for failures, want := range map[uint32]time.Duration{1: 1, 2: 2, 6: 32, 7: 60, 64: 60, math.MaxUint32: 60} {
		assert.Equal(t, want*time.Second, backoff(failures, 0))
		assert.Equal(t, want*900*time.Millisecond, backoff(failures, 1))
	}
}

func TestARunOfFailuresSlowsPostsUntilOneSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pace throttle
		failing := func(posts int) time.Duration {
			began := time.Now()
			for range posts {
				require.NoError(t, pace.wait(t.Context()))
				pace.failed()
			}
			return time.Since(began)
		}
		assert.Zero(t, failing(downAfter))
		assert.Equal(t, 100*probeInterval, failing(100))

		time.AfterFunc(time.Millisecond, pace.succeeded)
		assert.Equal(t, time.Millisecond, failing(downAfter))
	})
}
