// Package gauges shows the relayers' backlogs and balances as metrics.
package gauges

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/server"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

// balanceInterval is how often each replica reads the balances. Scrapes never reach a chain.
const balanceInterval = 30 * time.Second

var (
	backlogMetric = prometheus.NewDesc("baton_backlog", "Live transactions.", []string{"relayer", "status"}, nil)
	oldestMetric  = prometheus.NewDesc("baton_oldest_live_seconds", "The age of the oldest live transaction, or 0.", []string{"relayer"}, nil)
)

// Gauges are the submitter's.
type Gauges struct {
	relayers     *relayer.Set
	live         *store.Live
	log          *slog.Logger
	balance, low *prometheus.GaugeVec
}

// New registers the gauges.
func New(env server.Env, relayers *relayer.Set) *Gauges {
	metrics, labels := promauto.With(env.Metrics), []string{"relayer", "address"}
	g := &Gauges{
		relayers: relayers, live: env.Store.Live(), log: env.Log,
		balance: metrics.NewGaugeVec(prometheus.GaugeOpts{Name: "baton_balance_wei", Help: "A key's balance when it was last read."}, labels),
		low:     metrics.NewGaugeVec(prometheus.GaugeOpts{Name: "baton_balance_low", Help: "1 if a key needs funds soon."}, labels),
	}
	env.Metrics.MustRegister(g)
	return g
}

// Describe implements prometheus.Collector.
func (g *Gauges) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- backlogMetric
	descriptions <- oldestMetric
}

// Collect implements prometheus.Collector.
func (g *Gauges) Collect(metrics chan<- prometheus.Metric) {
	type group struct {
		relayer string
		status  batonv1.TransactionStatus
	}
	counts, oldest, now := make(map[group]int), make(map[string]time.Duration), time.Now()
	for _, entry := range g.live.All() {
		counts[group{entry.RelayerId, entry.Status}]++
		oldest[entry.RelayerId] = max(oldest[entry.RelayerId], record.Since(entry.CreatedAt, now))
	}
	for _, r := range g.relayers.All {
		metrics <- prometheus.MustNewConstMetric(oldestMetric, prometheus.GaugeValue, oldest[r.ID].Seconds(), r.ID)
		for status := record.Pending; status <= record.Mined; status++ {
			metrics <- prometheus.MustNewConstMetric(backlogMetric, prometheus.GaugeValue, float64(counts[group{r.ID, status}]), r.ID, record.StatusName(status))
		}
	}
}

// Run reads the balances until ctx ends.
func (g *Gauges) Run(ctx context.Context) {
	var readers sync.WaitGroup
	defer readers.Wait()
	for _, r := range g.relayers.All {
		for _, key := range r.Keys {
			readers.Go(func() { g.follow(ctx, key) })
		}
	}
}

// follow leaves a chain that cannot be read to the endpoints' own metrics.
func (g *Gauges) follow(ctx context.Context, key *relayer.Key) {
	labels, warned := []string{key.Relayer.ID, key.Address.Hex()}, false
	for pause := time.Second; ; pause = balanceInterval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		view, err := key.Relayer.Chain.Recent(ctx)
		if err != nil {
			continue
		}
		wei, low, err := key.Balance(ctx, view)
		if err != nil {
			continue
		}
		amount, _ := wei.Float64()
		g.balance.WithLabelValues(labels...).Set(amount)
		g.low.WithLabelValues(labels...).Set(map[bool]float64{true: 1}[low])
		if low && !warned {
			g.log.Warn("a key's balance is low", "relayer", key.Relayer.ID, "address", key.Address.Hex(), "wei", wei)
		}
		warned = low
	}
}
