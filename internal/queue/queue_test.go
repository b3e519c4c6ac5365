package queue

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/broker/brokertest"
	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/internal/record"
)

const (
	patience = time.Minute
	poll     = 10 * time.Millisecond
	network  = "fast"
)

func newQueue(t *testing.T) *Queue {
	q := New(brokertest.Connect(t), slog.New(slog.DiscardHandler))
	require.NoError(t, q.Open(t.Context()))
	return q
}

// newRecord is due for its first check at once, and for another every second.
func newRecord() *record.Record {
	return &record.Record{
		Id: record.NewID("main", ""), NetworkType: config.TypeEVM, Network: network,
		CreatedAt: timestamppb.Now(), RetryDelaySeconds: new(uint32(1)),
	}
}

// background runs work until stop is called or the test ends.
func background(t *testing.T, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func receive[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		require.FailNow(t, "nothing was delivered")
	}
	return value
}

func open(t *testing.T, q *Queue, config jetstream.StreamConfig) jetstream.Stream {
	t.Helper()
	stream, err := q.conn.Stream(t.Context(), config.Name)
	require.NoError(t, err)
	return stream
}

func requireLength(t *testing.T, q *Queue, config jetstream.StreamConfig, want uint64) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		stream, err := q.conn.Stream(t.Context(), config.Name)
		require.NoError(c, err)
		assert.Equal(c, want, stream.CachedInfo().State.Msgs)
	}, patience, poll)
}

func TestATransactionHasOneLiveCheck(t *testing.T) {
	t.Parallel()
	q, a, b, c := newQueue(t), newRecord(), newRecord(), newRecord()
	require.NoError(t, q.Enqueue(t.Context(), a))
	require.NoError(t, q.Enqueue(t.Context(), a, b, a, b))
	requireLength(t, q, checksStream, 2)

	checked, err := q.Checked(t.Context())
	require.NoError(t, err)
	assert.Equal(t, map[string]bool{a.Id: true, b.Id: true}, checked)
	for tx, want := range map[*record.Record]bool{a: true, c: false} {
		has, err := q.HasCheck(t.Context(), tx)
		require.NoError(t, err)
		assert.Equal(t, want, has)
	}
}

func TestAChecksHeadersAreReadable(t *testing.T) {
	t.Parallel()
	q, set, unset := newQueue(t), newRecord(), newRecord()
	set.CreatedAt, set.InitialDelaySeconds = timestamppb.New(time.Date(2025, 1, 2, 3, 4, 5, 0, time.UTC)), 3
	unset.RetryDelaySeconds = nil
	require.NoError(t, q.Enqueue(t.Context(), set, unset))

	msg, err := open(t, q, checksStream).GetLastMsgForSubject(t.Context(), "baton.check.evm.fast."+set.Id)
	require.NoError(t, err)
	for name, want := range map[string]string{
		"Baton-Type": "baton.v1.StatusCheck", "Baton-Format": "1", "Baton-Transaction-Id": set.Id,
		"Baton-Not-Before": "2025-01-02T03:04:08Z", "Baton-Retry-Delay-Seconds": "1",
	} {
		assert.Equal(t, want, msg.Header.Get(name), name)
	}
	msg, err = open(t, q, checksStream).GetLastMsgForSubject(t.Context(), "baton.check.evm.fast."+unset.Id)
	require.NoError(t, err)
	assert.NotContains(t, msg.Header, "Baton-Retry-Delay-Seconds")
}

func TestEachNetworkGetsOnlyItsOwnChecks(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	var txs []*record.Record
	for _, name := range []string{"a", "a.b", "*", ">", "a b/../é\r\n", strings.Repeat("長", 64)} {
		tx := newRecord()
		tx.Network = name
		assert.Len(t, strings.Split(checkSubject(tx.NetworkType, name, tx.Id), "."), 5)
		txs = append(txs, tx)
	}
	namesake := newRecord()
	namesake.NetworkType, namesake.Network = config.TypeSolana, "a"
	txs = append(txs, namesake)
	require.NoError(t, q.Enqueue(t.Context(), txs...))

	for i, tx := range txs {
		outcomes, stop := serve(t, q, Checker{NetworkType: tx.NetworkType, Network: tx.Network, Check: always(nil)})
		assert.Equal(t, tx.Id, receive(t, outcomes).TransactionID)
		stop()
		requireLength(t, q, checksStream, uint64(len(txs)-i-1))
	}
}
