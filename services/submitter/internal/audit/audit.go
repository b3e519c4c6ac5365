// Package audit compares a relayer's keys with their chain. It moves a counter past
// nonces that no record explains, and finds the transactions that used them: after
// a restore, those are requests that the store has forgotten signing.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/cache"
	"github.com/batonrelay/baton/internal/chain"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/planner"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

const (
	// siblingAge is how old the evidence of a pool's other keys may be.
	siblingAge = time.Second
	// refutedMemory is how long a count that proved false is passed over.
	refutedMemory = 10 * time.Minute
	// A key that has never signed is searched back to lookback before the store's
	// first write, or before the last maxStoreAge, or before its oldest waiting request.
	lookback    = time.Hour
	maxStoreAge = 24 * time.Hour
)

// What requests wait for.
const (
	undecided planner.Auditing = "checking a node's word that the key has used nonces which no record explains"
	searching planner.Auditing = "finding the key's transactions that no record explains, in case a request was one of them"
)

// Auditor audits one relayer. Any replica may audit any key, since every write is conditional.
type Auditor struct {
	relayer *relayer.Relayer
	store   *store.Store
	log     *slog.Logger
	// started is when this process began. A restored request is older.
	started time.Time
	keys    map[record.Key]*keyState
}

type keyState struct {
	evidence cache.Value[lifecycle.Evidence]
	search   search

	// checking is held throughout a Check, and guards the rest.
	checking *semaphore.Weighted
	// excess is what every read since excessSince has shown.
	excess      lifecycle.Excess
	excessSince time.Time
	refuted     lifecycle.Excess
	refutedAt   time.Time
	// Every read of the pool has failed from poolFailingSince to poolFailedAt, while the nonce could be read.
	poolFailingSince, poolFailedAt time.Time
}

// New returns the auditor of a relayer whose keys are open.
func New(r *relayer.Relayer, records *store.Store, started time.Time, log *slog.Logger) *Auditor {
	a := &Auditor{relayer: r, store: records, started: started, log: log.With("relayer", r.ID), keys: make(map[record.Key]*keyState)}
	for _, key := range r.Keys {
		a.keys[key.Key] = &keyState{checking: semaphore.NewWeighted(1), search: search{wanted: make(chan struct{}, 1)}}
	}
	return a
}

// MarkUnchecked notes, for each key with requests waiting, that the store may just have
// been restored. Until the key is checked, no timer and no cancel ends those requests.
func MarkUnchecked(ctx context.Context, records *store.Store, started time.Time) error {
	marked := make(map[record.Key]bool)
	for _, entry := range records.Live().All() {
		if entry.Status == record.Pending && entry.GetEvm() != nil && !marked[entry.Key()] {
			marked[entry.Key()] = true
			if err := records.EditAudit(ctx, entry.Key(), func(edit *store.AuditEdit) { edit.Audit.UncheckedAt = timestamppb.New(started) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// MarkForRepeat comes before a relayer's first request in this process, which may repeat one that
// a restored store has forgotten. It marks each key that has signed, or may have in private, and is not checked yet.
func MarkForRepeat(ctx context.Context, records *store.Store, r *relayer.Relayer) error {
	_, err := r.Marked.Get(ctx, math.MaxInt64, func(ctx context.Context) (bool, error) {
		hidden, err := records.HiddenSends(ctx, r.Rules)
		for _, key := range r.Keys {
			err = cmp.Or(err, records.EditAudit(ctx, key.Key, func(edit *store.AuditEdit) {
				edit.Audit.Siblings = nil
				for _, other := range key.Pool()[1:] {
					edit.Audit.Siblings = append(edit.Audit.Siblings, other.Address.Bytes())
				}
				if (edit.Next > 0 || hidden != "") && !key.Checked.Load() {
					edit.Audit.UncheckedAt = cmp.Or(edit.Audit.UncheckedAt, timestamppb.Now())
				}
			}))
		}
		return true, err
	})
	return err
}

// Screening returns what is known of all the relayer's keys, since a repeated request may be
// given another key of a pool. The given key's comes first, and is never stale.
// Each key is checked first, if it has not been since a restart.
func (a *Auditor) Screening(ctx context.Context, own *relayer.Key) ([]lifecycle.Evidence, error) {
	first, err := a.checkedEvidence(ctx, own)
	all := []lifecycle.Evidence{first}
	for _, key := range a.relayer.Keys {
		if key != own && err == nil {
			var of lifecycle.Evidence
			of, err = a.keys[key.Key].evidence.Get(ctx, siblingAge, func(ctx context.Context) (lifecycle.Evidence, error) { return a.checkedEvidence(ctx, key) })
			all = append(all, of)
		}
	}
	if err == nil && a.startSearches(all) {
		err = searching
	}
	return all, err
}

func (a *Auditor) checkedEvidence(ctx context.Context, key *relayer.Key) (lifecycle.Evidence, error) {
	of, err := a.store.Evidence(ctx, key.Key)
	if err != nil || of.Audit.UncheckedAt == nil && key.Checked.Load() {
		return of, err
	}
	if _, err := a.Check(ctx, key); err != nil {
		return of, err
	}
	return a.store.Evidence(ctx, key.Key)
}

// Check reads a key's nonce from every endpoint, and moves its counter as far as the
// evidence lasts. It returns the counts that were not refuted, which may be none.
func (a *Auditor) Check(ctx context.Context, key *relayer.Key) (lifecycle.Counts, error) {
	if err := a.awaitHiddenSends(ctx); err != nil {
		return nil, err
	}
	k := a.keys[key.Key]
	if err := k.checking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer k.checking.Release(1)
	began := time.Now()
	counts, err := a.relayer.Chain.Counts(ctx, key.Address)
	if err != nil {
		k.excessSince, k.poolFailingSince = time.Time{}, time.Time{}
		return nil, planner.Unreachable(err)
	}
	var pool map[uint64][]lifecycle.Spender
	for {
		counts = k.withoutRefuted(counts)
		of, err := a.store.Evidence(ctx, key.Key)
		if err != nil {
			return nil, err
		}
		counter, err := a.store.Counter(ctx, key.Key)
		if err != nil {
			return nil, err
		}
		// What the store has forgotten may still be in a pool.
		restarted := !key.Checked.Load() || of.Audit.UncheckedAt != nil
		next := key.Line().Free(counter.Next)
		if restarted && pool == nil {
			if pool, err = a.readPool(ctx, key); err != nil {
				return nil, err
			}
			if err := a.notePooled(ctx, key, of, pool); err != nil {
				return nil, err
			}
			// What was mined between the two reads is in neither.
			if counts, err = a.relayer.Chain.Counts(ctx, key.Address); err != nil {
				return nil, planner.Unreachable(err)
			}
			continue
		}
		excess, ok := counts.Beyond(next, restarted)
		if !ok && len(pool[next]) > 0 { // behind a gap, where no count shows them
			if err := a.advance(ctx, key, queuedFrom(next, pool), false); err != nil {
				return counts, err
			}
			continue
		}
		if !ok {
			key.Checked.Store(true)
			k.excessSince = time.Time{}
			return counts, a.markChecked(ctx, key, of.Audit, began)
		}
		if err := a.judge(ctx, key, excess); err != nil {
			return counts, err
		}
	}
}

// awaitHiddenSends fails until the private endpoints have mined or dropped what they held at a restore.
func (a *Auditor) awaitHiddenSends(ctx context.Context) error {
	why, err := a.store.HiddenSends(ctx, a.relayer.Rules)
	if why != "" {
		return planner.Auditing(why)
	}
	return err
}

func (k *keyState) withoutRefuted(counts lifecycle.Counts) lifecycle.Counts {
	if time.Since(k.refutedAt) > refutedMemory {
		return counts
	}
	return slices.DeleteFunc(counts, func(count lifecycle.Count) bool {
		return count.Mined == k.refuted.To && !k.refuted.Pooled || count.Pooled == k.refuted.To && k.refuted.Pooled
	})
}

func (a *Auditor) markChecked(ctx context.Context, key *relayer.Key, audit *record.Audit, readAt time.Time) error {
	if audit.UncheckedAt == nil {
		return nil
	}
	return a.store.EditAudit(ctx, key.Key, func(edit *store.AuditEdit) {
		if edit.Audit.UncheckedAt.AsTime().Equal(audit.UncheckedAt.AsTime()) || edit.Audit.UncheckedAt.AsTime().Before(readAt) {
			edit.Audit.UncheckedAt = nil
		}
	})
}

// judge believes or refutes an excess, or returns undecided.
func (a *Auditor) judge(ctx context.Context, key *relayer.Key, excess lifecycle.Excess) error {
	k := a.keys[key.Key]
	// A key in use elsewhere shows more at each read. What has lasted is the least that it showed.
	if k.excessSince.IsZero() || excess.To < k.excess.To || excess.From >= k.excess.To || excess.Pooled != k.excess.Pooled {
		k.excess, k.excessSince = excess, time.Now()
	}
	var trace lifecycle.Trace
	if view, err := a.relayer.Chain.View(ctx, chain.Fresh); err == nil && !excess.Pooled {
		trace, _ = view.Trace(ctx, key.Address, excess.To-1) // failing that, time decides
	}
	if trace.Spender == nil && !excess.Disputed {
		excess.To = k.excess.To
	}

	switch lifecycle.Judge(excess, trace, time.Since(k.excessSince)) {
	case lifecycle.Believe:
		k.excessSince = time.Time{}
		return a.advance(ctx, key, excess, trace.Spender != nil)
	case lifecycle.Disbelieve:
		a.log.Error("an endpoint gives a nonce that the others and the blocks deny", "address", key.Address.Hex(), "nonce", excess.To, "counter", excess.From)
		k.refuted, k.refutedAt, k.excessSince = excess, time.Now(), time.Time{}
		return nil
	default:
		return fmt.Errorf("%w: it says %d, and the counter is at %d", undecided, excess.To, excess.From)
	}
}

func (a *Auditor) advance(ctx context.Context, key *relayer.Key, excess lifecycle.Excess, proven bool) error {
	floor, err := a.floor(ctx, excess)
	if err != nil {
		return err
	}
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
		lifecycle.NoteUnexplained(edit.Audit, from, excess.To, noticed, floor)
		if proven {
			edit.Audit.UnprovenFrom = nil
		} else if edit.Audit.UnprovenFrom == nil {
			edit.Audit.UnprovenFrom = &from
		}
		edit.Next = excess.To
	})
}

// floor bounds the search of a key that has never signed here, whose past may be long.
func (a *Auditor) floor(ctx context.Context, excess lifecycle.Excess) (time.Time, error) {
	if excess.From > 0 {
		return time.Time{}, nil
	}
	began, err := a.store.Began(ctx)
	floor := latest(began, time.Now().Add(-maxStoreAge))
	for _, key := range a.relayer.Keys {
		if waiting := key.Line().Unsigned(); len(waiting) > 0 && waiting[0].CreatedAt.AsTime().Before(floor) {
			floor = waiting[0].CreatedAt.AsTime()
		}
	}
	return floor.Add(-lookback), err
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
