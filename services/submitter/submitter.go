// Package submitter is the service that serves the API, holds the keys, assigns
// nonces and broadcasts. It is here for Baton's commands, not as a library.
package submitter

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/server"
	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/services/submitter/internal/api"
	"github.com/batonrelay/baton/services/submitter/internal/courier"
	"github.com/batonrelay/baton/services/submitter/internal/gauges"
	"github.com/batonrelay/baton/services/submitter/internal/intake"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
	"github.com/batonrelay/baton/services/submitter/internal/webhook"
	"github.com/batonrelay/baton/services/submitter/internal/worker"
)

type service struct {
	env      server.Env
	relayers *relayer.Set
	gauges   *gauges.Gauges
	webhooks *webhook.Webhooks
	workers  map[*relayer.Key]*worker.Worker
	couriers map[record.Key]*courier.Courier
}

// Build is the submitter's server.Builder.
func Build(env server.Env) (server.Service, error) {
	relayers, err := relayer.Open(env)
	if err != nil {
		return nil, err
	}
	webhooks, err := webhook.New(env)
	if err != nil {
		return nil, err
	}
	undone := promauto.With(env.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "baton_deep_reorgs_total",
		Help: "Times that a finished transaction was found undone by a reorg deeper than the finality setting.",
	}, []string{"network"})

	s := &service{
		env: env, relayers: relayers, gauges: gauges.New(env, relayers), webhooks: webhooks,
		workers: make(map[*relayer.Key]*worker.Worker), couriers: make(map[record.Key]*courier.Courier),
	}
	for _, r := range relayers.All {
		if r.Presigned != nil {
			key := record.NetworkKey(r.Network.Type, r.Network.Name)
			s.couriers[key] = courier.New(env, relayers, key)
		}
		for _, key := range r.Keys {
			s.workers[key] = worker.New(env, key, undone.WithLabelValues(r.Network.Name))
		}
	}
	return s, nil
}

func (s *service) Register(registrar grpc.ServiceRegistrar) {
	in := intake.New(s.env, s.relayers)
	if s.env.HoldSigning {
		in.Reconcile = s.reconcile
	}
	batonv1.RegisterTransactionServiceServer(registrar, &api.Transactions{Relayers: s.relayers, Intake: in, Store: s.env.Store})
	batonv1.RegisterRelayerServiceServer(registrar, &api.Relayers{Set: s.relayers, Intake: in, Store: s.env.Store, Repair: s.repair})
}

func (s *service) repair(ctx context.Context, key *relayer.Key) (*batonv1.NonceRepair, error) {
	if s.env.HoldSigning {
		return s.workers[key].Reconcile(ctx)
	}
	return s.workers[key].Repair(ctx, true)
}

func (s *service) reconcile(ctx context.Context, tx *record.Record) error {
	sender, err := s.relayers.KeyOf(tx)
	if err != nil {
		return err
	}
	for _, key := range sender.Relayer.Keys {
		if report, err := s.workers[key].Reconcile(ctx); err != nil {
			return err
		} else if report.Unsettled > 0 {
			return lifecycle.Refusal("signing is held, and the key has transactions that may be this request's and are not yet final")
		}
	}
	return nil
}

// Open implements server.Opener.
func (s *service) Open(ctx context.Context) error { return s.webhooks.Open(ctx) }

func (s *service) Run(ctx context.Context) {
	var jobs sync.WaitGroup
	for key, w := range s.workers {
		work := w.Run
		if s.env.HoldSigning {
			work = w.Hold
		}
		jobs.Go(func() { s.env.Leases.Hold(ctx, "key."+key.String(), work) })
	}
	for key, c := range s.couriers { // which sign nothing, and so are never held
		jobs.Go(func() { s.env.Leases.Hold(ctx, "key."+key.String(), c.Run) })
	}
	jobs.Go(func() { s.gauges.Run(ctx) })
	jobs.Go(func() { s.webhooks.Run(ctx) })
	jobs.Go(func() {
		server.ReportStranded(ctx, s.env, "submitter", "no relayer has their key or network; restore it, or cancel those that are unsigned", s.stranded)
	})
	jobs.Wait()
}

func (s *service) stranded(tx *record.Record) bool {
	if tx.GetPresigned() != nil {
		_, err := s.relayers.CarrierOf(tx)
		return err != nil
	}
	_, err := s.relayers.KeyOf(tx)
	return err != nil
}
