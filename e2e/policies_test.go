package e2e

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/batonrelay/baton/e2e/proxy"
	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/internal/queue"
	"github.com/batonrelay/baton/pkg/batonv1"
)

func TestPoliciesRefuseByName(t *testing.T) {
	to := rig.Payment().To
	s := start(t, rig.Options{Policies: rig.Keys{
		"whitelist_receivers": []string{to}, "gas_price_cap": 5e9, "max_value": 10, "allowed_selectors": []string{"transfer(address,uint256)"},
	}})
	tx := s.Await(s.Send(&batonv1.EvmPayload{To: to, Value: "10"}), submitted)
	for _, bad := range []struct {
		policy  string
		payload *batonv1.EvmPayload
	}{
		{"whitelist_receivers", rig.Payment()},
		{"whitelist_receivers", &batonv1.EvmPayload{Data: "0xa9059cbb"}},
		{"gas_price_cap", &batonv1.EvmPayload{To: to, GasPrice: "5000000001"}},
		{"max_value", &batonv1.EvmPayload{To: to, Value: "11"}},
		{"allowed_selectors", &batonv1.EvmPayload{To: to, Data: "0x095ea7b3"}},
		{"allowed_selectors", &batonv1.EvmPayload{To: to, Data: "0xa9059c"}},
	} {
		_, err := s.SendTransaction(s.Ctx(), rig.Request("", bad.payload))
		assert.Equal(t, bad.policy, refused(t, err, codes.FailedPrecondition, "POLICY")["policy"])
		_, err = replace(s, tx, bad.payload)
		assert.ErrorContains(t, err, "policy "+bad.policy)
	}
	s.MineUntil(s.Send(&batonv1.EvmPayload{To: to, Data: "0xa9059cbb" + strings.Repeat("00", 3000)}), confirmed)
}

func TestPolicyIsCheckedAgainBeforeSigning(t *testing.T) {
	s := start(t, rig.Options{Policies: rig.Keys{"max_in_flight": 1}})
	txs := s.Pay(2)
	s.Await(txs[0], submitted)
	s.Relayer["policies"] = rig.Keys{"max_value": 0}
	s.WriteConfig()
	s.Submitters[0].Restart()

	assert.Contains(t, s.Await(txs[1], failed).Message, "max_value")
	_, err := s.BumpTransaction(s.Ctx(), &batonv1.BumpTransactionRequest{Id: txs[0].Id})
	require.NoError(t, err)
	assert.Equal(t, batonv1.AttemptKind_ATTEMPT_KIND_NOOP, s.AwaitAttempt(txs[0], 2).GetEvm().Attempts[1].Kind)
}

func TestACommandIsOnlyAHint(t *testing.T) {
	s := start(t, rig.Options{})
	tx := s.Await(s.Send(rig.Payment()), submitted)
	js := s.JetStream()
	for kind := range queue.CommandKind_name {
		body, err := proto.Marshal(&queue.Command{Kind: queue.CommandKind(kind), TransactionId: tx.Id})
		require.NoError(t, err)
		_, err = js.Publish(s.Ctx(), "baton.command.1337."+strings.ToLower(s.Key.Address.Hex())+".amend."+tx.Id, body)
		require.NoError(t, err)
	}
	rig.Until(t, "the commands to be handled", func() bool { return s.Stream("BATON_COMMANDS").CachedInfo().State.Msgs == 0 })
	assert.Equal(t, tx.Sequence, s.Now(tx).Sequence)
	assert.Equal(t, 1, s.Proxy.Count(proxy.Send))
}

func TestASpendLimitHoldsAcrossReplicasAndKeys(t *testing.T) {
	const window = 15 * time.Second
	s := start(t, rig.Options{Submitters: 2, Signers: 2, Period: time.Second, Policies: rig.Keys{
		"spend_limit": rig.Keys{"amount": "5500000000000000000", "window_seconds": window.Seconds()},
	}})
	ether := func() *batonv1.EvmPayload {
		return &batonv1.EvmPayload{To: rig.Payment().To, Value: "1000000000000000000", GasLimit: 21_000}
	}
	var (
		clients  sync.WaitGroup
		accepted = make(chan *transaction, 10)
	)
	for i := range cap(accepted) {
		clients.Go(func() {
			response, err := batonv1.NewTransactionServiceClient(s.Submitters[i%2].Conn).SendTransaction(s.Ctx(), rig.Request("", ether()))
			if status.Code(err) != codes.ResourceExhausted && assert.NoError(t, err) {
				accepted <- response.Transaction
			}
		})
	}
	clients.Wait()
	close(accepted)
	require.GreaterOrEqual(t, len(accepted), 5)
	rig.Until(t, "five to be signed", func() bool { return len(list(s, sent, submitted, confirmed)) >= 5 })
	time.Sleep(200 * time.Millisecond) // the age of a replica's copy of the total
	_, err := s.SendTransaction(s.Ctx(), rig.Request("", ether()))
	assert.Equal(t, "spend_limit", refused(t, err, codes.ResourceExhausted, "SPEND_LIMIT")["policy"])

	var signed []time.Time
	for tx := range accepted {
		signed = append(signed, s.Await(tx, confirmed).SentAt.AsTime())
	}
	for _, from := range signed {
		inWindow := 0
		for _, at := range signed {
			if !at.Before(from) && at.Sub(from) < window {
				inWindow++
			}
		}
		assert.LessOrEqual(t, inWindow, 5)
	}
}

func TestASpendLimitCountsFeesAndBumps(t *testing.T) {
	s := start(t, rig.Options{Policies: rig.Keys{"spend_limit": rig.Keys{"amount": 21_000 * 105e8, "window_seconds": 3600}}})
	at := func(price string) *batonv1.EvmPayload {
		return &batonv1.EvmPayload{To: common.Address{1}.Hex(), GasPrice: price}
	}
	assert.Contains(t, s.Await(s.Send(at("11000000000")), failed).Message, "spend_limit")

	tx := s.Await(s.Send(at("10000000000")), submitted)
	assert.Equal(t, pending, s.AwaitReason(s.Send(at("1000000000")), batonv1.Reason_REASON_SPEND_LIMIT).Status)
	_, err := s.BumpTransaction(s.Ctx(), &batonv1.BumpTransactionRequest{Id: tx.Id})
	require.NoError(t, err)
	assert.Len(t, s.AwaitReason(tx, batonv1.Reason_REASON_SPEND_LIMIT).GetEvm().Attempts, 1)
	s.MineUntil(s.AwaitAttempt(cancel(s, tx), 2), canceled) // a no-op is never held back
}

func TestALowBalanceShowsBeforeItStopsAnything(t *testing.T) {
	s := start(t, rig.Options{Policies: rig.Keys{"min_balance": "600000000000000000000000"}}) // of a million ether
	assert.True(t, s.Describe().Keys[0].LowBalance)
	rig.Until(t, "the metric", func() bool { return s.Submitters[0].Metric("baton_balance_low") == 1 })
	assert.InEpsilon(t, 1e24, s.Submitters[0].Metric("baton_balance_wei", s.Key.Address.Hex()), 1e-9)

	tx, greedy := s.Await(s.Send(rig.Payment()), submitted), rig.Payment()
	greedy.Value = "500000000000000000000000"
	_, err := replace(s, tx, greedy)
	require.NoError(t, err)
	assert.Len(t, s.AwaitReason(tx, batonv1.Reason_REASON_INSUFFICIENT_FUNDS).GetEvm().Attempts, 1, "a replacement keeps to min_balance too")
	assert.Equal(t, 1, s.Paid(s.MineUntil(tx, confirmed)))
}

func TestACallerCannotBumpANoopPastTheCap(t *testing.T) {
	s := start(t, rig.Options{Policies: rig.Keys{"gas_price_cap": 5e9}})
	payload := rig.Payment()
	payload.GasPrice = "5000000000"
	tx := s.AwaitAttempt(cancel(s, s.Await(s.Send(payload), submitted)), 2)
	_, err := s.BumpTransaction(s.Ctx(), &batonv1.BumpTransactionRequest{Id: tx.Id})
	refused(t, err, codes.FailedPrecondition, "CANNOT_CHANGE")
}
