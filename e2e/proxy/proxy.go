// Package proxy stands between Baton and a node. It counts JSON-RPC calls, and
// misbehaves in the ways that real providers do.
package proxy

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// Call is one JSON-RPC request. Each element of a batch is one.
type Call struct {
	Version string            `json:"jsonrpc"`
	ID      json.RawMessage   `json:"id"`
	Method  string            `json:"method"`
	Params  []json.RawMessage `json:"params"`
}

// Reply is the answer to a Call.
type Reply struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *Error          `json:"error,omitempty"`
	// Lost closes the connection in place of an answer.
	Lost bool `json:"-"`
}

// Error is a JSON-RPC error.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Node answers a call as the real node does.
type Node func(Call) Reply

// Fault answers a call, with or without asking the node.
type Fault func(Call, Node) Reply

// Gate sees each HTTP request first, and reports whether it has answered it.
type Gate func(w http.ResponseWriter, r *http.Request, calls []Call) bool

// Proxy is a JSON-RPC endpoint on loopback.
type Proxy struct {
	URL string

	upstream string
	client   *http.Client

	mu     sync.Mutex
	counts map[string]int
	fault  Fault
	gate   Gate
}

// Start runs a proxy to a node until the test ends.
func Start(t testing.TB, upstream string) *Proxy {
	p := &Proxy{
		upstream: upstream, counts: make(map[string]int),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}},
	}
	server := httptest.NewServer(p)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		p.client.CloseIdleConnections()
	})
	p.URL = server.URL
	return p
}

// Inject replaces the proxy's fault. Several are applied in turn, the first outermost.
func (p *Proxy) Inject(faults ...Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = nil
	for _, inner := range faults {
		outer := p.fault
		if p.fault = inner; outer != nil {
			p.fault = func(call Call, node Node) Reply {
				return outer(call, func(call Call) Reply { return inner(call, node) })
			}
		}
	}
}

// Guard replaces the proxy's gate.
func (p *Proxy) Guard(gate Gate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gate = gate
}

// Heal makes the proxy faithful again.
func (p *Proxy) Heal() {
	p.Inject()
	p.Guard(nil)
}

// Counts returns how many calls of each method have come.
func (p *Proxy) Counts() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.counts)
}

// Count returns how many calls of a method have come.
func (p *Proxy) Count(method string) int { return p.Counts()[method] }

// Total returns how many calls have come.
func (p *Proxy) Total() (total int) {
	for _, count := range p.Counts() {
		total += count
	}
	return total
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	batch, calls := bytes.HasPrefix(body, []byte("[")), make([]Call, 1)
	var into any = &calls[0]
	if batch {
		into = &calls
	}
	if err := json.Unmarshal(body, into); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p.mu.Lock()
	for _, call := range calls {
		p.counts[call.Method]++
	}
	fault, gate := p.fault, p.gate
	p.mu.Unlock()

	w.Header().Set("Content-Type", "application/json")
	switch {
	case gate != nil && gate(w, r, calls):
	case fault == nil:
		if err := p.post(body, func(reply io.Reader) error { _, err := io.Copy(w, reply); return err }); err != nil {
			panic(http.ErrAbortHandler)
		}
	case batch:
		_ = json.NewEncoder(w).Encode(p.answer(calls, fault))
	default:
		_ = json.NewEncoder(w).Encode(p.answer(calls, fault)[0])
	}
}

func (p *Proxy) answer(calls []Call, fault Fault) []Reply {
	replies := make([]Reply, len(calls))
	for i, call := range calls {
		if replies[i] = fault(call, p.forward); replies[i].Lost {
			panic(http.ErrAbortHandler)
		}
		replies[i].Version, replies[i].ID = "2.0", call.ID
	}
	return replies
}

func (p *Proxy) forward(call Call) (reply Reply) {
	if call.Params == nil {
		call.Params = []json.RawMessage{}
	}
	body, _ := json.Marshal(call)
	reply.Lost = p.post(body, func(r io.Reader) error { return json.NewDecoder(r).Decode(&reply) }) != nil
	return reply
}

func (p *Proxy) post(body []byte, read func(io.Reader) error) error {
	response, err := p.client.Post(p.upstream, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	return read(response.Body)
}
