// Package audit compares a relayer's keys with their chain. It moves a counter past
// nonces that no record explains, and finds the transactions that used them: after
// a restore, those are requests that the store has forgotten signing.
package audit

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/batonrelay/baton/internal/cache"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/planner"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

// siblingAge is how old the evidence of a pool's other keys may be.
const siblingAge = time.Second

// What requests wait for.
const (
	undecided   planner.Auditing = "checking a node's word that the key has used nonces which no record explains"
	catchingUp  planner.Auditing = "the store may be older than the chain, and an endpoint that lags would hide what it has forgotten"
	onlyRefuted planner.Auditing = "the only endpoint that answers has given a false nonce"
	searching   planner.Auditing = "finding the key's transactions that no record explains, in case a request was one of them"
)

// Auditor audits one relayer. Any replica may audit any key, since every write is conditional.
type Auditor struct {
	relayer *relayer.Relayer
	store   *store.Store
	log     *slog.Logger
	// started is when this process began. A restored request is older.
	started time.Time
	keys    map[record.Key]*keyState
	// rolledBack is true once any key has shown, at its first Check, that the store is older than the chain.
	rolledBack atomic.Bool
}

type keyState struct {
	evidence cache.Value[lifecycle.Evidence]
	search   search
	// caughtUp is true once the key has waited for the endpoints, after a rollback.
	caughtUp atomic.Bool

	// checking is held throughout a Check, and guards the rest.
	checking *semaphore.Weighted
	// excess is what every read since excessSince has shown.
	excess      lifecycle.Excess
	excessSince time.Time
	refuted     lifecycle.Excess
	refutedAt   time.Time
	// Every read of the pool has failed from poolFailingSince to poolFailedAt, while the nonce could be read.
	poolFailingSince, poolFailedAt time.Time
	catchUp                        lifecycle.CatchUp
}

// New returns the auditor of a relayer whose keys are open.
func New(r *relayer.Relayer, records *store.Store, started time.Time, log *slog.Logger) *Auditor {
	a := &Auditor{relayer: r, store: records, started: started, log: log.With("relayer", r.ID), keys: make(map[record.Key]*keyState)}
	for _, key := range r.Keys {
		a.keys[key.Key] = &keyState{checking: semaphore.NewWeighted(1), search: search{wanted: make(chan struct{}, 1)}}
	}
	return a
}

// Screening returns what is known of all the relayer's keys, since a repeated request may be
// given another key of a pool. The given key's comes first, and is never stale.
// Each key is checked first, if it has not been since a restart.
func (a *Auditor) Screening(ctx context.Context, own *relayer.Key) ([]lifecycle.Evidence, error) {
	first, err := a.checkedEvidence(ctx, own)
	all := []lifecycle.Evidence{first}
	for _, key := range a.relayer.Keys {
		if key != own && (err == nil || errors.Is(err, catchingUp)) { // so that they all wait for the same block
			of, failure := a.siblingEvidence(ctx, key)
			all, err = append(all, of), cmp.Or(failure, err)
		}
	}
	switch {
	case err != nil:
		return all, err
	case slices.ContainsFunc(a.relayer.Keys, a.unchecked): // a later key has shown a rollback, or the evidence is from before one did
		return all, catchingUp
	case a.startSearches(all):
		return all, searching
	default:
		return all, nil
	}
}

func (a *Auditor) siblingEvidence(ctx context.Context, key *relayer.Key) (lifecycle.Evidence, error) {
	return a.keys[key.Key].evidence.Get(ctx, siblingAge, func(ctx context.Context) (lifecycle.Evidence, error) { return a.checkedEvidence(ctx, key) })
}

func (a *Auditor) checkedEvidence(ctx context.Context, key *relayer.Key) (lifecycle.Evidence, error) {
	of, err := a.store.Evidence(ctx, key.Key)
	if err != nil || of.Audit.UncheckedAt == nil && !a.unchecked(key) {
		return of, err
	}
	if _, err := a.Check(ctx, key); err != nil {
		return of, err
	}
	return a.store.Evidence(ctx, key.Key)
}

// Check reads a key's nonce from every endpoint, and moves its counter as far as the
// evidence lasts. It returns the counts that were not refuted. After a restart there is at least one.
func (a *Auditor) Check(ctx context.Context, key *relayer.Key) (lifecycle.Counts, error) {
	if err := a.awaitHiddenSends(ctx); err != nil {
		return nil, err
	}
	k := a.keys[key.Key]
	if err := k.checking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer k.checking.Release(1)
	seen, err := a.read(ctx, key)
	if err != nil {
		return nil, err
	}
	if err := a.moveCounter(ctx, key, seen); err != nil || !seen.restarted {
		return seen.counts, err
	}
	if err := a.awaitCatchUp(key, seen); err != nil {
		return seen.counts, err
	}
	return seen.counts, a.markChecked(ctx, key)
}

// reading is what one Check has read of a key.
type reading struct {
	// restarted is true if the store may just have been restored.
	restarted bool
	// pool is read only then, or if it is known to have held the key's next nonce.
	pool   map[uint64][]lifecycle.Spender
	counts lifecycle.Counts
	// silent is true if an endpoint gave no count.
	silent bool
}

func (a *Auditor) read(ctx context.Context, key *relayer.Key) (*reading, error) {
	of, err := a.store.Evidence(ctx, key.Key)
	if err != nil {
		return nil, err
	}
	counter, err := a.store.Counter(ctx, key.Key)
	if err != nil {
		return nil, err
	}
	k, began := a.keys[key.Key], time.Now()
	seen := &reading{restarted: a.unchecked(key) || of.Audit.UncheckedAt != nil}
	var errPool error
	if seen.restarted || of.Nonces[key.Line().Free(counter.Next)] { // first, or what is mined between the two reads is in neither
		seen.pool, errPool = a.relayer.Chain.Pooled(ctx, key.Address)
	}
	if seen.counts, err = a.relayer.Chain.Counts(ctx, key.Address); err != nil {
		k.excessSince, k.poolFailingSince = time.Time{}, time.Time{}
		return nil, planner.Unreachable(err)
	}
	seen.silent = len(seen.counts) < len(slices.DeleteFunc(a.relayer.Chain.Endpoints(), onWrongChain))
	if err := a.notePooled(ctx, key, of, seen.pool); err != nil || !seen.restarted {
		return seen, err
	}
	if err := a.awaitPool(ctx, key, began, errPool); err != nil {
		return nil, err
	}
	a.noteRollback(key, of.Restored || of.Searching())
	return seen, a.reopen(ctx, key, of.Audit)
}

func onWrongChain(e *batonv1.Endpoint) bool {
	return e.Health == batonv1.EndpointHealth_ENDPOINT_HEALTH_WRONG_CHAIN
}
