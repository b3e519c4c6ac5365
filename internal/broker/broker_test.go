package broker_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/broker/brokertest"
	"github.com/batonrelay/baton/internal/broker/embedded"
	"github.com/batonrelay/baton/internal/broker/wire"
)

var quiet = slog.New(slog.DiscardHandler)

func TestEmbedRefusesOtherThanLoopback(t *testing.T) {
	t.Parallel()
	for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		_, err := embedded.Start(addr, t.TempDir(), quiet)
		assert.ErrorContains(t, err, "loopback only", addr)
	}
}

func TestEmbedLocksItsDirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, busy.Close()) }()
	_, err = embedded.Start(busy.Addr().String(), dir, quiet)
	require.ErrorContains(t, err, "start NATS on "+busy.Addr().String())

	server, err := embedded.Start("127.0.0.1:0", dir, quiet)
	require.NoError(t, err, "a failed start frees the directory")
	_, err = embedded.Start("127.0.0.1:0", dir, quiet)
	assert.ErrorContains(t, err, "another process is using")
	require.NoError(t, server.Close())
}

func TestAWriteFailsWhileTheServerIsAwayAndNeverLands(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server, err := embedded.Start("127.0.0.1:0", dir, quiet)
	require.NoError(t, err)
	url := server.URL()
	conn, err := broker.Connect(url, 1, quiet)
	require.NoError(t, err)
	defer conn.Close()
	stream, err := conn.EnsureStream(t.Context(), streamConfig)
	require.NoError(t, err)
	c := broker.NewCommitter(conn)
	before := c.Start(t.Context(), message("before"))
	requireStored(t, stream, before, "before")

	require.NoError(t, server.Close())
	require.Eventually(t, conn.Conn().IsReconnecting, time.Minute, 10*time.Millisecond)
	_, err = c.Start(t.Context(), message("during")).Wait()
	require.ErrorIs(t, err, broker.ErrUnavailable)

	server, err = embedded.Start(strings.TrimPrefix(url, "nats://"), dir, quiet)
	require.NoError(t, err)
	defer func() { require.NoError(t, server.Close()) }()
	require.Eventually(t, conn.Conn().IsConnected, time.Minute, 10*time.Millisecond)
	requireStored(t, stream, c.Start(t.Context(), message("after")), "after")
	requireStored(t, stream, before, "before")
	requireAbsent(t, stream, "during")
}

func TestEnsureStreamKeepsTuningAndRefusesANewerFormat(t *testing.T) {
	t.Parallel()
	conn := brokertest.Connect(t)
	stream, err := conn.EnsureStream(t.Context(), streamConfig)
	require.NoError(t, err)
	config := stream.CachedInfo().Config
	require.Equal(t, strconv.Itoa(wire.Format), config.Metadata["baton.format"])

	config.MaxBytes = 1 << 20
	_, err = conn.UpdateStream(t.Context(), config)
	require.NoError(t, err)
	stream, err = conn.EnsureStream(t.Context(), streamConfig)
	require.NoError(t, err)
	assert.Equal(t, config.MaxBytes, stream.CachedInfo().Config.MaxBytes)

	config.Metadata["baton.format"] = strconv.Itoa(wire.Format + 1)
	_, err = conn.UpdateStream(t.Context(), config)
	require.NoError(t, err)
	_, err = conn.EnsureStream(t.Context(), streamConfig)
	assert.ErrorIs(t, err, wire.ErrNewerFormat)
}

func TestClassify(t *testing.T) {
	t.Parallel()
	require.NoError(t, broker.Classify(nil))
	assert.Equal(t, context.Canceled, broker.Classify(context.Canceled))
	for err, want := range map[error]error{
		&jetstream.APIError{ErrorCode: 10071}:                                         broker.ErrConflict,
		&jetstream.APIError{ErrorCode: 10164}:                                         broker.ErrConflict,
		&jetstream.APIError{ErrorCode: 10047}:                                         broker.ErrFull,
		&jetstream.APIError{ErrorCode: 10077, Description: "no space left on device"}: broker.ErrFull,
		&jetstream.APIError{ErrorCode: 10077, Description: "store is closed"}:         broker.ErrUnavailable,
		nats.ErrNoResponders:                                                          broker.ErrUnavailable,
		context.DeadlineExceeded:                                                      broker.ErrUnavailable,
	} {
		assert.ErrorIs(t, broker.Classify(err), want, "%v", err)
	}
}

func TestPersist(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		passing, fatal := errors.New("passing"), errors.New("fatal")
		steps := func(results ...error) func() error {
			return func() (err error) {
				err, results = results[0], results[1:]
				return err
			}
		}
		assert.NoError(t, broker.Persist(t.Context(), quiet, "work", steps(passing, passing, nil), fatal))
		assert.ErrorIs(t, broker.Persist(t.Context(), quiet, "work", steps(passing, fatal), fatal), fatal)

		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Second)
		defer cancel()
		var log strings.Builder
		assert.ErrorIs(t, broker.Persist(ctx, slog.New(slog.NewTextHandler(&log, nil)), "work", func() error { return passing }), context.DeadlineExceeded)
		assert.Equal(t, 3, strings.Count(log.String(), "cannot work"), "once a minute")
	})
}
