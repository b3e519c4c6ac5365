package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/e2e/rig"
)

const (
	webhookKey   = "a signing key of 32 characters or more"
	webhookToken = "token-in-the-url"
)

type webhookEvent struct {
	ID, Event string
	Timestamp time.Time
	Payload   struct {
		Type             string `json:"payload_type"`
		ID, Status, Hash string
		Sequence         uint64 `json:"baton_sequence"`
		Kind             string `json:"baton_event"`
	}
}

// webhookReceiver checks both signatures, and drops repeats by id as the manual asks.
type webhookReceiver struct {
	down atomic.Bool

	mu     sync.Mutex
	events []webhookEvent
}

func (r *webhookReceiver) configure(s *rig.Stack) {
	standard, err := standardwebhooks.NewWebhookRaw([]byte(webhookKey))
	require.NoError(s.T, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil || r.down.Load() {
			http.Error(w, request.RequestURI, http.StatusServiceUnavailable)
			return
		}
		mac := hmac.New(sha256.New, []byte(webhookKey))
		mac.Write(body)
		assert.Equal(s.T, base64.StdEncoding.EncodeToString(mac.Sum(nil)), request.Header.Get("X-Signature"))
		assert.NoError(s.T, standard.Verify(body, request.Header))

		var event webhookEvent
		assert.NoError(s.T, json.Unmarshal(body, &event))
		assert.Equal(s.T, event.ID, request.Header.Get("Webhook-Id"))
		r.mu.Lock()
		defer r.mu.Unlock()
		if !slices.ContainsFunc(r.events, func(seen webhookEvent) bool { return seen.ID == event.ID }) {
			r.events = append(r.events, event)
		}
	}))
	s.T.Cleanup(server.Close)
	s.Relayer["notification_id"] = "hook"
	s.Extra = rig.Keys{"notifications": []rig.Keys{{
		"id": "hook", "type": "webhook", "url": server.URL + "/" + webhookToken, "signing_key": rig.Keys{"type": "plain", "value": webhookKey},
	}}}
}

// heard waits for a finished transaction's last event, and checks that its whole history came in order.
func (r *webhookReceiver) heard(t *testing.T, tx *transaction) (got []webhookEvent) {
	t.Helper()
	rig.Until(t, "the last event", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		got = slices.DeleteFunc(slices.Clone(r.events), func(event webhookEvent) bool { return event.Payload.ID != tx.Id })
		return len(got) > 0 && got[len(got)-1].Payload.Sequence == tx.Sequence
	})
	require.Len(t, got, len(tx.History))
	for i, event := range tx.History {
		assert.Equal(t, []any{event.Sequence, event.Kind.String(), event.Time.AsTime()}, []any{got[i].Payload.Sequence, "EVENT_KIND_" + got[i].Payload.Kind, got[i].Timestamp})
	}
	return got
}

func TestAWebhookHearsEveryTransitionInOpenZeppelinsShape(t *testing.T) {
	var receiver webhookReceiver
	s := start(t, rig.Options{Prepare: receiver.configure, Network: rig.Keys{"required_confirmations": 1}})
	assert.EqualValues(t, 1, s.Stream("BATON_WEBHOOKS").CachedInfo().State.Msgs, "it is ready only once its cursor is stored")
	tx := s.Await(s.Send(rig.Payment()), submitted)
	s.Chain.Mine(1)
	tx = s.MineUntil(s.Await(tx, mined), confirmed)

	var statuses []string
	got := receiver.heard(t, tx)
	for _, event := range got {
		assert.Equal(t, []string{"transaction_update", "transaction"}, []string{event.Event, event.Payload.Type})
		statuses = append(statuses, event.Payload.Status)
	}
	require.Equal(t, []string{"pending", "sent", "submitted", "mined", "confirmed"}, statuses)
	assert.Equal(t, []string{"", tx.Hash}, []string{got[0].Payload.Hash, got[4].Payload.Hash})
}

func TestWebhookEventsOutliveADeadReceiverAndCrashes(t *testing.T) {
	for name, servers := range map[string]int{"one NATS server": 1, "three": 3} {
		t.Run(name, func(t *testing.T) {
			var receiver webhookReceiver
			receiver.down.Store(true)
			s := start(t, rig.Options{Prepare: receiver.configure, NATS: servers, Submitters: 2, Flags: []string{"--log-level", "debug"}})
			txs := s.Pay(10)
			for _, tx := range txs {
				s.Await(tx, submitted)
			}
			rig.Until(t, "every replica to show the backlog", func() bool {
				return s.Submitters[0].Metric("baton_webhook_backlog", `notification="hook"`) == 30 && s.Submitters[1].Metric("baton_webhook_backlog") == 30
			})
			for _, submitter := range s.Submitters {
				_, metrics := submitter.Get("/metrics")
				submitter.Kill()
				assert.NotContains(t, metrics+submitter.Log(), webhookToken)
				assert.NotContains(t, metrics+submitter.Log(), webhookKey)
			}

			// The poller finishes them while no submitter runs.
			s.Chain.Mine(1)
			rig.Until(t, "the checks to end", func() bool { return s.Stream("BATON_CHECKS").CachedInfo().State.Msgs == 0 })
			s.NATS[0].Kill()
			s.NATS[0].Start()
			receiver.down.Store(false)
			s.Submitters[0].Start()
			s.Submitters[0].AwaitReady()
			for _, tx := range txs {
				receiver.heard(t, s.Await(tx, confirmed))
			}
			rig.Until(t, "the backlog to clear", func() bool {
				return s.Stream("BATON_WEBHOOKS").CachedInfo().State.Msgs == 1 && s.Submitters[0].Metric("baton_webhook_backlog") == 0
			})
		})
	}
}
