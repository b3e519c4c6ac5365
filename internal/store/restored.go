package store

import (
	"context"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/lifecycle"
)

// restoreMemory is how long after a restore each start is taken for the first.
const restoreMemory = 24 * time.Hour

// MarkRestored notes that the store has just been restored. No service may be running.
func (s *Store) MarkRestored(ctx context.Context) error {
	horizon, revision, err := s.horizon(ctx)
	if err != nil {
		return err
	}
	horizon.RestoredAt = timestamppb.Now()
	_, err = s.saveHorizon(ctx, horizon, revision)
	return err
}

// restoredAt is read once, since no service runs during a restore.
func (s *Store) restoredAt(ctx context.Context) (time.Time, error) {
	return s.restored.Get(ctx, math.MaxInt64, func(ctx context.Context) (time.Time, error) {
		horizon, _, err := s.horizon(ctx)
		return horizon.GetRestoredAt().AsTime(), err
	})
}

// LatelyRestored reports whether the store was restored from a backup in the last day.
func (s *Store) LatelyRestored(ctx context.Context) (bool, error) {
	at, err := s.restoredAt(ctx)
	return time.Since(at) < restoreMemory, err
}

// HiddenSends says why the chain may not yet show all that this store has forgotten sending, or returns "".
func (s *Store) HiddenSends(ctx context.Context, rules lifecycle.Rules) (string, error) {
	if !rules.SendsPrivately {
		return "", nil
	}
	at, err := s.restoredAt(ctx)
	return lifecycle.HiddenSends(at, rules, time.Now()), err
}
