package audit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/chain"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

const (
	// refutedMemory is how long a count that proved false is passed over.
	refutedMemory = 10 * time.Minute
	// A key that has never signed is searched back to lookback before the store's
	// first write, or before the last maxStoreAge, or before its oldest waiting request.
	lookback    = time.Hour
	maxStoreAge = 24 * time.Hour
)

// moveCounter takes the key's counter past the nonces that a reading shows used, and drops the
// counts that are false. It fails while that is undecided. The caller holds the key's checking lock.
func (a *Auditor) moveCounter(ctx context.Context, key *relayer.Key, seen *reading) error {
	k := a.keys[key.Key]
	if seen.restarted && slices.ContainsFunc(seen.counts, k.refutes) && a.trace(ctx, key, k.refuted.To-1).Spender != nil {
		k.refutedAt = time.Time{} // the blocks that denied it were wrong, or are gone
	}
	for {
		if seen.counts = slices.DeleteFunc(seen.counts, k.refutes); seen.restarted && len(seen.counts) == 0 {
			return onlyRefuted
		}
		counter, err := a.store.Counter(ctx, key.Key)
		if err != nil {
			return err
		}
		next := key.Line().Free(counter.Next)
		a.noteRollback(key, next > 0 && seen.poolsBeyond(next))
		excess, beyond := seen.counts.Beyond(next, seen.restarted)
		switch excess.RolledBack = a.rolledBack.Load(); {
		case beyond:
			err = a.judge(ctx, key, excess, seen)
		case len(seen.pool[next]) > 0: // behind a gap, where no count shows them
			err = a.advance(ctx, key, seen.queuedFrom(next), false, seen)
		default:
			k.excessSince = time.Time{}
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (k *keyState) refutes(count lifecycle.Count) bool {
	claimed := count.Mined
	if k.refuted.Pooled {
		claimed = count.Pooled
	}
	return claimed == k.refuted.To && time.Since(k.refutedAt) <= refutedMemory
}

// trace looks for the transaction that used a nonce. A failure shows nothing either way.
func (a *Auditor) trace(ctx context.Context, key *relayer.Key, nonce uint64) (trace lifecycle.Trace) {
	if view, err := a.relayer.Chain.View(ctx, chain.Fresh); err == nil {
		trace, _ = view.Trace(ctx, key.Address, nonce)
	}
	return trace
}

// judge believes or refutes an excess, or returns undecided.
func (a *Auditor) judge(ctx context.Context, key *relayer.Key, excess lifecycle.Excess, seen *reading) error {
	k := a.keys[key.Key]
	// A key in use elsewhere shows more at each read. What has lasted is the least that it showed.
	if k.excessSince.IsZero() || excess.To < k.excess.To || excess.From >= k.excess.To || excess.Pooled != k.excess.Pooled {
		k.excess, k.excessSince = excess, time.Now()
	}
	var trace lifecycle.Trace
	if !excess.Pooled {
		trace = a.trace(ctx, key, excess.To-1)
	}
	if trace.Spender == nil && !excess.Disputed {
		excess.To = k.excess.To
	}

	switch lifecycle.Judge(excess, trace, time.Since(k.excessSince)) {
	case lifecycle.Believe:
		k.excessSince = time.Time{}
		return a.advance(ctx, key, excess, trace.Spender != nil, seen)
	case lifecycle.Disbelieve:
		a.log.Error("an endpoint gives a nonce that the others and the blocks deny", "address", key.Address.Hex(), "nonce", excess.To, "counter", excess.From)
		k.refuted, k.refutedAt, k.excessSince = excess, time.Now(), time.Time{}
		return nil
	default:
		return fmt.Errorf("%w: it says %d, and the counter is at %d", undecided, excess.To, excess.From)
	}
}

func (a *Auditor) advance(ctx context.Context, key *relayer.Key, excess lifecycle.Excess, proven bool, seen *reading) error {
	floor, err := a.floor(ctx, excess)
	if err != nil {
		return err
	}
	a.noteRollback(key, excess.From > 0)
	a.log.Warn("the key has used nonces that no record explains; looking for their transactions",
		"address", key.Address.Hex(), "from", excess.From, "to", excess.To-1)
	return a.store.EditAudit(ctx, key.Key, func(edit *store.AuditEdit) {
		from := key.Line().Free(edit.Next)
		if from >= excess.To {
			return
		}
		noticed := time.Now()
		if excess.Restarted {
			noticed = latest(a.started, edit.Audit.UncheckedAt.AsTime())
		}
		listed := seen.queuedFrom(from).To >= excess.To
		lifecycle.NoteUnexplained(edit.Audit, &record.NonceSpan{From: from, To: excess.To, NoticedAt: timestamppb.New(noticed), Floor: floor, Listed: listed})
		if proven {
			edit.Audit.UnprovenFrom = nil
		} else if edit.Audit.UnprovenFrom == nil {
			edit.Audit.UnprovenFrom = &from
		}
		edit.Next = excess.To
	})
}

// floor bounds the search of a key that has never signed here, whose past may be long.
func (a *Auditor) floor(ctx context.Context, excess lifecycle.Excess) (*timestamppb.Timestamp, error) {
	if excess.From > 0 {
		return nil, nil
	}
	began, err := a.store.Began(ctx)
	floor := latest(began, time.Now().Add(-maxStoreAge))
	for _, key := range a.relayer.Keys {
		if waiting := key.Line().Unsigned(); len(waiting) > 0 && waiting[0].CreatedAt.AsTime().Before(floor) {
			floor = waiting[0].CreatedAt.AsTime()
		}
	}
	return timestamppb.New(floor.Add(-lookback)), err
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
