// Package lease picks one replica to do a job. A lease only avoids contention:
// a frozen holder can outlive it, so the job must be safe to run twice at once.
package lease

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/clock"
)

const (
	bucket = "BATON_LEASES"
	stream = "KV_" + bucket
	// ttl is how long a dead holder keeps its lease.
	ttl = 5 * time.Second
	// pace is how often a holder renews, and how often the others try.
	pace = time.Second
)

// Leases hands out the leases of one process.
type Leases struct {
	conn       *broker.Conn
	holder     []byte
	log        *slog.Logger
	full       atomic.Bool
	turns      sync.Map
	complaints rate.Sometimes
}

// New returns the leases of a new holder.
func New(conn *broker.Conn, log *slog.Logger) *Leases {
	return &Leases{conn: conn, holder: []byte(uuid.NewString()), log: log, complaints: rate.Sometimes{Interval: time.Minute}}
}

// Hold runs job whenever this process holds the named lease, until ctx ends. The
// job runs until its own context ends, and the lease is then released.
func (l *Leases) Hold(ctx context.Context, name string, job func(context.Context)) {
	defer l.turn(ctx, name)()
	for ctx.Err() == nil {
		if kv, revision, err := l.acquire(ctx, name); err == nil {
			l.keep(ctx, kv, name, revision, job)
		} else if !errors.Is(err, jetstream.ErrKeyExists) && ctx.Err() == nil {
			l.complaints.Do(func() { l.log.Warn("cannot take a lease", "lease", name, "error", err) })
		}
		clock.Sleep(ctx, pace)
	}
}

func (l *Leases) acquire(ctx context.Context, name string) (jetstream.KeyValue, uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, ttl/2)
	defer cancel()
	kv, err := open(ctx, l.conn)
	if err != nil {
		return nil, 0, err
	}
	revision, err := kv.Create(ctx, name, l.holder)
	l.full.Store(errors.Is(broker.Classify(err), broker.ErrFull))
	return kv, revision, err
}

func open(ctx context.Context, conn *broker.Conn) (jetstream.KeyValue, error) {
	kv, err := conn.KeyValue(ctx, bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		kv, err = conn.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucket, TTL: ttl, Replicas: conn.Replicas})
	}
	if err == nil && conn.Replicas > 1 { // it may have been created with fewer
		_, err = conn.EnsureStream(ctx, jetstream.StreamConfig{Name: stream})
	}
	return kv, err
}

// Stream creates the stream that holds the leases if it is missing, and returns its name.
func Stream(ctx context.Context, conn *broker.Conn) (string, error) {
	_, err := open(ctx, conn)
	return stream, err
}

// Refused reports whether NATS had no room for this process's last write of a lease.
func (l *Leases) Refused() bool { return l.full.Load() }

func (l *Leases) keep(ctx context.Context, kv jetstream.KeyValue, name string, revision uint64, job func(context.Context)) {
	l.log.Debug("took a lease", "lease", name)
	jobCtx, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		job(jobCtx)
	}()

	// Renewal goes on while a stopping job finishes its work.
	ctx = context.WithoutCancel(ctx)
	for renewed := time.Now(); ; {
		select {
		case <-done:
			ctx, cancel := context.WithTimeout(ctx, pace)
			defer cancel()
			_ = kv.Delete(ctx, name, jetstream.LastRevision(revision)) // or else it expires
			return
		case <-time.After(pace):
		}
		next, err := l.renew(ctx, kv, name, revision)
		switch {
		case err == nil:
			revision, renewed = next, time.Now()
		case errors.Is(err, broker.ErrConflict) || time.Since(renewed) > ttl:
			l.log.Warn("lost a lease", "lease", name, "error", err)
			stop()
			<-done
			return
		}
	}
}

func (l *Leases) renew(ctx context.Context, kv jetstream.KeyValue, name string, revision uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, ttl/2)
	defer cancel()
	next, err := kv.Update(ctx, name, l.holder, revision)
	err = broker.Classify(err)
	l.full.Store(errors.Is(err, broker.ErrFull))
	if errors.Is(err, broker.ErrConflict) {
		// A renewal that timed out may have landed all the same.
		if entry, errGet := kv.Get(ctx, name); errGet == nil && entry.Revision() > revision && bytes.Equal(entry.Value(), l.holder) {
			return entry.Revision(), nil
		}
	}
	return next, err
}

// Held reports whether some process is known to hold a lease.
func (l *Leases) Held(ctx context.Context, name string) bool {
	kv, err := l.conn.KeyValue(ctx, bucket)
	if err != nil {
		return false
	}
	entry, err := kv.Get(ctx, name)
	return err == nil && time.Since(entry.Created()) < ttl
}

// AnyHeld reports whether a process holds a lease. It waits out those of a holder that has died.
func AnyHeld(ctx context.Context, conn *broker.Conn) (bool, error) {
	leases, err := conn.Stream(ctx, stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	// A lease expires, and so does the note of its release.
	// The leader counts them, while a read of a key may go to a replica that is behind.
	for deadline := time.Now().Add(ttl + 2*pace); time.Now().Before(deadline); time.Sleep(pace / 4) {
		if info, err := leases.Info(ctx); err != nil || info.State.Msgs == 0 {
			return false, err
		}
	}
	return true, nil
}
