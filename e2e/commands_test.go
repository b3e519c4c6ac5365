package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

func TestTheDemoShowsBothTimelinesAndExits(t *testing.T) {
	t.Parallel()
	demo := rig.Run(t, "baton", "dev", "--demo")
	require.Zero(t, demo.Wait())
	assert.Len(t, regexp.MustCompile(`CONFIRMED .* CONFIRMED`).FindAllString(demo.Log(), -1), 2)
	assert.Regexp(t, `REVERTED +"say who is ringing" .* REVERTED`, demo.Log())
}

// commandsIn returns the grpcurl and nats commands in a text's shell blocks.
func commandsIn(text string) (commands []string) {
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
		commands = append(commands, regexp.MustCompile(`(?m)^(?:grpcurl|nats) .*(?:\n .*)*`).FindAllString(block[1], -1)...)
	}
	return commands
}

func TestTheCommandsInTheDocsDoWhatTheySay(t *testing.T) {
	t.Parallel()
	grpcAddr, natsAddr := rig.FreeAddr(), rig.FreeAddr()
	dev := rig.Run(t, "baton", "dev", "--grpc-addr", grpcAddr, "--nats-addr", natsAddr, "--http-addr", rig.FreeAddr(), "--chain-addr", rig.FreeAddr())
	rig.Until(t, "the banner", func() bool { return strings.Contains(dev.Log(), "nats --server") })
	addresses := strings.NewReplacer("127.0.0.1:50051", grpcAddr, "127.0.0.1:4222", natsAddr)
	client := batonv1.NewTransactionServiceClient(rig.Dial(t, grpcAddr))
	run := func(commands []string, want ...string) {
		require.Len(t, commands, len(want))
		for i, command := range commands {
			if strings.Contains(command, "BATON_CHECKS") { // on a busy machine the page's own check may be done
				request := rig.Request("", rig.Payment())
				request.RelayerId = "dev-unset"
				_, err := client.SendTransaction(t.Context(), request)
				require.NoError(t, err)
			}
			assert.Regexp(t, want[i], shell(t, addresses.Replace(command)), command)
		}
	}
	page := func(name string) []string {
		text, err := os.ReadFile(filepath.Join(rig.Root(), name))
		require.NoError(t, err)
		return commandsIn(string(text))
	}

	run(page("README.md"), `"id": "9f9e5336-`, "TRANSACTION_STATUS_CONFIRMED", `baton\.record\.tx\.`)
	run(page("docs/debugging.md"), `"id": "33a90690-`, "waitingFor", `"network": +"dev-unset"`, `baton\.check\.evm\.dev-unset\.`,
		"evm_dev-unset", "CHECK_OUTCOME_", "nextNonce", "ENDPOINT_HEALTH_HEALTHY", `"request_id": +"slow"`)
	run(regexp.MustCompile(`(?:grpcurl|nats) -.*`).FindAllString(dev.Log(), -1), "TRANSACTION_STATUS_PENDING", `baton\.record\.tx\.`)
}

func TestServeKeepsItsRecordsAcrossACrash(t *testing.T) {
	s := start(t, rig.Options{})
	tx := s.Await(s.Submit(rig.Request("once", rig.Payment())), submitted)
	s.Submitters[0].Kill()
	s.Chain.Mine(1)
	s.Submitters[0].Start()
	s.Submitters[0].AwaitReady()
	assert.Equal(t, 1, s.Paid(s.Await(tx, confirmed)))
	assert.EqualValues(t, 1, s.Await(s.Send(rig.Payment()), submitted).GetEvm().GetNonce())
}

func TestServicesWaitForNATSAndSayThatTheyAreNotReady(t *testing.T) {
	s := start(t, rig.Options{NATS: 1})
	submitter := s.Submitters[0]
	s.NATS[0].Stop()
	require.Zero(t, submitter.Stop())
	submitter.Start()

	_, err := s.SendTransaction(s.Ctx(), rig.Request("", rig.Payment()))
	refused(t, err, codes.Unavailable, "STORE_UNAVAILABLE")
	health, err := healthv1.NewHealthClient(submitter.Conn).Check(s.Ctx(), new(healthv1.HealthCheckRequest))
	require.NoError(t, err)
	assert.Equal(t, healthv1.HealthCheckResponse_NOT_SERVING, health.Status)
	alive, _ := submitter.Get("/healthz")
	ready, why := submitter.Get("/readyz")
	assert.Equal(t, []int{http.StatusOK, http.StatusServiceUnavailable}, []int{alive, ready})
	assert.Contains(t, why, "NATS")

	s.NATS[0].Start()
	submitter.AwaitReady()
	s.MineUntil(s.Send(rig.Payment()), confirmed)
}

func TestFlagsComeFromTheEnvironmentToo(t *testing.T) {
	t.Parallel()
	example := filepath.Join(rig.Root(), "examples", "config", "baton.yaml")
	assert.Contains(t, shell(t, "BATON_JSON=true BATON_CONFIG='"+example+"' baton config check"), `"status_check_retry_delay_seconds": 1`)
}

func TestThePollerLinksNoSignerAndNeedsNoKey(t *testing.T) {
	s := start(t, rig.Options{Pollers: 1})
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "github.com/batonrelay/baton/cmd/baton-poller").Output()
	require.NoError(t, err)
	assert.Contains(t, string(out), "services/poller")
	assert.NotRegexp(t, "services/submitter|accounts/keystore|go-ethereum/cmd/", string(out))

	require.NoError(t, os.Remove(filepath.Join(filepath.Dir(s.ConfigPath), "key0.json")))
	s.Pollers[0].Restart()
	s.MineUntil(s.Send(rig.Payment()), confirmed)
}
