package e2e

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/broker/limits"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// payroll offers payments to every submitter at once, and remembers which were accepted.
type payroll struct {
	*rig.Stack
	requests []*batonv1.SendTransactionRequest

	mu       sync.Mutex
	accepted map[string]*transaction
	refusals map[string]bool
}

func newPayroll(s *rig.Stack, n int) *payroll {
	p := &payroll{Stack: s, requests: payments(n), accepted: make(map[string]*transaction), refusals: make(map[string]bool)}
	for i, request := range p.requests {
		request.GetEvm().GasLimit = 21_000
		if i%25 == 24 { // which is stored in chunks
			request.GetEvm().Data, request.GetEvm().GasLimit = "0x"+strings.Repeat("00", 6000), 100_000
		}
	}
	return p
}

// offer sends the requests in one burst, and returns how many were refused.
func (p *payroll) offer(requests []*batonv1.SendTransactionRequest) (refused int) {
	var callers sync.WaitGroup
	for i, batch := range slices.Collect(slices.Chunk(requests, 50)) {
		client, ctx := batonv1.NewTransactionServiceClient(p.Submitters[i%len(p.Submitters)].Conn), p.Ctx()
		callers.Go(func() {
			response, err := client.BatchSendTransactions(ctx, &batonv1.BatchSendTransactionsRequest{Requests: batch})
			assert.NoError(p.T, err)
			p.mu.Lock()
			defer p.mu.Unlock()
			for _, result := range response.GetResults() {
				if tx := result.GetTransaction(); tx != nil {
					p.accepted[tx.RequestId] = tx
				} else if refused++; result.GetError().Reason == "STORE_FULL" {
					p.refusals[result.GetError().Message] = true
				}
			}
		})
	}
	callers.Wait()
	return refused
}

// insist offers what has not been accepted until all of it is.
func (p *payroll) insist() {
	rig.Until(p.T, "every request to be accepted", func() bool {
		left := slices.DeleteFunc(slices.Clone(p.requests), func(r *batonv1.SendTransactionRequest) bool { return p.accepted[r.RequestId] != nil })
		p.Chain.Mine(1)
		time.Sleep(500 * time.Millisecond)
		return p.offer(left) == 0
	})
}

// settle mines until nothing is live.
func (p *payroll) settle() {
	rig.Until(p.T, "every transaction to end", func() bool {
		p.Chain.Mine(1)
		time.Sleep(200 * time.Millisecond)
		response, err := p.ListRelayers(p.Ctx(), new(batonv1.ListRelayersRequest))
		return err == nil && response.Relayers[0].Queued+response.Relayers[0].InFlight == 0
	})
}

// paidOnce repeats every request, and then asks the chain.
func (p *payroll) paidOnce(canceledID string) {
	p.settle()
	assert.Zero(p.T, p.offer(p.requests), "a repeat needs no room")
	p.settle()
	for _, request := range p.requests {
		status, paid := confirmed, 1
		if request.RequestId == canceledID {
			status, paid = canceled, 0
		}
		assert.Equal(p.T, status, p.accepted[request.RequestId].Status)
		assert.EqualValues(p.T, paid, p.Chain.Balance(common.HexToAddress(request.GetEvm().To)).Int64())
	}
	assert.EqualValues(p.T, len(p.requests), p.Chain.Nonce(p.Key.Address))
}

func retentionWasCut(s *rig.Stack) {
	assert.True(s.T, slices.ContainsFunc(s.Pollers, func(poller *rig.Service) bool {
		return poller.Metric("baton_store_retention_cuts_total") > 0 && strings.Contains(poller.Log(), "retention was cut short")
	}))
}

func TestDayTwoAStoreAtItsLimitRefusesEarlyAndFreesItself(t *testing.T) {
	t.Parallel()
	const size = 3 << 20
	for name, c := range map[string]struct {
		rig.Options
		limit string
		set   func(*rig.Stack, int64)
	}{
		"stream":  {rig.Options{Submitters: 2, Pollers: 2}, "max_bytes", (*rig.Stack).LimitStream},
		"history": {rig.Options{}, "max_bytes", (*rig.Stack).LimitStream},
		"server":  {rig.Options{Submitters: 2}, "max_file_store", (*rig.Stack).LimitServers},
		"cluster": {rig.Options{NATS: 3}, "max_file_store", (*rig.Stack).LimitServers},
	} {
		t.Run(name, func(t *testing.T) {
			var receiver webhookReceiver
			c.Prepare, c.Policies = receiver.configure, rig.Keys{"max_in_flight": 1000}
			s := start(t, c.Options)
			c.set(s, size)
			for _, submitter := range s.Submitters {
				rig.Until(t, "the limit to be known", func() bool {
					return submitter.Metric("baton_store_limit", c.limit) > 0 && submitter.Metric("baton_store_limit", c.limit) <= size
				})
			}

			p := newPayroll(s, 800)
			rig.Until(t, "a restarted cluster to have its leaders", func() bool { return p.offer(p.requests[:1]) == 0 })
			s.Await(p.accepted[p.requests[0].RequestId], submitted)

			// With no blocks nothing finishes, so nothing can be pruned.
			require.Positive(t, p.offer(p.requests))
			t.Logf("%d accepted at first", len(p.accepted))
			require.Greater(t, len(p.accepted), 100)
			assert.Less(t, s.Stream("BATON_RECORDS").CachedInfo().State.Bytes, uint64(size/2))
			var some []*transaction
			for _, request := range p.requests {
				if tx := p.accepted[request.RequestId]; tx != nil && len(some) < 2 {
					some = append(some, s.Await(s.Submit(request), submitted))
				}
			}
			rig.Until(t, "the backlog to be signed", func() bool { return len(list(s, pending, sent)) == 0 })
			_, err := s.BumpTransaction(s.Ctx(), &batonv1.BumpTransactionRequest{Id: some[0].Id})
			require.NoError(t, err)
			s.AwaitAttempt(some[0], 2)
			s.AwaitAttempt(cancel(s, some[1]), 2)

			p.insist()
			p.paidOnce(some[1].RequestId)
			require.NotEmpty(t, p.refusals)
			for message := range p.refusals {
				require.Contains(t, message, "its limit "+c.limit, "NATS itself refused a request")
			}
			for _, service := range slices.Concat(s.Submitters, s.Pollers) {
				assert.NotRegexp(t, `the store is full: nats|the store was full`, service.Log(), "NATS refused a write")
			}
			retentionWasCut(s)
			rig.Until(t, "the webhook to hear of every end", func() bool {
				receiver.mu.Lock()
				defer receiver.mu.Unlock()
				ends := slices.DeleteFunc(slices.Clone(receiver.events), func(event webhookEvent) bool { return event.Payload.Kind != "FINISHED" })
				return len(ends) == len(p.requests)
			})
			oldest := s.Now(some[0])
			assert.Equal(t, s.DataDir == "", oldest.Pruned, "only a history keeps it whole")
		})
	}
}

func TestDayTwoAStoreThatIsPastItsLimitGetsOut(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*rig.Stack, int64){
		"stream": (*rig.Stack).LimitStream,
		"server": (*rig.Stack).LimitServers,
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, rig.Options{Pollers: 2})
			p := newPayroll(s, 800)
			require.Zero(t, p.offer(p.requests[:700]))
			p.settle()
			require.Zero(t, p.offer(p.requests[700:740]))
			rig.Until(t, "the last to be broadcast", func() bool { return len(list(s, submitted)) == 40 })

			for _, service := range slices.Concat(s.Submitters, s.Pollers) {
				service.Kill()
			}
			limit(s, int64(s.Stream("BATON_RECORDS").CachedInfo().State.Bytes/2))
			s.Submitters[0].Start()
			s.Submitters[0].AwaitReady()
			_, err := s.SendTransaction(s.Ctx(), p.requests[740])
			refused(t, err, codes.ResourceExhausted, "STORE_FULL")
			assert.Zero(t, p.offer(p.requests[:740]), "a repeat needs no room")
			rig.Until(t, "the metric", func() bool { return s.Submitters[0].Metric("baton_store_full") == 1 })
			assert.Regexp(t, `main +test +store full `, invokeBaton(s, "relayer list").exits(0).stdout())

			for _, poller := range s.Pollers {
				poller.Start()
			}
			p.insist()
			p.paidOnce("")
			retentionWasCut(s)
		})
	}
}

func TestDayTwoAServerIsNotChargedForCopiesOnOthers(t *testing.T) {
	const size = 500_000
	s := start(t, rig.Options{NATS: 3})
	conn, err := broker.Connect(s.NATSURL, 1, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	for name, replicas := range map[string]int{"single": 1, "neighbor": 3} {
		rig.Until(t, "a stream", func() bool {
			_, err := conn.CreateStream(s.Ctx(), jetstream.StreamConfig{Name: name, Replicas: replicas})
			return err == nil
		})
	}
	rig.Until(t, "a write", func() bool {
		_, err := conn.Publish(s.Ctx(), "neighbor", make([]byte, size), jetstream.WithMsgID("once"))
		return err == nil
	})
	rig.Until(t, "the account to count three copies, and the server one", func() bool {
		account, err := conn.AccountInfo(s.Ctx())
		if err != nil || account.Store < 3*size {
			return false
		}
		all, _ := (&limits.Reader{Conn: conn, Stream: "single"}).Read(s.Ctx(), false)
		return slices.ContainsFunc(all, func(l limits.Limit) bool { return l.Name == "max_file_store" && size < l.Used && l.Used < 2*size })
	})
}

func TestBothServicesShowTheirConnectionToNATS(t *testing.T) {
	s := start(t, rig.Options{NATS: 1})
	await := func(connected float64) {
		for _, service := range slices.Concat(s.Submitters, s.Pollers) {
			rig.Until(t, "the metric", func() bool { return service.Metric("baton_nats_connected") == connected })
		}
	}
	await(1)
	s.NATS[0].Kill()
	await(0)
	s.NATS[0].Start()
	await(1)
}
