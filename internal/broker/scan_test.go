package broker

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/broker/embedded"
)

// newLog returns a stream that has one message on each subject, and a context that a stuck test outlasts.
func newLog(t *testing.T, subjects ...string) (*Stream, context.Context) {
	t.Parallel()
	log := slog.New(slog.DiscardHandler)
	server, err := embedded.Start("127.0.0.1:0", t.TempDir(), log)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	conn, err := Connect(server.URL(), 1, log)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)

	s := NewStream(conn, jetstream.StreamConfig{Name: "LOG", Subjects: []string{"log.*"}})
	require.NoError(t, s.Open(ctx))
	for _, subject := range subjects {
		_, err = s.Commit(ctx, 0, nats.NewMsg(subject))()
		require.NoError(t, err)
	}
	return s, ctx
}

// A paused consumer is what a stuck replica looks like: heartbeats, and no messages.
func TestAScanThatIsGivenNothingMoreFails(t *testing.T) {
	s, ctx := newLog(t, "log.a")
	err := s.Scan(ctx, Span{Filter: "log.a"}, func(*Message) error {
		for name := range s.Handle.ConsumerNames(ctx).Name() {
			_, err := s.Handle.PauseConsumer(ctx, name, time.Now().Add(time.Hour))
			require.NoError(t, err)
		}
		_, err := s.Commit(ctx, 0, nats.NewMsg("log.a"))()
		return err
	})
	assert.ErrorIs(t, err, errStalled)
	assert.ErrorIs(t, err, ErrUnavailable)
}

func TestALastDeliveryThatIsLostIsNoticed(t *testing.T) {
	s, ctx := newLog(t, "log.a")
	assert.ErrorIs(t, s.watchdog(ctx, Span{Filter: "log.a"}, new(progress)), errStalled)
}

func TestAScanWhoseRestWasPurgedEnds(t *testing.T) {
	s, ctx := newLog(t, "log.a")
	require.NoError(t, s.Purge(ctx, "log.a", 0))
	assert.ErrorIs(t, s.watchdog(ctx, Span{Filter: "log.a", UpTo: 1}, new(progress)), ErrCaughtUp)
}

func TestOtherSubjectsAreNotOwedAndNotSearchedAgain(t *testing.T) {
	s, ctx := newLog(t, "log.a", "log.b", "log.b")
	owed, after := s.owes(ctx, Span{Filter: "log.a", After: 1})
	assert.False(t, owed)
	assert.EqualValues(t, 3, after)
}

func TestAMessageBeyondTheEndIsNotWaitedFor(t *testing.T) {
	s, ctx := newLog(t, "log.b", "log.a")
	assert.ErrorIs(t, s.watchdog(ctx, Span{Filter: "log.a", UpTo: 1}, new(progress)), ErrCaughtUp)
}
