package e2e

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/crypto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/batonrelay/baton/e2e/proxy"
	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// collector takes spans by OTLP over HTTP.
type collector struct {
	url      string
	mu       sync.Mutex
	received collectorv1.ExportTraceServiceRequest
}

func newCollector(t *testing.T) *collector {
	c := new(collector)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		assert.Equal(t, "/v1/traces", r.URL.Path)
		assert.NoError(t, proto.UnmarshalOptions{Merge: true}.Unmarshal(body, &c.received))
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

// spans returns a trace's spans, each as its service and its name.
func (c *collector) spans(traceID string) (spans []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, batch := range c.received.ResourceSpans {
		for _, scope := range batch.ScopeSpans {
			for _, span := range scope.Spans {
				if hex.EncodeToString(span.TraceId) == traceID {
					spans = append(spans, batch.Resource.Attributes[0].Value.GetStringValue()+": "+span.Name)
				}
			}
		}
	}
	return spans
}

func (c *collector) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.received.String()
}

func TestATraceContinuesThroughNATSIntoThePoller(t *testing.T) {
	traces := newCollector(t)
	s := start(t, rig.Options{Pollers: 1, Flags: []string{"--otlp-endpoint", traces.url}})
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	response, err := s.SendTransaction(metadata.AppendToOutgoingContext(s.Ctx(), "traceparent", "00-"+traceID+"-00f067aa0ba902b7-01"), rig.Request("", rig.Payment()))
	require.NoError(t, err)
	s.MineUntil(s.Await(response.Transaction, submitted), confirmed)
	require.Zero(t, s.Pollers[0].Stop())
	require.Zero(t, s.Submitters[0].Stop())

	assert.ElementsMatch(t, []string{
		"baton-submitter: baton.v1.TransactionService/SendTransaction",
		"baton-submitter: accepted", "baton-submitter: signed", "baton-submitter: broadcast", "baton-poller: finished",
	}, traces.spans(traceID))
}

func TestMetricsCountEachThingOnce(t *testing.T) {
	s := start(t, rig.Options{Pollers: 1, Network: rig.Keys{"required_confirmations": 3, "circuit_breaker_consecutive_seconds": 1, "circuit_breaker_action": "hold"}})
	sum := func(name string, labels ...string) float64 {
		return s.Submitters[0].Metric(name, labels...) + s.Pollers[0].Metric(name, labels...)
	}
	tx, fork := s.Await(s.Send(rig.Payment()), submitted), s.Chain.Head()
	assert.EqualValues(t, 1, sum("baton_backlog", `status="SUBMITTED"`))
	assert.Positive(t, sum("baton_oldest_live_seconds"))

	s.Proxy.Guard(proxy.Down)
	s.When(tx, "the breaker", func(tx *transaction) bool { return events(tx, batonv1.EventKind_EVENT_KIND_BREAKER_HELD) == 1 })
	assert.Zero(t, s.Pollers[0].Metric("baton_endpoint_healthy"))
	s.Proxy.Heal()
	s.Chain.Mine(1)
	s.Await(tx, mined)
	s.Chain.Rewind(fork)
	s.Chain.Mine(1)
	s.MineUntil(tx, confirmed)

	for _, status := range []string{"SENT", "SUBMITTED", "MINED", "CONFIRMED"} {
		assert.EqualValues(t, 1, sum("baton_time_to_status_seconds_count", status), status)
	}
	assert.Equal(t, []float64{1, 1, 1}, []float64{sum("baton_breaker_trips_total"), sum("baton_reorgs_total"), sum("baton_resubmissions_total")})
	assert.EqualValues(t, s.Proxy.Count(proxy.Send), sum("baton_rpc_calls_total", proxy.Send))
	assert.Zero(t, sum("baton_backlog"))
}

func TestPlantedSecretsAppearNowhere(t *testing.T) {
	traces := newCollector(t)
	s := start(t, rig.Options{
		NATS: 1, Endpoints: 2, Network: rig.Keys{"follow_heads": true, "circuit_breaker_consecutive_seconds": 1},
		Flags: []string{"--log-level", "debug", "--otlp-endpoint", traces.url},
		Prepare: func(s *rig.Stack) {
			plant := func(url string) string {
				return strings.Replace(url, "//", "//PLANTEDuser:PLANTEDpassword@", 1) + "/v3/PLANTEDpath?key=PLANTEDquery"
			}
			s.Network["rpc_urls"] = []string{plant(s.Proxies[0].URL), plant(s.Proxies[1].URL), plant("http://" + rig.FreeAddr())}
			s.Network["ws_urls"] = []string{plant("ws://" + rig.FreeAddr())}
		},
	})
	tx := s.Await(s.Send(rig.Payment()), submitted)
	// Providers repeat the URL in their errors.
	s.Proxies[0].Guard(func(w http.ResponseWriter, r *http.Request, _ []proxy.Call) bool {
		user, password, _ := r.BasicAuth()
		http.Error(w, fmt.Sprint("denied: ", r.URL, " ", user, ":", password, " ", r.Header.Get("Authorization")), http.StatusUnauthorized)
		return true
	})
	// This one still names its chain, so that its refusal outranks the others' failures.
	s.Proxies[1].Inject(proxy.When(func(call proxy.Call) bool { return call.Method != "eth_chainId" },
		proxy.Answer(proxy.Refusal("project PLANTEDpath has no key PLANTEDquery"))))
	unsigned := s.Await(s.Send(rig.Payment()), failed)
	require.Contains(t, unsigned.Message, "has no key")

	checked, _ := s.CheckNow(s.Ctx(), &batonv1.CheckNowRequest{Id: tx.Id})
	_, errRepair := s.RepairNonces(s.Ctx(), &batonv1.RepairNoncesRequest{RelayerId: rig.Relayer})
	seen := []string{fmt.Sprint(list(s), checked, errRepair, s.Describe(), endpoints(s)), shell(t, "baton config check --json --config "+s.ConfigPath)}
	records := s.Stream("BATON_RECORDS")
	for sequence := range records.CachedInfo().State.LastSeq {
		if msg, err := records.GetMsg(s.Ctx(), sequence+1); err == nil {
			seen = append(seen, fmt.Sprintf("%s %v %s", msg.Subject, msg.Header, msg.Data))
		}
	}
	for _, service := range slices.Concat(s.Submitters, s.Pollers) {
		_, metrics := service.Get("/metrics")
		require.Zero(t, service.Stop())
		seen = append(seen, metrics, service.Log())
	}

	s.Signer = rig.Keys{"config": rig.Keys{"path": "key0.json", "passphrase": rig.Keys{"type": "plain", "value": "PLANTEDpassphrase"}}}
	s.WriteConfig()
	for _, url := range []string{s.NATSURL, "nats://user:PLANTED%zz@127.0.0.1:port"} {
		p := rig.RunWith(t, []string{"BATON_API_KEY=PLANTEDbearer"}, "baton-submitter", "--config", s.ConfigPath, "--nats-url", url)
		assert.Equal(t, 1, p.Wait())
		seen = append(seen, p.Log())
	}

	for _, text := range append(seen, traces.String()) {
		// The second is the start of the user and password in base64.
		for _, secret := range []string{"PLANTED", "UExBTlRFRHVzZXI6", hex.EncodeToString(crypto.FromECDSA(s.Key.PrivateKey))} {
			if i := strings.Index(text, secret); i >= 0 {
				t.Errorf("a secret shows in: %q", text[max(0, i-200):min(len(text), i+50)])
			}
		}
	}
}
