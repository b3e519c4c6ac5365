package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/planner"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

// poolPatience is how long a pool must fail, on a chain that otherwise answers, to count as never shown.
const poolPatience = 20 * time.Second

const readingPool planner.Auditing = "reading the mempool, in case it holds a request that the store has forgotten signing"

// awaitPool is told how a read of the pool went, and does not take a failure for an empty pool.
// The caller holds the key's checking lock.
func (a *Auditor) awaitPool(ctx context.Context, key *relayer.Key, began time.Time, err error) error {
	k := a.keys[key.Key]
	if err == nil {
		k.poolFailingSince = time.Time{}
		return nil
	}
	if k.poolFailingSince.IsZero() || began.Sub(k.poolFailedAt) > poolPatience/2 {
		k.poolFailingSince = began
	}
	// This read must itself be late, so that one which hung does not use up the patience.
	if k.poolFailedAt = time.Now(); began.Sub(k.poolFailingSince) < poolPatience || ctx.Err() != nil {
		return fmt.Errorf("%w: %w", readingPool, err)
	}
	a.log.Warn("going on without the mempool, which cannot be read", "address", key.Address.Hex(), "error", err)
	return nil
}

// notePooled stores the key's transactions in a pool that no record explains. One that
// waits behind a gap can be mined at any later time, whatever Baton signs meanwhile.
func (a *Auditor) notePooled(ctx context.Context, key *relayer.Key, known lifecycle.Evidence, pool map[uint64][]lifecycle.Spender) error {
	var found []*record.Unexplained
	for nonce, spenders := range pool {
		for _, spender := range spenders {
			note := lifecycle.NewUnexplained(key.Key, nonce, &spender, a.started)
			same := func(other *record.Unexplained) bool { return bytes.Equal(other.Hash, note.Hash) }
			if note == nil || slices.ContainsFunc(known.Unexplained[string(note.Call)], same) {
				continue
			}
			if owner, ok := key.Line().At(nonce); ok && lifecycle.Explains(owner.Record, &spender) {
				continue
			}
			if _, err := a.store.ByHash(ctx, note.Hash); errors.Is(err, store.ErrNotFound) {
				found = append(found, note)
			} else if err != nil && !store.Unreadable(err) {
				return err
			}
		}
	}
	for group := range slices.Chunk(found, store.MaxUnexplained) {
		if err := a.store.EditAudit(ctx, key.Key, func(edit *store.AuditEdit) { edit.Found = group }); err != nil {
			return err
		}
	}
	return nil
}

// queuedFrom returns the unbroken run of pooled nonces that starts at next.
func (r *reading) queuedFrom(next uint64) lifecycle.Excess {
	excess := lifecycle.Excess{From: next, To: next, Pooled: true, Restarted: true}
	for len(r.pool[excess.To]) > 0 {
		excess.To++
	}
	return excess
}

// poolsBeyond reports whether the pool holds a nonce that the counter has not reached.
func (r *reading) poolsBeyond(next uint64) bool {
	for nonce := range r.pool {
		if nonce >= next {
			return true
		}
	}
	return false
}
