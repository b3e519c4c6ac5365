package cache_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/cache"
)

// counting returns a read that takes a while and yields its own ordinal.
func counting(takes time.Duration, err error) cache.Read[int64] {
	var reads atomic.Int64
	return func(ctx context.Context) (int64, error) {
		ordinal := reads.Add(1)
		time.Sleep(takes)
		return ordinal, errors.Join(err, ctx.Err())
	}
}

func value(n int64, _ error) int64 { return n }

func TestCallersShareAReadUntilItIsTooOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var v cache.Value[int64]
		read := counting(time.Minute, nil)
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() { assert.EqualValues(t, 1, value(v.Get(t.Context(), time.Second, read))) })
		}
		callers.Wait()

		time.Sleep(time.Second)
		assert.EqualValues(t, 1, value(v.Get(t.Context(), time.Second, read)))
		time.Sleep(time.Nanosecond)
		assert.EqualValues(t, 2, value(v.Get(t.Context(), time.Second, read)))
	})
}

func TestAFailureIsSharedBriefly(t *testing.T) {
	for takes, shared := range map[time.Duration]time.Duration{0: 250 * time.Millisecond, 8 * time.Second: 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var v cache.Value[int64]
			down := errors.New("down")
			read := counting(takes, down)
			_, err := v.Get(t.Context(), time.Hour, read)
			require.ErrorIs(t, err, down)

			time.Sleep(shared)
			assert.EqualValues(t, 1, value(v.Get(t.Context(), 0, read)), "however fresh a value is wanted")
			time.Sleep(time.Nanosecond)
			assert.EqualValues(t, 2, value(v.Get(t.Context(), time.Hour, read)), "however old a value would do")
		})
	}
}

func TestAReadOutlivesTheCallerThatBeganIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var v cache.Value[int64]
		read := counting(time.Minute, nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := v.Get(ctx, 0, read)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = v.Refresh(ctx, read)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		got, err := v.Get(t.Context(), 0, read)
		require.NoError(t, err)
		assert.EqualValues(t, 1, got)
	})
}

func TestAReadThatHangsDoesNotHoldLaterCallersForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var v cache.Value[int64]
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := v.Get(ctx, 0, func(ctx context.Context) (int64, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)

		time.Sleep(3 * time.Minute)
		assert.EqualValues(t, 1, value(v.Get(t.Context(), 0, counting(0, nil))))
	})
}

func TestRefreshesShareTheReadAfterTheOneUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var v cache.Value[int64]
		read := counting(time.Minute, nil)
		var callers sync.WaitGroup
		callers.Go(func() { assert.EqualValues(t, 1, value(v.Get(t.Context(), 0, read))) })
		for range 10 {
			time.Sleep(time.Second)
			callers.Go(func() { assert.EqualValues(t, 2, value(v.Refresh(t.Context(), read))) })
		}
		callers.Wait()
	})
}

func TestSetWinsOverAnOlderRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m cache.Map[string, int64]
		read := counting(time.Minute, nil)
		var caller sync.WaitGroup
		caller.Go(func() { assert.EqualValues(t, 1, value(m.At("a").Get(t.Context(), 0, read))) })
		synctest.Wait()
		m.At("a").Set(42)
		caller.Wait()

		assert.EqualValues(t, 42, value(m.At("a").Get(t.Context(), time.Hour, read)))
		assert.EqualValues(t, 2, value(m.At("b").Get(t.Context(), time.Hour, read)))
	})
}
