package simulation

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/broker/wire"
	"github.com/batonrelay/baton/internal/chain"
	"github.com/batonrelay/baton/internal/check"
	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/internal/queue"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/signer"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/services/submitter/internal/audit"
	"github.com/batonrelay/baton/services/submitter/internal/intake"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
	"github.com/batonrelay/baton/services/submitter/internal/worker"
)

const relayerID = "main"

var quiet = slog.New(slog.DiscardHandler)

// processes are one submitter that serves callers, one or two that work the key, and a poller.
// With two, both believe that they hold the lease.
type processes struct {
	replicas int
	running  map[string]*process
	// stopped keeps the workers down.
	stopped bool
	// caller is the process whose I/O a story has stepped ahead of.
	caller *process
}

type process struct {
	w      *world
	name   string
	ctx    context.Context
	kill   context.CancelFunc
	bootAt time.Time

	// These are set once it is up.
	store   *store.Store
	intake  *intake.Intake
	repair  func() (*batonv1.NonceRepair, error)
	checker *check.Checker
	orders  chan<- queue.Order
}

func (p *process) dead() bool { return p.ctx.Err() != nil }

func (p *process) crash() { p.restart(time.Second) }

// restart loses all that the process remembers.
func (p *process) restart(downtime time.Duration) {
	p.kill()
	p.bootAt = time.Now().Add(downtime)
	p.w.after(downtime, "boot "+p.name, func() {
		if p.w.running[p.name] == p && !time.Now().Before(p.bootAt) {
			p.w.boot(p.name)
		}
	})
}

func (w *world) crashCaller() { w.caller.crash() }

func (w *world) killAll() {
	for _, p := range w.running {
		p.kill()
	}
}

func (w *world) workers() []string { return []string{"worker1", "worker2"}[:w.replicas] }

// start boots the processes the first time that time passes, so that a story can set the rules first.
func (w *world) start() {
	if w.running == nil {
		w.running = map[string]*process{}
		for _, name := range append(w.workers(), "api", "poller") {
			w.boot(name)
		}
	}
}

// stopWorkers ends them, or starts them again.
func (w *world) stopWorkers(stopped bool) {
	w.stopped = stopped
	for _, name := range w.workers() {
		if p := w.running[name]; p != nil && stopped == !p.dead() {
			p.restart(0)
		}
	}
}

func (w *world) boot(name string) {
	p := &process{w: w, name: name}
	p.ctx, p.kill = context.WithCancel(context.Background())
	w.running[name] = p
	if w.stopped && strings.HasPrefix(name, "worker") {
		p.kill()
		return
	}
	go func() {
		records := store.Over(streamClient{w.store, p}, quiet)
		if records.Open(p.ctx) != nil {
			return
		}
		p.store = records
		go records.Follow(p.ctx)
		if name == "poller" {
			p.poll(records)
		} else {
			p.submit(records)
		}
	}()
}

// poll wires a poller, as package poller does.
func (p *process) poll(records *store.Store) {
	checker := check.New(records, queueClient{p.w.queue, p}, p, quiet, p.w.rules.Mode)
	if err := checker.Add(p.w.relayer(), &node{p.w.chain, p}); err != nil {
		panic(err)
	}
	p.checker = checker
	checker.Sweep(p.ctx)
}

// submit wires a submitter, as package submitter does.
func (p *process) submit(records *store.Store) {
	started, messages := time.Now(), queueClient{p.w.queue, p}
	relayers, err := relayer.Open([]config.Relayer{p.w.relayer()}, relayer.Parts{
		Chain:  func(config.Relayer) (chain.Chain, error) { return &node{p.w.chain, p}, nil },
		Signer: func(config.Signer) (signer.Signer, error) { return p, nil },
		Live:   records.Live(), Mode: p.w.rules.Mode, Log: quiet,
	})
	if err != nil {
		panic(err)
	}
	if broker.Persist(p.ctx, quiet, "open", func() error { return audit.MarkUnchecked(p.ctx, records, started) }) != nil {
		return
	}
	r := relayers.All[0]
	crew := worker.NewCrew(r, worker.Parts{
		Store: records, Queue: messages, Undone: worker.NewUndone(nil), Started: started, Log: quiet,
		Hold: func(ctx context.Context, _ string, job func(context.Context)) { job(ctx) },
	})
	p.intake = intake.New(relayers, records, messages, quiet)
	p.repair = func() (*batonv1.NonceRepair, error) { return crew.Repair(p.ctx, r.Keys[0]) }
	if p.name != "api" {
		crew.Run(p.ctx)
	}
}

// relayer is the configuration that gives the world's rules.
func (w *world) relayer() config.Relayer {
	r, settings := w.rules, config.DefaultEVM()
	settings.ChainID, settings.InitialDelaySeconds, settings.RetryDelaySeconds = key.ChainID, r.InitialDelaySeconds, r.RetryDelaySeconds
	settings.ResubmitAfter, settings.HashRecoveryAfter, settings.RefusedFor = r.ResubmitAfter, r.HashRecoveryAfter, r.RefusedFor
	settings.BreakerConsecutive, settings.BreakerTotal = r.BreakerConsecutive, r.BreakerTotal
	if r.SendsPrivately {
		settings.PrivateRPCURLs, settings.PublicFallbackAfter = []config.Endpoint{{}}, r.FallbackAfter
		settings.PrivateDropAfter = cmp.Or(r.DropAfter, settings.PrivateDropAfter)
	}
	if r.BreakerHolds {
		settings.BreakerAction = config.BreakerHold
	}
	network := config.Network{Type: config.TypeEVM, Name: r.Network, EVM: settings}
	if r.FirstComeFirstServed {
		network.Tags = []string{config.TagNoMempool}
	}
	policies := config.DefaultPolicies(network)
	policies.EIP1559Pricing, policies.IncludeRevertData, policies.GasPriceCap, policies.SpendLimit = r.EIP1559, r.ExplainReverts, r.GasPriceCap, r.SpendLimit
	policies.MinBalance = cmp.Or(r.MinBalance, policies.MinBalance)
	return config.Relayer{ID: relayerID, Network: network, Policies: policies, Signers: []config.Signer{{ID: "key"}}}
}

// Held is for the poller, which asks whether any submitter is up.
func (p *process) Held(context.Context, string) bool {
	held, _ := io(p, "lease", "", func() (bool, error) {
		return slices.ContainsFunc(p.w.workers(), func(name string) bool { return p.w.running[name].orders != nil && !p.w.running[name].dead() }), nil
	})
	return held
}

func (*process) Address() common.Address { return key.Address }

// Sign gives the same bytes for the same content, as a real key does. No node here checks them.
func (p *process) Sign(_ context.Context, request signer.Request) ([]byte, error) {
	digest := request.Digest
	return io(p, "sign", string(digest[:]), func() ([]byte, error) {
		if p.w.chance(p.w.odds.signerError) {
			return nil, errors.New("the signer is down")
		}
		return signature(digest), nil
	})
}

func signature(digest common.Hash) []byte { return slices.Concat(digest[:], digest[:], []byte{0}) }

// restore stops every process, puts a backup back and starts them again.
func (w *world) restore(backup []*broker.Message) {
	w.trace("restore")
	w.restored, w.queue = true, newQueues(w)
	w.store.restore(backup)
	for _, name := range slices.Sorted(maps.Keys(w.running)) {
		w.running[name].restart(w.upTo(10 * time.Second))
	}
}

// restoreByCommand also notes the restore in the store, as baton restore does.
func (w *world) restoreByCommand(backup []*broker.Message) {
	note, err := wire.Encode("baton.record.horizon", &record.Horizon{RestoredAt: timestamppb.Now()})
	if err != nil {
		panic(err)
	}
	w.restore(append(slices.Clone(backup), &broker.Message{Subject: note.Subject, Sequence: uint64(len(backup) + 1), Data: note.Data, Time: time.Now()}))
}
