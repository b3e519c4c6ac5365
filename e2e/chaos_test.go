package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/big"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/params"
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

const (
	chaosDepth   = 4
	chaosCap     = 100 * params.GWei
	chaosNoopCap = 200 * params.GWei
)

// TestChaos judges by the chain alone what became of requests, and what they cost, while
// processes died and froze, providers lied, blocks were undone and the store was rolled back.
func TestChaos(t *testing.T) { chaos(t, nil) }

func TestChaosOnRedis(t *testing.T) { chaos(t, rig.Redis) }

func TestChaosOnRabbitMQ(t *testing.T) { chaos(t, rig.RabbitMQ) }

func chaos(t *testing.T, checkQueue func(testing.TB) *rig.Broker) {
	transfers, duration := 300, 30*time.Second
	options := rig.Options{
		NATS: 3, Submitters: 2, Pollers: 2, Endpoints: 2, Signers: 2, Period: time.Second, CheckQueue: checkQueue,
		Network:  rig.Keys{"required_confirmations": chaosDepth, "resubmit_after_seconds": 5, "hash_recovery_after_seconds": 10},
		Policies: rig.Keys{"gas_price_cap": chaosCap, "noop_price_cap": chaosNoopCap},
	}
	if *fullChaos {
		transfers, duration, options.Node = 5000, 3*time.Minute, rig.GethWithoutLocals
	}
	s := start(t, options)
	t.Logf("seed %d", *chaosSeed)
	t.Cleanup(func() { keepEvidence(t, s) })
	ctx, giveUp := context.WithTimeout(t.Context(), duration+6*time.Minute)
	defer giveUp()
	fortune := s.Chain.Balance(s.Key.Address)

	var (
		sending, following sync.WaitGroup
		rolledBack         = make(chan struct{})
		outcomes           = make([]*transaction, transfers)
		random             = rand.New(rand.NewPCG(*chaosSeed, 0))
	)
	for i := range transfers {
		c := &chaosClient{t: t, s: s, replica: random.IntN(2), request: rig.Request(fmt.Sprint("payout ", i), rig.Payment())}
		wait, fate := duration*time.Duration(i)/time.Duration(transfers), random.IntN(100)
		sending.Go(func() {
			time.Sleep(wait)
			c.send(ctx)
			c.amend(ctx, fate)
			following.Go(func() {
				<-rolledBack // after which it may have to be sent again
				outcomes[i] = c.follow(ctx)
			})
		})
	}
	faults, backup := make(map[string]int), filepath.Join(t.TempDir(), "backup")
	harm := rand.New(rand.NewPCG(*chaosSeed, 1))
	wreak(s, harm, duration/3, faults)
	insistOn(t, s, "backup", backup)
	wreak(s, harm, duration/6, faults)
	c := &chaosClient{t: t, s: s, request: rig.Request("surely forgotten", rig.Payment())}
	c.send(ctx)
	for s.Paid(c.tx) == 0 { // it is behind the whole backlog
		require.NoError(t, ctx.Err(), "no payment that the backup lacks was made")
		time.Sleep(100 * time.Millisecond)
	}
	heal := mislead(s, harm)
	rollBack(t, s, backup)
	close(rolledBack)
	time.Sleep(3 * time.Second) // while the keys are first compared with the chain
	heal()
	wreak(s, harm, duration/2, faults)
	sending.Wait()
	following.Wait()
	outcomes = append(outcomes, c.follow(ctx))
	outcomes = append(outcomes, payFromEachKey(ctx, t, s)...)
	if ctx.Err() != nil {
		open := slices.DeleteFunc(outcomes, func(tx *transaction) bool { return record.IsFinal(tx.GetStatus()) })
		t.Fatalf("%d requests did not end. The first: %v\nThe keys: %v", len(open), open[:min(len(open), 5)], s.Describe().Keys)
	}

	tally := make(map[string]int)
	for _, tx := range outcomes {
		require.NotNil(t, tx)
		tally[strings.TrimSuffix(record.StatusName(tx.Status)+" "+tx.Reason.String(), " REASON_UNSPECIFIED")]++
		if want := map[bool]int{true: 1}[tx.Status == confirmed]; s.Paid(tx) != want {
			t.Errorf("%s (%s, to %s) is %s (%s) at nonce %d, and was executed %d times",
				tx.RequestId, tx.Id, tx.GetEvm().GetTo(), tx.Status, tx.Reason, tx.GetEvm().GetNonce(), s.Paid(tx))
		}
	}
	t.Logf("outcomes %v, after the faults %v and %d repeated calls", tally, faults, repeats.Load())
	assert.Greater(t, tally["CONFIRMED"]+tally["CONFIRMED REASON_EXECUTED_EXTERNALLY"], transfers*8/10)
	assert.Positive(t, tally["CONFIRMED REASON_EXECUTED_EXTERNALLY"], "the rollback forgot no payment")
	if checkQueue != nil {
		assert.Positive(t, faults["broker emptied"])
		assert.Zero(t, s.Stream("BATON_CHECKS").CachedInfo().State.LastSeq, "a check rode JetStream")
	}
	judgeFees(t, s, fortune, transfers)
}

// payFromEachKey shows that nothing has left a key stuck.
func payFromEachKey(ctx context.Context, t *testing.T, s *rig.Stack) (outcomes []*transaction) {
	var clients []*chaosClient
	for used := make(map[string]bool); len(used) < len(s.Keys) && ctx.Err() == nil; {
		c := &chaosClient{t: t, s: s, request: rig.Request(fmt.Sprint("afterward ", len(clients)), rig.Payment())}
		c.send(ctx)
		clients, used[c.tx.GetEvm().GetFrom()] = append(clients, c), true
	}
	for _, c := range clients {
		outcomes = append(outcomes, c.follow(ctx))
	}
	return outcomes
}

// judgeFees holds every transaction in a block to its cap, and the keys' losses to the sum of those caps.
func judgeFees(t *testing.T, s *rig.Stack, fortune *big.Int, transfers int) {
	var payments, noops int64
	head := s.Chain.Head()
	for number := range head + 1 {
		block, err := s.Chain.BlockByNumber(t.Context(), new(big.Int).SetUint64(number))
		require.NoError(t, err)
		for _, tx := range block.Transactions() {
			limit := int64(chaosCap)
			if tx.Value().Sign() == 0 {
				limit, noops = chaosNoopCap, noops+1
			} else {
				payments++
			}
			assert.LessOrEqual(t, tx.GasFeeCap().Cmp(big.NewInt(limit)), 0, "%s offers %s", tx.Hash(), tx.GasFeeCap())
		}
	}
	fees := big.NewInt(-payments) // of 1 wei each
	for _, key := range s.Keys {
		balance, err := s.Chain.BalanceAt(t.Context(), key.Address, new(big.Int).SetUint64(head))
		require.NoError(t, err)
		fees.Add(fees, fortune).Sub(fees, balance)
	}
	allowed := new(big.Int).Mul(big.NewInt(payments*chaosCap+noops*chaosNoopCap), big.NewInt(int64(params.TxGas)))
	t.Logf("%d payments and %d no-ops cost %s wei; the caps allow %s", payments, noops, fees, allowed)
	assert.LessOrEqual(t, fees.Cmp(allowed), 0)
	assert.Less(t, noops, int64(transfers/5), "a twentieth are canceled")
}

var repeats atomic.Int64

// chaosClient is a careful caller: it repeats a call, on the other replica, until it has an answer.
type chaosClient struct {
	t       *testing.T
	s       *rig.Stack
	replica int
	request *batonv1.SendTransactionRequest
	tx      *transaction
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

func (c *chaosClient) send(ctx context.Context) {
	c.insist(ctx, func(ctx context.Context, client batonv1.TransactionServiceClient) error {
		response, err := client.SendTransaction(ctx, c.request, failFast)
		c.tx = response.GetTransaction()
		return err
	})
}

// amend cancels or bumps a few.
func (c *chaosClient) amend(ctx context.Context, fate int) {
	c.insist(ctx, func(ctx context.Context, client batonv1.TransactionServiceClient) (err error) {
		if fate < 5 {
			_, err = client.CancelTransaction(ctx, &batonv1.CancelTransactionRequest{Id: c.tx.GetId()}, failFast)
		} else if fate < 10 {
			time.Sleep(200 * time.Millisecond)
			_, err = client.BumpTransaction(ctx, &batonv1.BumpTransactionRequest{Id: c.tx.GetId()}, failFast)
		}
		if code := status.Code(err); code == codes.FailedPrecondition || code == codes.NotFound {
			return nil // too early, too late, or rolled back
		}
		return err
	})
}

// follow repeats the request and follows it to its end. Each has a recipient of its
// own, so a transaction that looks like it was it.
func (c *chaosClient) follow(ctx context.Context) *transaction {
	c.send(ctx)
	tx := c.tx
	if tx == nil {
		return nil
	}
	c.insist(ctx, func(ctx context.Context, client batonv1.TransactionServiceClient) error {
		watch, err := client.WatchTransaction(ctx, &batonv1.WatchTransactionRequest{Id: tx.Id}, failFast)
		for err == nil && !record.IsFinal(tx.Status) {
			var event *batonv1.WatchTransactionResponse
			if event, err = watch.Recv(); err != nil {
				break
			}
			assert.GreaterOrEqual(c.t, event.Transaction.Sequence, tx.Sequence, "the record went back")
			if tx = event.Transaction; tx.Reason == duplicate {
				// Until its transaction is found and final, this is refused, and the watch times out.
				_, _ = client.ResolveTransaction(ctx, &batonv1.ResolveTransactionRequest{Id: tx.Id, Resolution: batonv1.Resolution_RESOLUTION_EXECUTED}, failFast)
			}
		}
		return err
	})
	return tx
}
