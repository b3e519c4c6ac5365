package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/clock"
	"github.com/batonrelay/baton/internal/record"
)

// A store that is short of room frees it in three steps. None forgets a request id.
//
//	crowded                       relieve prunes the oldest finished records early
//	too full to write             strip takes all but their last writes, which needs no write
//	and nothing finished is left  thin takes the middle writes of live records

const (
	// leastAge lets watchers and webhooks read of a record's end before it is pruned early.
	leastAge = 5 * time.Second
	// webhookPatience is how long an undelivered event keeps its record in a crowded store.
	webhookPatience = time.Hour
	// thinRound is how many writes are removed between two looks at the room.
	thinRound = 2000
)

var errNothingToFree = errors.New("it holds only live transactions, request ids and what the history database has yet to get; raise its limit")

// Cuts counts the times that this process has removed something before its retention was up.
func (s *Store) Cuts() uint64 { return s.cuts.Load() }

func (s *Store) reportCut(what string, attributes ...any) {
	s.cuts.Add(1)
	s.cutWarnings.Do(func() { s.log.Warn("retention was cut short to make room: "+what, attributes...) })
}

// relieve prunes the oldest finished records until the store is no longer crowded, or none may go.
func (s *Store) relieve(ctx context.Context, retention Retention) error {
	horizon, _, err := s.horizon(ctx)
	if err != nil {
		return err
	}
	owed := uint64(anySequence)
	if retention.Owed != nil {
		if owed, err = retention.Owed(ctx, horizon.Done, time.Now().Add(-min(retention.Age, webhookPatience))); err != nil {
			return err
		}
	}
	for {
		room, err := s.admission.looking.Refresh(ctx, s.look)
		limit, crowded := room.crowded()
		if !crowded {
			return err
		}
		began := time.Now()
		pruned, err := s.pruneOldest(ctx, began.Add(-leastAge), owed-1)
		if err != nil || len(pruned) == 0 {
			// Finding nothing can mean reading a long backlog, which must not keep NATS busy.
			clock.Sleep(ctx, min(4*time.Since(began), maxPruneInterval))
			return err
		}
		age := record.Since(pruned[len(pruned)-1].FinishedAt, time.Now())
		s.reportCut("finished transactions were pruned early", "limit", limit.Name, "age", age.Round(time.Second), "retention", retention.Age)
	}
}

// Rescue frees a store that has no room to write, until ctx ends. It takes no lease, since that is a write too.
// Refused reports whether NATS is refusing writes, which is all that shows of some limits.
func (s *Store) Rescue(ctx context.Context, refused func() bool) {
	r := rescue{Store: s}
	var reported string
	for clock.Sleep(ctx, roomInterval) {
		if !s.Room().exhausted() && !refused() && r.stripped == 0 {
			reported = ""
			continue
		}
		err := r.round(ctx)
		if worthReporting(ctx, err) && err.Error() != reported {
			reported = err.Error()
			s.log.Error("the store is full, and cannot free itself yet", "error", err)
		}
		if errors.Is(err, errNothingToFree) { // finding that out reads the whole stream
			clock.Sleep(ctx, 10*roomInterval)
		}
	}
}

type rescue struct {
	*Store
	// stripped is the last write of the newest record that is stripped and not yet pruned, or 0.
	stripped uint64
}

func (r *rescue) round(ctx context.Context) error {
	if r.hasHistory() {
		// Whoever copies may have lost the lease. A failure only leaves less to prune.
		_, _ = r.copyRound(ctx)
	}
	if err := r.strip(ctx); errors.Is(err, broker.ErrFull) {
		return r.thin(ctx)
	} else if err != nil {
		return err
	}
	for {
		room, err := r.admission.looking.Refresh(ctx, r.look)
		// What was stripped is pruned, however much room there is by now.
		if err != nil || !room.exhausted() && r.stripped == 0 {
			return err
		}
		pruned, err := r.pruneOldest(ctx, time.Now(), anySequence)
		if err != nil && !errors.Is(err, ErrHistoryUnavailable) {
			return err
		}
		if len(pruned) == 0 {
			r.stripped = 0
			if room.exhausted() {
				return r.thin(ctx)
			}
			return nil
		}
		r.reportCut("the store was full, so finished transactions were pruned")
		if pruned[len(pruned)-1].Revision >= r.stripped {
			r.stripped = 0
		}
	}
}

// strip removes the pointers and the earlier writes of finished records, oldest first, until the horizon can be written.
// The last write stays, and is the whole record.
func (r *rescue) strip(ctx context.Context) error {
	r.pruning.Lock()
	defer r.pruning.Unlock()
	horizon, revision, err := r.horizon(ctx)
	if err != nil {
		return err
	}
	linked := horizon.History.GetClaimed()
	for {
		_, full := r.saveHorizon(ctx, horizon, revision)
		if !errors.Is(full, broker.ErrFull) {
			return full
		}
		after := max(horizon.Done, r.stripped)
		due, _, err := r.finishedBefore(ctx, after, r.live.Position(), time.Now())
		if err != nil || len(due) == 0 {
			return cmp.Or(err, full)
		}
		for _, entry := range due {
			horizon.Lost[entry.RelayerId] = max(horizon.Lost[entry.RelayerId], entry.Revision)
		}
		if err := each(ctx, due, func(ctx context.Context, entry Entry) error { return r.stripRecord(ctx, entry, linked) }); err != nil {
			return err
		}
		r.stripped = due[len(due)-1].Revision
		r.reportCut("the store was full, so the events of finished transactions were removed")
	}
}

// stripRecord strips one record. Linked says that the store has a history database, which this process may not have been given.
func (s *Store) stripRecord(ctx context.Context, entry Entry, linked bool) error {
	err := cmp.Or(s.dropPointers(ctx, entry), s.stream.Purge(ctx, txSubject(entry.Id), entry.Revision))
	if err != nil {
		return err
	}
	// Its data goes too, unless a history database has yet to get it.
	if linked || s.hasHistory() {
		if archived, _ := s.Archived(ctx, entry.Id); !archived[entry.Id] {
			return nil
		}
	}
	return s.dropChunks(ctx, entry)
}

// thin removes writes of live records that are neither the first, which lists go by, nor the last.
// Only a backlog that is bumped or sent again far more often than was allowed for comes to this.
func (s *Store) thin(ctx context.Context) error {
	s.pruning.Lock()
	defer s.pruning.Unlock()
	if s.live.Weight().Records == 0 {
		return errNothingToFree
	}
	var spare []Entry
	span := broker.Span{Filter: txFilter(""), UpTo: s.live.Position(), HeadersOnly: true}
	err := s.stream.Scan(ctx, span, func(msg *broker.Message) error {
		if len(spare) == thinRound {
			return broker.ErrCaughtUp
		}
		if entry, ok := s.live.Get(idOf(msg.Subject)); ok && entry.Position() < msg.Sequence && msg.Sequence < entry.Revision {
			spare = append(spare, Entry{Record: entry.Record, Revision: msg.Sequence})
		}
		return nil
	})
	if err != nil {
		return err
	} else if len(spare) == 0 {
		return errNothingToFree
	}
	// Watchers are told whatever fails: a write that another poller has just removed is an error too.
	err = each(ctx, spare, func(ctx context.Context, write Entry) error { return s.jetStream.Delete(ctx, write.Revision) })
	s.reportCut("the store was full, so earlier events of live transactions were removed", "count", len(spare))
	return cmp.Or(s.noteLost(ctx, spare), err)
}

func (s *Store) noteLost(ctx context.Context, writes []Entry) error {
	for conflicts := 0; ; conflicts++ {
		horizon, revision, err := s.horizon(ctx)
		if err != nil {
			return err
		}
		for _, write := range writes {
			horizon.Lost[write.RelayerId] = max(horizon.Lost[write.RelayerId], write.Revision)
		}
		if _, err = s.saveHorizon(ctx, horizon, revision); !errors.Is(err, broker.ErrConflict) || conflicts == maxConflicts {
			return err
		}
	}
}
