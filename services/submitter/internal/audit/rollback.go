package audit

import (
	"context"
	"fmt"
	"time"

	"github.com/batonrelay/baton/internal/planner"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

// After a rollback, a key signs nothing until the endpoints can show all that the store has forgotten.

// unchecked reports whether this process has yet to clear a key. A rollback that one key shows holds for them all.
func (a *Auditor) unchecked(key *relayer.Key) bool {
	return !key.Checked.Load() || a.rolledBack.Load() && !a.keys[key.Key].caughtUp.Load()
}

// noteRollback takes a sign of a rollback only from a key's first Check. Any later one is of a stranger who uses the key.
func (a *Auditor) noteRollback(key *relayer.Key, sign bool) {
	if sign && !key.Checked.Load() {
		a.rolledBack.Store(true)
	}
}

// awaitCatchUp fails while an endpoint that lags could hide what a rolled-back store has forgotten.
func (a *Auditor) awaitCatchUp(key *relayer.Key, seen *reading) error {
	k := a.keys[key.Key]
	if !a.rolledBack.Load() || k.caughtUp.Load() {
		return nil
	}
	if what := k.catchUp.Waits(seen.counts, seen.silent, a.relayer.Rules, time.Now()); what != "" {
		return fmt.Errorf("%w: waiting for %s", catchingUp, what)
	}
	k.caughtUp.Store(true)
	return nil
}

// awaitHiddenSends fails until the private endpoints have mined or dropped what they held at a restore.
func (a *Auditor) awaitHiddenSends(ctx context.Context) error {
	why, err := a.store.HiddenSends(ctx, a.relayer.Rules)
	if why != "" {
		return planner.Auditing(why)
	}
	return err
}
