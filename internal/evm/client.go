// Package evm reads from and broadcasts to EVM chains, through endpoints that
// may be slow, stale or wrong.
//
// It decodes replies into small structs of its own, because blocks on some
// chains hold transaction types that go-ethereum's cannot.
package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/pkg/batonv1"
)

const (
	// hedgeAfter is how long an endpoint may be silent before the next is asked too.
	hedgeAfter = 2 * time.Second
	// probeInterval is how often a client in use looks at all of its endpoints.
	probeInterval = 5 * time.Second
	// maxLagTime is how far behind the best endpoint another may be, at the
	// chain's usual block time. A lag of minLagBlocks is always allowed.
	maxLagTime   = 5 * time.Second
	minLagBlocks = 2
)

// client spreads calls over a network's endpoints.
type client struct {
	endpoints []*endpoint
	maxLag    uint64
	probed    atomic.Int64 // Unix nanoseconds

	closed context.Context
	stop   context.CancelFunc
	probes sync.WaitGroup
}

func newClient(network config.Network, urls []config.Endpoint, log *slog.Logger) (*client, error) {
	if len(urls) == 0 {
		return nil, errors.New("it has no rpc_urls")
	}
	c := &client{maxLag: minLagBlocks}
	if network.AverageBlocktime > 0 {
		c.maxLag = max(minLagBlocks, uint64(maxLagTime/network.AverageBlocktime))
	}
	for _, url := range urls {
		e, err := newEndpoint(url, network.EVM.ChainID, log)
		if err != nil {
			return nil, err
		}
		c.endpoints = append(c.endpoints, e)
	}
	c.closed, c.stop = context.WithCancel(context.Background())
	return c, nil
}

func (c *client) close() {
	c.stop()
	c.probes.Wait()
	for _, e := range c.endpoints {
		e.transport.CloseIdleConnections()
	}
}

// ask runs request on one endpoint after another, best first, until one succeeds
// or gives a verdict. An endpoint that is slow is not abandoned, only joined by
// the next, so request must be safe to run twice.
func ask[T any](ctx context.Context, c *client, request func(context.Context, *endpoint) (T, error)) (zero T, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.closed, cancel)()
	if len(c.endpoints) == 1 {
		return try(ctx, c.endpoints[0], request)
	}

	type outcome struct {
		value T
		err   error
	}
	var (
		untried  = c.ranked()
		outcomes = make(chan outcome, len(untried))
		failure  error
		slow     *endpoint
	)
	for running := 0; len(untried) > 0 || running > 0; {
		var hedge <-chan time.Time
		if len(untried) > 0 {
			e := untried[0]
			slow, untried, running, hedge = e, untried[1:], running+1, time.After(hedgeAfter)
			go func() {
				value, err := try(ctx, e, request)
				outcomes <- outcome{value, err}
			}()
		}
		select {
		case <-hedge:
			slow.failed(fmt.Errorf("no answer in %s", hedgeAfter))
		case o := <-outcomes:
			if o.err == nil || errors.As(o.err, new(verdict)) {
				return o.value, o.err
			}
			if running--; failure == nil || tells(o.err) > tells(failure) {
				failure = o.err
			}
		}
	}
	return zero, failure
}

// ranked orders the endpoints by health, and at random by weight among equals.
// None is left out: a rest is only a preference.
func (c *client) ranked() []*endpoint {
	c.probe()
	type candidate struct {
		*endpoint
		rank int
		draw float64
	}
	floor := c.lagFloor()
	candidates := make([]candidate, len(c.endpoints))
	for i, e := range c.endpoints {
		candidates[i] = candidate{e, e.rank(floor), rand.ExpFloat64() / float64(e.weight)}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.draw, b.draw))
	})
	ranked := make([]*endpoint, len(candidates))
	for i, candidate := range candidates {
		ranked[i] = candidate.endpoint
	}
	return ranked
}

// lagFloor is the lowest head that does not count as lagging.
func (c *client) lagFloor() uint64 {
	var best uint64
	for _, e := range c.endpoints {
		best = max(best, e.recentHead())
	}
	return best - min(best, c.maxLag)
}

// probe reads every endpoint's head in the background, which finds those that
// lag and those that have recovered without making a real call wait.
func (c *client) probe() {
	last, now := c.probed.Load(), time.Now().UnixNano()
	if now-last < int64(probeInterval) || c.closed.Err() != nil || !c.probed.CompareAndSwap(last, now) {
		return
	}
	for _, e := range c.endpoints {
		c.probes.Go(func() { e.probe(c.closed) })
	}
}

func (c *client) describe() []*batonv1.Endpoint {
	floor := c.lagFloor()
	described := make([]*batonv1.Endpoint, len(c.endpoints))
	for i, e := range c.endpoints {
		described[i] = e.describe(floor)
	}
	return described
}

// checked is a reply that can tell whether it is whole.
type checked interface{ check() error }

// call makes one call whose answer must not be null.
func call[T any](ctx context.Context, c *client, method string, args ...any) (T, error) {
	return ask(ctx, c, func(ctx context.Context, e *endpoint) (T, error) {
		return need[T](ctx, e, method, args...)
	})
}

func need[T any](ctx context.Context, e *endpoint, method string, args ...any) (value T, err error) {
	var reply *T
	if err := e.call(ctx, &reply, method, args...); err != nil {
		return value, err
	}
	if reply == nil {
		return value, fmt.Errorf("%s: %w", method, errNull)
	}
	if c, ok := any(reply).(checked); ok {
		if err := c.check(); err != nil {
			return value, fmt.Errorf("%s: %w", method, err)
		}
	}
	return *reply, nil
}
