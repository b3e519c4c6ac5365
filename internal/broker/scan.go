package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	readPrefetch = 1024
	// A read that finds only replicas which are behind gives up after maxStalls tries.
	maxStalls  = 20
	stallPause = 50 * time.Millisecond
)

var (
	// ErrCaughtUp ends a read from inside its handler.
	ErrCaughtUp = errors.New("caught up")
	errLost     = fmt.Errorf("%w: a delivery was lost", ErrUnavailable)
	errStalled  = fmt.Errorf("%w: a replica has stopped delivering", ErrUnavailable)
	errBehind   = fmt.Errorf("%w: its replicas are behind", ErrUnavailable)
)

// Span is a stretch of the stream.
type Span struct {
	Filter string
	After  uint64
	// UpTo is the last sequence to read. At zero the read goes on with each new
	// message until its context ends.
	UpTo        uint64
	HeadersOnly bool
}

// Scan passes a span's messages to handle in order, with none left out. If one
// is lost or held back it fails, and the caller goes on from the last it saw.
func (s *Stream) Scan(ctx context.Context, sp Span, handle func(msg *Message) error) error {
	for stalls := 0; ; stalls++ {
		from, ended := sp.After, false
		err := s.scanReplica(ctx, sp, func(msg *Message) error {
			err := handle(msg)
			sp.After, ended = msg.Sequence, errors.Is(err, ErrCaughtUp)
			return err
		})
		if err != nil || ended || sp.After >= sp.UpTo {
			return err
		}
		// A consumer may be placed on a replica that is behind, so the leader says what is left.
		next, err := s.Next(ctx, sp.Filter, sp.After)
		if errors.Is(err, ErrNotFound) || err == nil && next.Sequence > sp.UpTo {
			return nil
		} else if err != nil {
			return err
		}
		if sp.After > from {
			stalls = 0
		} else if stalls == maxStalls {
			return errBehind
		}
		time.Sleep(stallPause)
	}
}

func (s *Stream) scanReplica(ctx context.Context, sp Span, handle func(msg *Message) error) error {
	consumer, remove, err := s.temporaryConsumer(ctx, sp)
	if err != nil {
		return err
	}
	defer remove()
	if sp.UpTo != 0 && consumer.CachedInfo().NumPending == 0 {
		return nil
	}

	ctx, stop := context.WithCancelCause(ctx)
	var (
		progress  progress
		delivered uint64
		watching  sync.WaitGroup
	)
	defer watching.Wait()
	defer stop(nil)
	watching.Go(func() { stop(s.watchdog(ctx, sp, &progress)) })

	err = Consume(ctx, consumer, readPrefetch, func(msg jetstream.Msg) error {
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		progress.handling.Store(true)
		defer progress.handling.Store(false)
		if delivered++; meta.Sequence.Consumer != delivered {
			return errLost
		}
		if sp.UpTo != 0 && meta.Sequence.Stream > sp.UpTo {
			return ErrCaughtUp
		}
		stored := &Message{Subject: msg.Subject(), Sequence: meta.Sequence.Stream, Header: msg.Headers(), Data: msg.Data(), Time: meta.Timestamp}
		if err := cmp.Or(handle(stored), ctx.Err()); err != nil {
			return err
		}
		progress.handled.Store(stored.Sequence)
		if sp.UpTo != 0 && meta.NumPending == 0 {
			return ErrCaughtUp
		}
		return nil
	})
	if verdict := context.Cause(ctx); errors.Is(err, context.Canceled) && (errors.Is(verdict, ErrCaughtUp) || errors.Is(verdict, errStalled)) {
		err = verdict
	}
	if errors.Is(err, ErrCaughtUp) {
		return nil
	}
	return err
}

func (s *Stream) temporaryConsumer(ctx context.Context, sp Span) (_ jetstream.Consumer, remove func(), _ error) {
	creating, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	consumer, err := s.Handle.CreateConsumer(creating, jetstream.ConsumerConfig{
		FilterSubject:     sp.Filter,
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       sp.After + 1,
		HeadersOnly:       sp.HeadersOnly,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return nil, nil, Classify(err)
	}
	return consumer, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = s.Handle.DeleteConsumer(ctx, consumer.CachedInfo().Name) // or else it expires
	}, nil
}
