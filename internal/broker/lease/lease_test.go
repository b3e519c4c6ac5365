package lease

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/broker/brokertest"
)

// replica competes for a lease until it is stopped.
type replica struct {
	terms   atomic.Int32
	working atomic.Bool
	stop    func()
}

func compete(t *testing.T, conn *broker.Conn, name string) *replica {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	r := &replica{stop: func() { cancel(); running.Wait() }}
	t.Cleanup(r.stop)
	running.Go(func() {
		New(conn, slog.New(slog.DiscardHandler)).Hold(ctx, name, func(ctx context.Context) {
			r.terms.Add(1)
			r.working.Store(true)
			<-ctx.Done()
			r.working.Store(false)
		})
	})
	return r
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 10*time.Millisecond)
}

func leases(t *testing.T, conn *broker.Conn) jetstream.KeyValue {
	kv, err := conn.KeyValue(t.Context(), bucket)
	require.NoError(t, err)
	return kv
}

func TestOneHolderUntilItLetsGo(t *testing.T) {
	t.Parallel()
	conn := brokertest.Connect(t)
	first := compete(t, conn, "job")
	eventually(t, first.working.Load)
	second := compete(t, conn, "job")

	kv := leases(t, conn)
	eventually(t, func() bool {
		const renewals = uint64(ttl/pace) + 1
		entry, err := kv.Get(t.Context(), "job")
		return err == nil && entry.Revision() > renewals
	})
	assert.EqualValues(t, 1, first.terms.Load())
	assert.Zero(t, second.terms.Load())

	first.stop()
	eventually(t, second.working.Load)
	watch, err := kv.Watch(t.Context(), "job", jetstream.UpdatesOnly())
	require.NoError(t, err)
	second.stop()
	eventually(t, func() bool { return (<-watch.Updates()).Operation() == jetstream.KeyValueDelete }) // an expiry sends nothing
}

func TestNamesAreIndependent(t *testing.T) {
	t.Parallel()
	conn := brokertest.Connect(t)
	a, b := compete(t, conn, "a"), compete(t, conn, "b")
	eventually(t, func() bool { return a.working.Load() && b.working.Load() })
}

func TestAnOustedHolderStopsAndOutlastsADeadRival(t *testing.T) {
	t.Parallel()
	conn := brokertest.Connect(t)
	r := compete(t, conn, "job")
	eventually(t, r.working.Load)

	_, err := leases(t, conn).Put(t.Context(), "job", []byte("a rival that never renews"))
	require.NoError(t, err)
	eventually(t, func() bool { return !r.working.Load() })
	eventually(t, r.working.Load)
}

func TestARenewalWhoseAnswerWasLostEndsNothing(t *testing.T) {
	t.Parallel()
	conn := brokertest.Connect(t)
	r := compete(t, conn, "job")
	eventually(t, r.working.Load)

	kv := leases(t, conn)
	held, err := kv.Get(t.Context(), "job")
	require.NoError(t, err)
	unheard, err := kv.Put(t.Context(), "job", held.Value())
	require.NoError(t, err)
	eventually(t, func() bool {
		entry, err := kv.Get(t.Context(), "job")
		return err == nil && entry.Revision() > unheard+1
	})
	assert.EqualValues(t, 1, r.terms.Load())
}

func TestADeletedBucketComesBack(t *testing.T) {
	t.Parallel()
	conn := brokertest.Connect(t)
	r := compete(t, conn, "job")
	eventually(t, r.working.Load)

	require.NoError(t, conn.DeleteKeyValue(t.Context(), bucket))
	eventually(t, func() bool { return r.terms.Load() > 1 })
}

func TestOnlyALeaseThatIsRenewedCountsAsHeld(t *testing.T) {
	t.Parallel()
	conn := brokertest.Connect(t)
	anyHeld := func() bool {
		held, err := AnyHeld(t.Context(), conn)
		require.NoError(t, err)
		return held
	}
	assert.False(t, anyHeld())
	r := compete(t, conn, "key.1")
	eventually(t, r.working.Load)
	assert.True(t, anyHeld())

	r.stop()
	_, err := leases(t, conn).Put(t.Context(), "job", []byte("a holder that has died"))
	require.NoError(t, err)
	assert.False(t, anyHeld())
}
