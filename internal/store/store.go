// Package store keeps the records in one JetStream stream.
//
// Each write of a record is a new message on its subject, conditional on the one
// before. The last is the record's state and all of them are its events, so a
// write and its event cannot come apart.
//
// This package decides what commits together, and on what condition. Package live is
// the index that schedules work, and broker.Stream speaks to JetStream.
//
// With a history database, a finished record is copied to it (copy.go), and leaves the stream
// by age (prune.go) or to make room (evict.go). Reads see both as one (find.go, list.go).
//
// Near a size limit (room.go), new requests are refused (accept.go) and finished records leave early (relieve.go).
package store

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/broker/wire"
	"github.com/batonrelay/baton/internal/cache"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store/live"
)

// ErrNotFound means that the store has no such thing.
var ErrNotFound = broker.ErrNotFound

// Entry is a record as one write left it.
type Entry = live.Entry

// Stream is the log that holds the records: a *broker.Stream, or the simulation's.
type Stream interface {
	Open(context.Context) error
	Commit(ctx context.Context, patience time.Duration, msgs ...*nats.Msg) (wait func() (first uint64, _ error))
	Last(ctx context.Context, filter string) (*broker.Message, error)
	At(ctx context.Context, sequence uint64) (*broker.Message, error)
	Next(ctx context.Context, filter string, after uint64) (*broker.Message, error)
	Scan(context.Context, broker.Span, func(*broker.Message) error) error
	Purge(ctx context.Context, filter string, before uint64) error
	State(ctx context.Context, filter string) (jetstream.StreamState, error)
}

var recordsStream = jetstream.StreamConfig{
	Name:        "BATON_RECORDS",
	Description: "Transactions, their events and their nonces",
	Subjects:    []string{prefix + ">"},
	// Direct reads may come from a replica that is behind.
	AllowDirect:        false,
	AllowAtomicPublish: true,
	AllowRollup:        true,
	AllowMsgTTL:        true,
	// Each feed and each read of a span has one.
	MaxConsumers: broker.MaxConsumers,
	// If an operator sets a size limit, refuse new writes rather than drop records.
	Discard: jetstream.DiscardNew,
}

// Store reads and writes records.
type Store struct {
	// Written is told of each change that this process stores. Set it before Open.
	Written func(before, after *record.Record)

	stream Stream
	live   *live.Index
	log    *slog.Logger
	recent recent
	// applying is held while live has a write that recent has yet to get.
	applying sync.Mutex
	// own holds this process's last write of each recent record, which it then need not decode.
	own *lru.Cache[string, ownWrite]
	// unexplained holds an *unexplainedIndex for each record.Key.
	unexplained sync.Map
	restored    cache.Value[time.Time]

	// archive is nil until UseHistory.
	archive *archive
	// jetStream is the stream, unless that is the simulation's.
	jetStream *broker.Stream
	// kept and notice are keptWrites and evictionNotice, except in tests.
	kept   uint64
	notice time.Duration

	admission admission
	following atomic.Bool
	// pruning keeps Prune and Rescue from getting in each other's way.
	pruning     sync.Mutex
	cuts        atomic.Uint64
	cutWarnings rate.Sometimes
}

type ownWrite struct {
	tx   *record.Record
	data []byte
}

// New returns a store in JetStream. It can be used once Open has succeeded.
func New(conn *broker.Conn, log *slog.Logger) *Store {
	stream := broker.NewStream(conn, recordsStream)
	s := Over(stream, log)
	s.jetStream, s.kept, s.notice = stream, keptWrites, evictionNotice
	s.admission.reader.Conn, s.admission.reader.Stream, s.cutWarnings.Interval = conn, recordsStream.Name, time.Minute
	return s
}

// Over is New for any stream, and no history database.
func Over(stream Stream, log *slog.Logger) *Store {
	return &Store{Written: func(_, _ *record.Record) {}, stream: stream, live: live.NewIndex(), own: lru.NewCache[string, ownWrite](recentEvents), log: log}
}

// Open creates the stream if it is missing, and loads the live records. Follow
// keeps them current.
func (s *Store) Open(ctx context.Context) error {
	if err := s.stream.Open(ctx); err != nil {
		return err
	}
	if err := s.loadLive(ctx); err != nil {
		return fmt.Errorf("load the live records: %w", err)
	}
	return nil
}

// Live returns this process's copy of the records that are not final.
func (s *Store) Live() *live.Index { return s.live }

func decodeEntry(data []byte, revision uint64) (Entry, error) {
	tx := new(record.Record)
	if err := wire.Decode(data, tx); err != nil {
		return Entry{}, err
	}
	if tx.ParkedEvm != nil {
		tx.Details, tx.ParkedEvm = &record.Record_Evm{Evm: tx.ParkedEvm}, nil
	}
	if !record.ValidID(tx.Id) || tx.CreatedAt == nil {
		return Entry{}, fmt.Errorf("%w record: it has no id or no creation time", wire.ErrUndecodable)
	}
	return Entry{Record: tx, Revision: revision}, nil
}

// read decodes a subject's last message into m and returns its sequence.
func (s *Store) read(ctx context.Context, subject string, m wire.Message) (uint64, error) {
	msg, err := s.stream.Last(ctx, subject)
	if err != nil {
		return 0, err
	}
	return msg.Sequence, wire.Decode(msg.Data, m)
}

// readOrEmpty is read for something that need never have been written. It then returns 0.
func (s *Store) readOrEmpty(ctx context.Context, subject string, m wire.Message) (uint64, error) {
	revision, err := s.read(ctx, subject, m)
	return revision, broker.UnlessNotFound(err)
}

// replace stores m in place of whatever a subject has.
func (s *Store) replace(ctx context.Context, subject string, m wire.Message) error {
	msg, err := wire.Encode(subject, m)
	if err == nil {
		_, err = s.put(ctx, broker.Supersede(msg))
	}
	return err
}

// put stores a message by itself, and returns its sequence.
func (s *Store) put(ctx context.Context, msg *nats.Msg) (uint64, error) {
	return s.stream.Commit(ctx, 0, msg)()
}
