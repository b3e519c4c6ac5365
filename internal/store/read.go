package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batonrelay/baton/internal/broker"
)

const readPrefetch = 1024

// errCaughtUp ends a read from inside its handler.
var errCaughtUp = errors.New("caught up")

// span is a stretch of the stream.
type span struct {
	filter string
	after  uint64
	// upTo is the last sequence to read. At zero the read goes on with each new
	// message until its context ends.
	upTo        uint64
	headersOnly bool
}

// scan passes a span's messages to handle in order, with none left out. If one
// is lost on the way it fails, and the caller goes on from the last it saw.
func (s *Store) scan(ctx context.Context, sp span, handle func(msg jetstream.Msg, sequence uint64) error) error {
	consumer, remove, err := s.temporaryConsumer(ctx, sp)
	if err != nil {
		return err
	}
	defer remove()
	if sp.upTo != 0 && consumer.CachedInfo().NumPending == 0 {
		return nil
	}

	var delivered uint64
	err = broker.Consume(ctx, consumer, readPrefetch, func(msg jetstream.Msg) error {
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if delivered++; meta.Sequence.Consumer != delivered {
			return fmt.Errorf("%w: a delivery was lost", broker.ErrUnavailable)
		}
		if sp.upTo != 0 && meta.Sequence.Stream > sp.upTo {
			return errCaughtUp
		}
		if err := errors.Join(ctx.Err(), handle(msg, meta.Sequence.Stream)); err != nil {
			return err
		}
		if sp.upTo != 0 && meta.NumPending == 0 {
			return errCaughtUp
		}
		return nil
	})
	if errors.Is(err, errCaughtUp) {
		return nil
	}
	return err
}

func (s *Store) temporaryConsumer(ctx context.Context, sp span) (_ jetstream.Consumer, remove func(), _ error) {
	creating, cancel := context.WithTimeout(ctx, broker.Timeout)
	defer cancel()
	consumer, err := s.stream.CreateConsumer(creating, jetstream.ConsumerConfig{
		FilterSubject:     sp.filter,
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       sp.after + 1,
		HeadersOnly:       sp.headersOnly,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return nil, nil, broker.Classify(err)
	}
	return consumer, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = s.stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) // or else it expires
	}, nil
}
