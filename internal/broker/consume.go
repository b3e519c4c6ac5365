package broker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batonrelay/baton/internal/clock"
)

const (
	// heartbeat sets how soon a consumer that has gone quiet is noticed: after two.
	heartbeat  = time.Second
	retryPause = 500 * time.Millisecond
)

// Consume passes a consumer's messages to handle, one at a time, until ctx ends
// or something fails. It holds at most prefetch messages that handle has not seen.
// When ctx ends, those are still passed on, so that handle can give them back.
func Consume(ctx context.Context, consumer jetstream.Consumer, prefetch int, handle func(jetstream.Msg) error) error {
	msgs, err := consumer.Messages(jetstream.PullMaxMessages(prefetch), jetstream.PullHeartbeat(heartbeat))
	if err != nil {
		return Classify(err)
	}
	defer msgs.Stop()
	until := jetstream.NextContext(ctx)
	for draining := false; ; {
		switch msg, err := msgs.Next(until); {
		case err == nil:
			if err := handle(msg); err != nil {
				return err
			}
		case ctx.Err() == nil:
			return Classify(err)
		case draining:
			return ctx.Err()
		default:
			msgs.Drain()
			draining, until = true, jetstream.NextMaxWait(heartbeat) // the server may be away
		}
	}
}

// Persist runs step until it succeeds, ctx ends, or it fails with one of the
// fatal errors. It logs a failure that differs from the one before, and the same one once a minute.
func Persist(ctx context.Context, log *slog.Logger, what string, step func() error, fatal ...error) error {
	var (
		previous string
		loggedAt time.Time
	)
	for {
		err := step()
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		for _, kind := range fatal {
			if errors.Is(err, kind) {
				return err
			}
		}
		if err.Error() != previous || time.Since(loggedAt) >= time.Minute {
			previous, loggedAt = err.Error(), time.Now()
			log.Warn("cannot "+what+"; retrying", "error", err)
		}
		if !clock.Sleep(ctx, retryPause) {
			return ctx.Err()
		}
	}
}
