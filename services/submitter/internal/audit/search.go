package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/batonrelay/baton/internal/chain"
	"github.com/batonrelay/baton/internal/clock"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/pkg/retry"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

const (
	// searchGrace is how long all of a relayer's requests wait for a search that makes no
	// progress. After that, only those that may be among its nonces do.
	searchGrace = 10 * time.Second
	// maxScanGrace is how long reading block after block, and finding nothing, counts as progress.
	maxScanGrace = 2 * time.Minute
	// missingPatience is how long a block must lack a transaction before the search passes over it.
	missingPatience = 20 * time.Second
	// roundTime is how long the search runs between two writes.
	roundTime = time.Second
)

// stalledPace is how often a search that makes no progress is tried again.
var stalledPace = retry.Backoff{Start: 500 * time.Millisecond, Cap: 2 * time.Second}

// search is this process's work on one key's unsearched nonces.
type search struct {
	wanted chan struct{}

	mu sync.Mutex
	// known holds the spans that it has been told of, by their first nonce.
	known      map[uint64]bool
	progressAt time.Time
}

// startSearches starts the search for whatever the evidence lacks, and reports whether every
// request should wait for it.
func (a *Auditor) startSearches(evidence []lifecycle.Evidence) (wait bool) {
	for _, of := range evidence {
		wait = a.keys[of.Key].search.want(openSpans(of.Audit)) || wait
	}
	return wait
}

func openSpans(audit *record.Audit) []*record.NonceSpan {
	return slices.DeleteFunc(slices.Clone(audit.Unsearched), (*record.NonceSpan).GetMissing)
}

// reopen searches again where the blocks had nothing, if they now do. A restored store may have forgotten using those nonces.
func (a *Auditor) reopen(ctx context.Context, key *relayer.Key, audit *record.Audit) (err error) {
	for _, span := range audit.Unsearched {
		if span.Missing && a.trace(ctx, key, span.From).Spender != nil {
			err = cmp.Or(err, a.store.EditAudit(ctx, key.Key, func(edit *store.AuditEdit) { lifecycle.Reopen(edit.Audit, span.From) }))
		}
	}
	return err
}

func (s *search) want(spans []*record.NonceSpan) (inGrace bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(spans) == 0 {
		s.known = nil
		return false
	}
	known := make(map[uint64]bool)
	for _, span := range spans {
		if !s.known[span.From] {
			s.progressAt = time.Now()
		}
		known[span.From] = true
	}
	s.known = known
	select {
	case s.wanted <- struct{}{}:
	default:
	}
	return time.Since(s.progressAt) < searchGrace
}

func (s *search) progressed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progressAt = time.Now()
}

// Run searches, whenever Screening finds the need, until ctx ends.
func (a *Auditor) Run(ctx context.Context) {
	var searches sync.WaitGroup
	defer searches.Wait()
	for _, key := range a.relayer.Keys {
		searches.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-a.keys[key.Key].search.wanted:
					(&searcher{Auditor: a, key: key, foundAt: time.Now(), missingSince: make(map[uint64]time.Time)}).run(ctx)
				}
			}
		})
	}
}

// searcher searches one key's spans until none is left.
type searcher struct {
	*Auditor
	key *relayer.Key
	// foundAt is when the search began, or last accounted for a nonce.
	foundAt time.Time
	// missingSince holds when each nonce was first missing from its block.
	missingSince map[uint64]time.Time
}

func (s *searcher) run(ctx context.Context) {
	for stalls, warned := 0, false; ctx.Err() == nil; {
		of, err := s.store.Evidence(ctx, s.key.Key)
		spans, moved := openSpans(of.Audit), false
		if err == nil && len(spans) == 0 {
			return
		}
		for _, span := range spans {
			progress, failure := s.round(ctx, span)
			moved, err = moved || progress, errors.Join(err, failure)
		}
		if moved {
			stalls, warned = 0, false
			s.keys[s.key.Key].search.progressed()
			continue
		}
		if err != nil && !warned && ctx.Err() == nil {
			warned = true
			s.log.Warn("cannot find the key's unexplained transactions yet", "address", s.key.Address.Hex(), "error", err)
		}
		clock.Sleep(ctx, stalledPace.Delay(stalls, 0))
		stalls++
	}
}

// round works down a span for a while, and stores what it found.
func (s *searcher) round(ctx context.Context, span *record.NonceSpan) (progress bool, _ error) {
	var (
		found []*record.Unexplained
		last  lifecycle.Trace
		err   error
		to    = span.To
		// usedBefore is zero until this round has shown a time.
		usedBefore time.Time
	)
	for began := time.Now(); to > span.From && len(found) < store.MaxUnexplained && time.Since(began) < roundTime; to-- {
		var explained bool
		explained, last, err = s.examine(ctx, to-1)
		if explained {
			continue
		}
		if !last.UsedBefore.IsZero() && !last.Missing { // one endpoint's wrong block must not date the span
			usedBefore = last.UsedBefore
		}
		if last.Spender == nil || span.Floor != nil && usedBefore.Before(span.Floor.AsTime()) {
			break
		}
		if note := lifecycle.NewUnexplained(s.key.Key, to-1, last.Spender, span.NoticedAt.AsTime()); note != nil {
			found = append(found, note)
		}
	}
	if last.Missing {
		s.missingSince[to-1] = cmp.Or(s.missingSince[to-1], time.Now())
	} else if err == nil && last.UsedBefore.IsZero() { // it is only unused
		delete(s.missingSince, to-1)
	}
	lost := last.Missing && time.Since(s.missingSince[to-1]) >= missingPatience
	failure := s.store.EditAudit(ctx, s.key.Key, func(edit *store.AuditEdit) {
		if !slices.ContainsFunc(edit.Audit.Unsearched, func(now *record.NonceSpan) bool { return now.From == span.From }) {
			return // another replica has finished it, or an operator has
		}
		edit.Found = found
		lifecycle.Searched(edit.Audit, span, to, usedBefore)
		if lost {
			lifecycle.SetAside(edit.Audit, span, last)
		}
	})
	if len(found) > 0 && failure == nil {
		s.log.Warn("found transactions that no record explains; requests that match them will wait", "address", s.key.Address.Hex(), "count", len(found))
	}
	if to < span.To {
		s.foundAt = time.Now()
	}
	// Reading block after block counts only for a key that has signed here, and so has cause for doubt.
	scanned := span.From > 0 && time.Since(s.foundAt) < maxScanGrace && !usedBefore.IsZero() && (span.UsedBefore == nil || span.UsedBefore.AsTime().Sub(usedBefore) >= time.Second)
	return failure == nil && (to < span.To || lost || scanned), errors.Join(err, failure)
}

// examine reports that a record explains a nonce, or else looks for its transaction.
func (s *searcher) examine(ctx context.Context, nonce uint64) (explained bool, _ lifecycle.Trace, _ error) {
	owner, err := s.store.Owner(ctx, s.key.Key, nonce)
	switch in := owner.GetEvm().GetInclusion(); {
	case err == nil && !owner.Final() && (in == nil || !in.Foreign()):
		return false, lifecycle.Trace{}, nil // until it is final, a forgotten transaction can take its place
	case err == nil && in != nil && !in.Foreign():
		return true, lifecycle.Trace{}, nil
	case err != nil && !errors.Is(err, store.ErrNotFound) && !store.Unreadable(err):
		return false, lifecycle.Trace{}, err
	}
	view, err := s.relayer.Chain.View(ctx, chain.Recent)
	if err != nil {
		return false, lifecycle.Trace{}, err
	}
	trace, err := view.Trace(ctx, s.key.Address, nonce)
	return false, trace, err
}
