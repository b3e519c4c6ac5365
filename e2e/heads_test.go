package e2e

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/rpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// mute is a node's eth namespace whose subscriptions never say anything.
type mute struct{}

func (mute) ChainId() string { return "0x539" } //nolint:revive // the method's name on the wire

func (mute) NewHeads(ctx context.Context) (*rpc.Subscription, error) {
	notifier, _ := rpc.NotifierFromContext(ctx)
	return notifier.CreateSubscription(), nil
}

func TestFollowHeadsSettlesWithoutWaitingForTheCheck(t *testing.T) {
	t.Parallel()
	for name, wsURLs := range map[string]func(*rig.Stack) []string{
		"by subscription": func(s *rig.Stack) []string { return []string{s.Chain.WSURL} },
		"by polling":      func(*rig.Stack) []string { return nil },
		"with a subscription that says nothing": func(s *rig.Stack) []string {
			node := rpc.NewServer()
			require.NoError(s.T, node.RegisterName("eth", mute{}))
			server := httptest.NewServer(node.WebsocketHandler(nil))
			s.T.Cleanup(server.Close)
			return []string{strings.Replace(server.URL, "http", "ws", 1)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, rig.Options{
				Network: rig.Keys{"follow_heads": true, "required_confirmations": 2, "status_check_initial_delay_seconds": 100},
				Prepare: func(s *rig.Stack) { s.Network["ws_urls"] = wsURLs(s) },
			})
			tap, txs := s.Tap(), s.Pay(20)
			for _, tx := range slices.Backward(txs) {
				s.MineUntil(tx, confirmed)
			}
			assert.Zero(t, s.Pollers[0].Metric("baton_checks_total"))
			for _, answer := range tap.Answers() {
				assert.Equal(t, "1 -NAK", fmt.Sprint(answer.Delivery, " ", answer.Verb), "the queued check waits as before")
			}
		})
	}
}

func TestACrowdedBlockIsSettledByTheFirstCheckToFindIt(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"status_check_retry_delay_seconds": 100}})
	txs := s.Pay(100)
	s.Await(txs[99], submitted)
	rig.Until(t, "every check to be waiting", func() bool { return checks(s, "not_yet_final") == 100 })
	last := s.Await(s.Send(rig.Payment()), submitted)
	s.Chain.Mine(1)
	rig.Until(t, "a check to find the block", func() bool {
		response, err := s.CheckNow(s.Ctx(), &batonv1.CheckNowRequest{Id: last.Id})
		return err == nil && response.Transaction.Status == confirmed
	})
	for _, tx := range txs {
		s.Await(tx, confirmed)
	}
	assert.LessOrEqual(t, checks(s, "final"), 1.0)
}
