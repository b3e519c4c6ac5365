package e2e

import (
	"math/rand/v2"
	"net/http"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/batonrelay/baton/e2e/proxy"
	"github.com/batonrelay/baton/e2e/rig"
)

type providerFault struct {
	name  string
	fault proxy.Fault
	gate  proxy.Gate
}

func (f providerFault) afflict(p *proxy.Proxy) {
	if p.Guard(f.gate); f.fault != nil {
		p.Inject(f.fault)
	}
}

var lagging = providerFault{name: "lag", fault: proxy.Lag(4)}

// hidingFaults keep from Baton what its keys have sent.
var hidingFaults = []providerFault{
	lagging,
	{name: "down", gate: proxy.Down},
	{name: "hung", gate: proxy.Hang},
	{name: "rate limited", gate: proxy.Status(http.StatusTooManyRequests, "Retry-After", "1")},
	{name: "false nonce", fault: lyingCount},
	{name: "hidden blocks", fault: hideBlocks},
}

// providerFaults are all the ways in which chaos has an endpoint misbehave.
var providerFaults = slices.Concat(hidingFaults, []providerFault{
	{name: "lost replies", fault: proxy.On(proxy.Send, proxy.LoseReply)},
	{name: "swallowed sends", fault: proxy.On(proxy.Send, proxy.Every(10, proxy.Swallow))},
	{name: "false nonce too low", fault: proxy.On(proxy.Send, proxy.Every(10, proxy.Answer(proxy.Refusal("nonce too low"))))},
	{name: "null receipts", fault: proxy.On("eth_getTransactionReceipt eth_getBlockReceipts", proxy.Answer(proxy.Result(nil)))},
	{name: "stale receipts", fault: proxy.On("eth_getTransactionReceipt", proxy.Edit(func(r map[string]any) {
		r["blockHash"], r["status"] = common.Hash{1}, "0x0"
	}))},
	{name: "wild minimum", fault: proxy.On(proxy.Send, proxy.Answer(proxy.Refusal(wildMinimum)))},
	{name: "wild quotes", fault: proxy.On("eth_gasPrice eth_maxPriorityFeePerGas", proxy.Answer(proxy.Result("0x38d7ea4c68000")))},
	{name: "false rejection", fault: proxy.On(proxy.Send, proxy.Answer(proxy.Refusal("transaction type not supported")))},
	{name: "unknown refusal", fault: proxy.On(proxy.Send, proxy.Answer(proxy.Refusal("computer says no")))},
})

// wreak injects faults for a time, heals everything, and counts what it did.
// Each kind of victim has its own schedule, so their faults overlap; of NATS's
// three nodes, only one is harmed at a time.
func wreak(s *rig.Stack, random *rand.Rand, duration time.Duration, counts map[string]int) {
	var (
		schedules sync.WaitGroup
		mu        sync.Mutex
		end       = time.Now().Add(duration)
		spared    = counts["broker emptied"] == 0
	)
	schedule := func(calm time.Duration, harm func(*rand.Rand) (name string, heal func())) {
		random := rand.New(rand.NewPCG(random.Uint64(), 0))
		upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
		schedules.Go(func() {
			for time.Sleep(upTo(calm)); time.Now().Before(end); time.Sleep(calm/2 + upTo(calm)) {
				began := time.Now()
				name, heal := harm(random)
				time.Sleep(upTo(8 * time.Second)) // at times, longer than a lease
				heal()
				s.T.Logf("%s to %s: %s", began.Format(time.StampMilli), time.Now().Format(time.StampMilli), name)
				mu.Lock()
				counts[name]++
				mu.Unlock()
			}
		})
	}

	schedule(3*time.Second, harmOne("submitter", processes(s.Submitters)))
	schedule(3*time.Second, harmOne("poller", processes(s.Pollers)))
	schedule(10*time.Second, harmOne("NATS", s.NATS))
	schedule(6*time.Second, reorgs(s.Chain))
	if s.Broker != nil {
		schedule(8*time.Second, harmBroker(s.Broker, spared))
	}
	for _, p := range s.Proxies {
		schedule(3*time.Second, func(random *rand.Rand) (string, func()) {
			chosen := providerFaults[random.IntN(len(providerFaults))]
			chosen.afflict(p)
			return "endpoint " + chosen.name, p.Heal
		})
	}
	schedules.Wait()
	for _, service := range slices.Concat(s.Submitters, s.Pollers) {
		service.AwaitReady()
	}
}

// harmBroker kills or freezes the check queue, or has it lose everything. It begins with that if told to.
func harmBroker(broker *rig.Broker, emptyFirst bool) func(*rand.Rand) (string, func()) {
	killOrFreeze := harmOne("broker", []*rig.Process{broker.Process})
	return func(random *rand.Rand) (string, func()) {
		broker.AwaitUp()
		if random.IntN(3) > 0 && !emptyFirst {
			return killOrFreeze(random)
		}
		emptyFirst = false
		broker.Wipe()
		return "broker emptied", broker.Start
	}
}

// reorgs removes one or two blocks, but never one that has been at final depth.
func reorgs(chain *rig.Chain) func(*rand.Rand) (string, func()) {
	var highest uint64
	return func(random *rand.Rand) (string, func()) {
		highest = max(highest, chain.Head())
		// One more block may come before the rewind does.
		if fork := highest - min(highest, uint64(1+random.IntN(chaosDepth-2))); fork > 0 && fork < chain.Head() {
			chain.Rewind(fork)
		}
		return "reorg", func() {}
	}
}

// rollBack takes the store back to a backup, as an operator would.
func rollBack(t *testing.T, s *rig.Stack, folder string) {
	services := slices.Concat(s.Submitters, s.Pollers)
	for _, service := range services {
		service.Kill()
	}
	insistOn(t, s, "restore", folder, "--force", "--nats-replicas", "3")
	for _, service := range services {
		service.Start()
	}
	for _, service := range services {
		service.AwaitReady()
	}
}

// mislead has one endpoint lag and the other hide the chain too, until they are healed.
func mislead(s *rig.Stack, random *rand.Rand) (heal func()) {
	other := hidingFaults[random.IntN(len(hidingFaults))]
	lagging.afflict(s.Proxies[0])
	other.afflict(s.Proxies[1])
	began := time.Now()
	return func() {
		for _, p := range s.Proxies {
			p.Heal()
		}
		s.T.Logf("%s to %s: endpoints %s and %s", began.Format(time.StampMilli), time.Now().Format(time.StampMilli), lagging.name, other.name)
	}
}

// insistOn repeats a command while NATS is between leaders.
func insistOn(t *testing.T, s *rig.Stack, args ...string) {
	rig.Until(t, "baton "+args[0], func() bool {
		cmd := exec.CommandContext(t.Context(), rig.Binary(t, "baton"), append(args, "--nats-url", s.NATSURL)...)
		cmd.Env = rig.Environment(t.TempDir())
		out, err := cmd.CombinedOutput()
		t.Logf("%s", out)
		return err == nil
	})
}

func processes(services []*rig.Service) (all []*rig.Process) {
	for _, service := range services {
		all = append(all, service.Process)
	}
	return all
}

func harmOne(kind string, victims []*rig.Process) func(*rand.Rand) (string, func()) {
	return func(random *rand.Rand) (string, func()) {
		victim := victims[random.IntN(len(victims))]
		if random.IntN(2) == 0 {
			victim.Kill()
			return kind + " SIGKILL", victim.Start
		}
		victim.Signal(syscall.SIGSTOP)
		return kind + " SIGSTOP", func() { victim.Signal(syscall.SIGCONT) }
	}
}
