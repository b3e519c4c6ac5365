package store

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batonrelay/baton/internal/broker"
)

// minReadTime tells a read that broke after working from one that cannot start.
const minReadTime = 3 * time.Second

// End returns the sequence of the stream's last write.
func (s *Store) End(ctx context.Context) (uint64, error) {
	state, err := s.state(ctx)
	return state.LastSeq, err
}

// Events passes to handle every event after a revision, in order, for one relayer
// or, given "", for all. It ends with ctx, with handle's error, or when the store
// is unavailable.
func (s *Store) Events(ctx context.Context, relayerID string, after uint64, handle func(Entry) error) error {
	for {
		began, from := time.Now(), after
		err := s.scan(ctx, span{filter: txFilter(relayerID), after: after}, func(msg jetstream.Msg, sequence uint64) error {
			if msg.Headers().Get(eventHeader) != "" {
				// Follow reports the records that do not decode.
				entry, err := decodeEntry(msg.Data(), sequence)
				if err == nil && (relayerID == "" || entry.RelayerId == relayerID) {
					if err := handle(entry); err != nil {
						return err
					}
				}
			}
			after = sequence
			return nil
		})
		// A slow handler lets its consumer expire, which need not end the watch.
		if worked := after > from && time.Since(began) > minReadTime; !worked || !errors.Is(err, broker.ErrUnavailable) {
			return err
		}
	}
}
