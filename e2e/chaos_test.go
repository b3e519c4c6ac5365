package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

var (
	fullChaos = flag.Bool("chaos.full", false, "run 5,000 transfers on geth, in place of the short form")
	chaosSeed = flag.Uint64("chaos.seed", 1, "the seed of the faults and of the requests")
)

// TestChaos judges by the chain alone what became of requests that were sent
// while processes died and froze and providers misbehaved.
func TestChaos(t *testing.T) {
	transfers, duration := 300, 25*time.Second
	options := rig.Options{
		NATS: 3, Submitters: 2, Pollers: 2, Endpoints: 2, Signers: 2, Period: time.Second,
		Network: rig.Keys{"required_confirmations": 2, "resubmit_after_seconds": 5, "hash_recovery_after_seconds": 10},
	}
	if *fullChaos {
		transfers, duration, options.Node = 5000, 3*time.Minute, rig.Geth
	}
	s := start(t, options)
	t.Logf("seed %d", *chaosSeed)
	ctx, giveUp := context.WithTimeout(t.Context(), duration+5*time.Minute)
	defer giveUp()

	var (
		clients  sync.WaitGroup
		outcomes = make([]*transaction, transfers)
		random   = rand.New(rand.NewPCG(*chaosSeed, 0))
	)
	for i := range transfers {
		c := &chaosClient{t: t, s: s, replica: random.IntN(2)}
		wait, fate := duration*time.Duration(i)/time.Duration(transfers), random.IntN(100)
		clients.Go(func() {
			time.Sleep(wait)
			outcomes[i] = c.pay(ctx, fmt.Sprint("payout ", i), fate)
		})
	}
	faults := wreak(s, rand.New(rand.NewPCG(*chaosSeed, 1)), duration)
	clients.Wait()
	require.NoError(t, ctx.Err(), "not every request ended")

	tally, signed := make(map[string]int), make(map[common.Address]uint64)
	for _, tx := range outcomes {
		require.NotNil(t, tx)
		tally[record.StatusName(tx.Status)]++
		if want := map[bool]int{true: 1}[tx.Status == confirmed]; s.Paid(tx) != want {
			t.Errorf("executed %d times: %v", s.Paid(tx), tx)
		}
		if tx.GetEvm().Nonce != nil {
			signed[common.HexToAddress(tx.GetEvm().From)]++
		}
	}
	for _, key := range s.Keys {
		assert.Equal(t, signed[key.Address], s.Chain.Nonce(key.Address), "each nonce has one request, and none is empty")
	}
	assert.Greater(t, tally["CONFIRMED"], transfers*8/10)
	t.Logf("outcomes %v, after the faults %v and %d repeated calls", tally, faults, repeats.Load())
}

var repeats atomic.Int64

// chaosClient is a careful caller: it repeats a call, on the other replica, until it has an answer.
type chaosClient struct {
	t       *testing.T
	s       *rig.Stack
	replica int
}

var failFast = grpc.WaitForReady(false)

func (c *chaosClient) insist(ctx context.Context, call func(context.Context, batonv1.TransactionServiceClient) error) {
	for ; ctx.Err() == nil; c.replica++ {
		calling, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := call(calling, batonv1.NewTransactionServiceClient(c.s.Submitters[c.replica%2].Conn))
		cancel()
		if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
			assert.NoError(c.t, err)
			return
		}
		repeats.Add(1)
		time.Sleep(time.Second)
	}
}

// pay sends a transfer and follows it to its end. A few are canceled or bumped on the way.
func (c *chaosClient) pay(ctx context.Context, requestID string, fate int) (tx *transaction) {
	request := rig.Request(requestID, rig.Payment())
	c.insist(ctx, func(ctx context.Context, client batonv1.TransactionServiceClient) error {
		response, err := client.SendTransaction(ctx, request, failFast)
		tx = response.GetTransaction()
		return err
	})
	if tx == nil {
		return nil
	}
	c.insist(ctx, func(ctx context.Context, client batonv1.TransactionServiceClient) (err error) {
		if fate < 5 {
			_, err = client.CancelTransaction(ctx, &batonv1.CancelTransactionRequest{Id: tx.Id}, failFast)
		} else if fate < 10 {
			time.Sleep(200 * time.Millisecond)
			_, err = client.BumpTransaction(ctx, &batonv1.BumpTransactionRequest{Id: tx.Id}, failFast)
		}
		if status.Code(err) == codes.FailedPrecondition {
			return nil // too early or too late
		}
		return err
	})
	c.insist(ctx, func(ctx context.Context, client batonv1.TransactionServiceClient) error {
		watch, err := client.WatchTransaction(ctx, &batonv1.WatchTransactionRequest{Id: tx.Id}, failFast)
		for err == nil && !record.IsFinal(tx.Status) {
			var event *batonv1.WatchTransactionResponse
			if event, err = watch.Recv(); err == nil {
				assert.GreaterOrEqual(c.t, event.Transaction.Sequence, tx.Sequence, "the record went back")
				tx = event.Transaction
			}
		}
		return err
	})
	return tx
}
