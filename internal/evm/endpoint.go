package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"
	"golang.org/x/time/rate"

	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/internal/fresh"
)

const (
	callTimeout = 10 * time.Second
	// chainIDAge is how long an endpoint's chain id is trusted.
	chainIDAge = time.Minute
	// maxBatch is the most calls in a batch, until an endpoint shows a lower
	// limit. That is remembered for limitMemory.
	maxBatch    = 100
	limitMemory = 10 * time.Minute
)

// endpoint is one URL and what is known of it.
type endpoint struct {
	name      string // safe to show
	weight    int
	chainID   uint64
	rpc       *rpc.Client
	transport *transport
	budget    *rate.Limiter
	scrubber  *strings.Replacer
	served    fresh.Value[uint64] // its chain id
	log       *slog.Logger

	mu sync.Mutex
	health
	calls        map[tally]uint64
	batchLimit   int
	batchLimited time.Time
}

func newEndpoint(url config.Endpoint, chainID uint64, log *slog.Logger) (*endpoint, error) {
	e := &endpoint{
		name: config.Redact(url.URL), weight: url.Weight, chainID: chainID,
		transport: newTransport(), budget: rate.NewLimiter(rate.Inf, maxBatch), scrubber: newScrubber(url.URL),
	}
	e.log = log.With("endpoint", e.name)
	if url.RequestsPerSecond > 0 {
		e.budget = rate.NewLimiter(rate.Limit(url.RequestsPerSecond), url.RequestsPerSecond)
	}
	var err error
	if e.rpc, err = rpc.DialOptions(context.Background(), url.URL, rpc.WithHTTPClient(&http.Client{Transport: e.transport})); err != nil {
		return nil, fmt.Errorf("endpoint %s: %w", e.name, e.scrub(err))
	}
	return e, nil
}

// try runs a request on an endpoint that serves the right chain, and notes how it went.
func try[T any](ctx context.Context, e *endpoint, request func(context.Context, *endpoint) (T, error)) (value T, err error) {
	if err = e.verify(ctx); err == nil {
		value, err = request(ctx, e)
	}
	switch {
	case err == nil || errors.As(err, new(verdict)):
		e.succeeded()
		return value, err
	case ctx.Err() == nil && blames(err):
		e.failed(err)
	}
	return value, fmt.Errorf("%s: %w", e.name, err)
}

func (e *endpoint) verify(ctx context.Context) error {
	served, err := e.served.Get(ctx, chainIDAge, func(ctx context.Context) (uint64, error) {
		id, err := need[hexutil.Uint64](ctx, e, "eth_chainId")
		if err == nil {
			e.serves(uint64(id))
		}
		return uint64(id), err
	})
	if err != nil {
		// Not wrapped: it says nothing about the request that was to follow.
		return errors.New(err.Error())
	}
	if served != e.chainID {
		return fmt.Errorf("it serves chain %d, not %d", served, e.chainID)
	}
	return nil
}

// admit waits for the endpoint's budget and for a Retry-After that is short.
func (e *endpoint) admit(ctx context.Context, calls int) error {
	if wait := e.transport.holdoff(); wait > hedgeAfter {
		return fmt.Errorf("it asked for no calls for another %s", wait.Round(time.Second))
	} else if wait > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := e.budget.WaitN(ctx, calls); err != nil {
		return fmt.Errorf("its requests_per_second are used up: %w", err)
	}
	return nil
}

func (e *endpoint) call(ctx context.Context, reply any, method string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := e.admit(ctx, 1); err != nil {
		return err
	}
	err := e.rpc.CallContext(ctx, reply, method, args...)
	e.count(method, err)
	return e.scrub(err)
}

// batch makes calls in order, in batches as large as the endpoint takes. Each
// call gets its own error; the returned one means that the rest were not made.
func (e *endpoint) batch(ctx context.Context, calls []rpc.BatchElem) error {
	for len(calls) > 0 {
		part := calls[:min(len(calls), e.batchSize())]
		err := e.sendBatch(ctx, part)
		if len(part) > 1 && refusesBatch(err, part) {
			e.limitBatches(len(part) / 2)
			continue
		}
		if err != nil {
			return err
		}
		calls = calls[len(part):]
	}
	return nil
}

func (e *endpoint) sendBatch(ctx context.Context, calls []rpc.BatchElem) error {
	if only := &calls[0]; len(calls) == 1 {
		if only.Error = e.call(ctx, only.Result, only.Method, only.Args...); !fromNode(only.Error) {
			return only.Error
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := e.admit(ctx, len(calls)); err != nil {
		return err
	}
	for i := range calls {
		calls[i].Error = nil
	}
	err := e.rpc.BatchCallContext(ctx, calls)
	for i := range calls {
		e.count(calls[i].Method, cmp.Or(err, calls[i].Error))
		calls[i].Error = e.scrub(calls[i].Error)
	}
	return e.scrub(err)
}

func (e *endpoint) batchSize() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.batchLimited) > limitMemory {
		e.batchLimit = maxBatch
	}
	return min(e.batchLimit, e.budget.Burst())
}

func (e *endpoint) limitBatches(size int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.batchLimit, e.batchLimited = min(e.batchLimit, size), time.Now()
}
