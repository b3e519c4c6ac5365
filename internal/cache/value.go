// Package cache lets many callers share one recent read of something remote.
package cache

import (
	"context"
	"sync"
	"time"
)

const (
	// minFailureAge is the least time for which a failed read is shared, so that
	// something broken is not hammered.
	minFailureAge = 250 * time.Millisecond
	// maxReadTime ends a read that hangs, which every later caller would otherwise join.
	maxReadTime = 2 * time.Minute
)

// Value holds the result of the latest read. Its zero value is ready to use.
type Value[T any] struct {
	mu   sync.Mutex
	last *reading[T]
}

// Read fetches a value. It outlives a caller that gives up.
type Read[T any] func(context.Context) (T, error)

type reading[T any] struct {
	done         chan struct{}
	began, ended time.Time
	value        T
	err          error
}

// Get returns the result of a read that is under way or that ended at most
// maxAge ago, and otherwise reads.
func (v *Value[T]) Get(ctx context.Context, maxAge time.Duration, read Read[T]) (T, error) {
	return v.join(ctx, read, func(r *reading[T]) bool {
		if r.err != nil {
			// Callers pile up behind a slow failure, and need longer to pass.
			maxAge = max(minFailureAge, r.ended.Sub(r.began)/4)
		}
		return time.Since(r.ended) <= maxAge
	}).wait(ctx)
}

// Refresh returns the result of a read that began after the call.
func (v *Value[T]) Refresh(ctx context.Context, read Read[T]) (T, error) {
	called := time.Now()
	recent := func(r *reading[T]) bool { return !r.began.Before(called) }
	for {
		r := v.join(ctx, read, recent)
		if value, err := r.wait(ctx); recent(r) || ctx.Err() != nil {
			return value, err
		}
	}
}

// Set stores a value that was learned some other way.
func (v *Value[T]) Set(value T) {
	now := time.Now()
	r := &reading[T]{done: make(chan struct{}), began: now, ended: now, value: value}
	close(r.done)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.last = r
}

// join returns the read under way, or the finished one if it is usable, or a new one.
func (v *Value[T]) join(ctx context.Context, read Read[T], usable func(*reading[T]) bool) *reading[T] {
	v.mu.Lock()
	defer v.mu.Unlock()
	if r := v.last; r != nil && (!r.finished() || usable(r)) {
		return r
	}
	r := &reading[T]{done: make(chan struct{}), began: time.Now()}
	v.last = r
	go func() {
		defer close(r.done)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxReadTime)
		defer cancel()
		r.value, r.err = read(ctx)
		r.ended = time.Now()
	}()
	return r
}

func (r *reading[T]) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *reading[T]) wait(ctx context.Context) (value T, err error) {
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// Map holds a Value for each key. It never forgets one, so it suits keys that
// are few, or an owner that is short-lived.
type Map[K comparable, T any] struct {
	values sync.Map
}

// At returns the key's Value.
func (m *Map[K, T]) At(key K) *Value[T] {
	value, ok := m.values.Load(key)
	if !ok {
		value, _ = m.values.LoadOrStore(key, new(Value[T]))
	}
	return value.(*Value[T])
}
