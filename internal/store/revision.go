package store

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batonrelay/baton/internal/broker"
)

// At reads a record as one of its writes left it. It fails with ErrNotFound if
// that write was pruned, or a restored store has something else at the revision.
func (s *Store) At(ctx context.Context, id string, revision uint64) (Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, broker.Timeout)
	defer cancel()
	msg, err := s.stream.GetMsg(ctx, revision)
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && idOf(msg.Subject) != id {
		return Entry{}, ErrNotFound
	} else if err != nil {
		return Entry{}, broker.Classify(err)
	}
	return decodeEntry(msg.Data, revision)
}
