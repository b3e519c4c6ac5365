package broker_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/broker/brokertest"
)

var streamConfig = jetstream.StreamConfig{Name: "TEST", Subjects: []string{"t.>"}, AllowAtomicPublish: true, AllowRollup: true}

func message(subject string) *nats.Msg {
	return &nats.Msg{Subject: "t." + subject, Header: nats.Header{}, Data: []byte(subject)}
}

// gated holds up single publishes until it is opened.
type gated struct {
	jetstream.JetStream
	reached func()
	open    chan struct{}
}

func (g gated) PublishMsgAsync(msg *nats.Msg, options ...jetstream.PublishOpt) (jetstream.PubAckFuture, error) {
	g.reached()
	<-g.open
	return g.JetStream.PublishMsgAsync(msg, options...)
}

// busyCommitter is in the middle of writing t.first, so that all commits that
// start before release are grouped.
func busyCommitter(t *testing.T) (c *broker.Committer, stream jetstream.Stream, release func()) {
	conn := brokertest.Connect(t)
	stream, err := conn.EnsureStream(t.Context(), streamConfig)
	require.NoError(t, err)
	reached, open := make(chan struct{}), make(chan struct{})
	c = broker.NewCommitter(gated{conn, sync.OnceFunc(func() { close(reached) }), open})
	c.Start(t.Context(), message("first"))
	<-reached
	return c, stream, func() { close(open) }
}

func requireStored(t *testing.T, stream jetstream.Stream, commit *broker.Commit, bodies ...string) (first uint64) {
	t.Helper()
	first, err := commit.Wait()
	require.NoError(t, err)
	for i, body := range bodies {
		msg, err := stream.GetMsg(t.Context(), first+uint64(i))
		require.NoError(t, err)
		require.Equal(t, body, string(msg.Data))
	}
	return first
}

func requireAbsent(t *testing.T, stream jetstream.Stream, subject string) {
	t.Helper()
	_, err := stream.GetLastMsgForSubject(t.Context(), "t."+subject)
	require.ErrorIs(t, err, jetstream.ErrMsgNotFound)
}

func TestCommitsKeepTheirOrderAcrossBatches(t *testing.T) {
	t.Parallel()
	c, stream, release := busyCommitter(t)
	commits := make([]*broker.Commit, broker.MaxCommit/3+10)
	for i := range commits {
		commits[i] = c.Start(t.Context(), message(fmt.Sprint("a", i)), message(fmt.Sprint("b", i)), message(fmt.Sprint("c", i)))
	}
	release()
	for i, commit := range commits {
		assert.EqualValues(t, 2+3*i, requireStored(t, stream, commit, fmt.Sprint("a", i), fmt.Sprint("b", i), fmt.Sprint("c", i)))
	}
}

func TestARefusalFailsOnlyItsOwnCommit(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		msg  *nats.Msg
		want error
	}{
		"conflict":  {broker.Expect(message("first"), 0), broker.ErrConflict},
		"too large": {&nats.Msg{Subject: "t.large", Header: nats.Header{}, Data: make([]byte, 2<<20)}, nats.ErrMaxPayload},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, stream, release := busyCommitter(t)
			var commits []*broker.Commit
			for i := range 7 {
				msgs := []*nats.Msg{broker.Expect(message(fmt.Sprint(i)), 0)}
				if i == 3 {
					msgs = append(msgs, tc.msg)
				}
				commits = append(commits, c.Start(t.Context(), msgs...))
			}
			release()

			var previous uint64
			for i, commit := range commits {
				if i == 3 {
					_, err := commit.Wait()
					require.ErrorIs(t, err, tc.want)
					continue
				}
				sequence := requireStored(t, stream, commit, fmt.Sprint(i))
				require.Greater(t, sequence, previous)
				previous = sequence
			}
			requireAbsent(t, stream, "3")
		})
	}
}

func TestTheFirstOfRivalCommitsWins(t *testing.T) {
	t.Parallel()
	c, stream, release := busyCommitter(t)
	winner := c.Start(t.Context(), broker.Supersede(broker.Expect(message("first"), 1)))
	loser := c.Start(t.Context(), broker.Expect(message("first"), 1))
	release()

	requireStored(t, stream, winner, "first")
	_, err := loser.Wait()
	require.ErrorIs(t, err, broker.ErrConflict)
	_, err = stream.GetMsg(t.Context(), 1)
	assert.ErrorIs(t, err, jetstream.ErrMsgNotFound, "it was superseded")
}

func TestAnAbandonedCommitIsNotWritten(t *testing.T) {
	t.Parallel()
	c, stream, release := busyCommitter(t)
	ctx, cancel := context.WithCancel(t.Context())
	abandoned, next := c.Start(ctx, message("abandoned")), c.Start(t.Context(), message("next"))
	cancel()
	release()

	_, err := abandoned.Wait()
	require.ErrorIs(t, err, context.Canceled)
	requireStored(t, stream, next, "next")
	requireAbsent(t, stream, "abandoned")
}

func TestAFullStreamSaysSoAndRecovers(t *testing.T) {
	t.Parallel()
	conn, config := brokertest.Connect(t), streamConfig
	config.MaxMsgs, config.Discard = 1, jetstream.DiscardNew
	stream, err := conn.EnsureStream(t.Context(), config)
	require.NoError(t, err)
	c := broker.NewCommitter(conn)
	requireStored(t, stream, c.Start(t.Context(), message("a")), "a")

	_, err = c.Start(t.Context(), message("b")).Wait()
	require.ErrorIs(t, err, broker.ErrFull)
	_, err = c.Start(t.Context(), message("b"), message("c")).Wait()
	require.ErrorIs(t, err, broker.ErrFull)

	require.NoError(t, stream.Purge(t.Context()))
	requireStored(t, stream, c.Start(t.Context(), message("b")), "b")
}
