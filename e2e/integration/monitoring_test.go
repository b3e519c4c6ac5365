package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/e2e/proxy"
	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/internal/record"
)

func TestPrometheusWatchesAnOutage(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{
		NATS: 1, Network: rig.Keys{"required_confirmations": 1, "circuit_breaker_consecutive_seconds": 1},
		Prepare: func(s *rig.Stack) {
			s.Relayer["notification_id"] = "hook"
			s.Extra = rig.Keys{"notifications": []rig.Keys{{"id": "hook", "type": "webhook", "url": "http://" + rig.FreeAddr()}}}
		},
	})
	p := scrape(t, s)
	raised := func(names ...string) {
		for _, name := range names {
			p.await(fmt.Sprintf("ALERTS{alertname=%q}", name))
		}
	}

	// A rate needs a sample from before the events that it counts.
	for range 2 {
		tx := s.Await(s.Send(rig.Payment()), record.Submitted)
		s.Chain.Mine(1)
		s.MineUntil(s.Await(tx, record.Mined), record.Confirmed)
		p.await(`baton_checks_total{outcome="final"} > 0`)
	}
	checkDashboard(t, p)
	rig.Until(t, "a healthy stack to raise no alert", func() bool { return len(p.query("ALERTS")) == 0 })

	s.Await(s.Send(rig.Payment()), record.Submitted)
	s.Proxy.Guard(proxy.Status(http.StatusServiceUnavailable))
	hurried := rig.Request("", rig.Payment())
	hurried.ValidUntil = timestamppb.New(time.Now().Add(3 * time.Second))
	s.Submit(hurried)
	_, err := s.JetStream().Publish(s.Ctx(), "baton.check.evm."+rig.Network+".junk", []byte("junk"))
	require.NoError(t, err)
	raised("BatonEndpointUnhealthy", "BatonNetworkUnreachable")
	p.await(`baton_time_to_status_seconds_count{status=~"FAILED|EXPIRED"} > 0`)
	p.await(`ALERTS{alertname="BatonChecksTerminated", alertstate="firing"}`)
	p.await(`ALERTS{alertname="BatonBreakerTripped", alertstate="firing", severity="critical", network="test"}`)

	s.NATS[0].Kill()
	rig.Until(t, "failed calls to raise an alert", func() bool {
		_, err := s.SendTransaction(s.Ctx(), rig.Request("", rig.Payment()))
		require.Equal(t, codes.Unavailable, status.Code(err), "%v", err)
		time.Sleep(100 * time.Millisecond)
		return len(p.query(`ALERTS{alertname="BatonAPIErrors"}`)) > 0
	})
	s.NATS[0].Start()
	checkRules(t, p)

	s.Pollers[0].Kill()
	p.await(`ALERTS{alertname="BatonPollerDown"} unless on () ALERTS{alertname="BatonSubmitterDown"}`)
	s.Submitters[0].Kill()
	raised("BatonSubmitterDown")
}

// A rule whose metric or label is misspelt loads, evaluates, and never fires.
func checkRules(t *testing.T, p prometheus) {
	rules := p.rules()
	require.NotEmpty(t, rules)
	for _, rule := range rules {
		assert.Equal(t, "ok", rule.Health, "%s: %s", rule.Name, rule.LastError)
		assert.Contains(t, []string{"warning", "critical"}, rule.Labels["severity"], rule.Name)
		assert.True(t, strings.Contains(checkedIn(t, rule.Annotations["runbook"]), rule.Name), "the runbook lacks %s", rule.Name)
		selectors := rule.selectors()
		assert.NotEmpty(t, selectors, rule.Name)
		for _, series := range selectors {
			p.await(series)
		}
		for _, label := range regexp.MustCompile(`\$labels\.(\w+)`).FindAllStringSubmatch(rule.Annotations["summary"], -1) {
			assert.Regexp(t, `^\w+ by ?\([^)]*\b`+label[1]+`\b`, rule.Query, "the summary of %s names a label that it lacks", rule.Name)
		}
		for _, alert := range rule.Alerts {
			assert.NotContains(t, alert.Annotations["summary"], "error expanding template")
		}
	}
}

func checkDashboard(t *testing.T, p prometheus) {
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Title, Type string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(checkedIn(t, "deploy/grafana/baton.json")), &dashboard))

	values := []string{"$__rate_interval", "1m"}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			source := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(variable.Query)
			require.NotNil(t, source, variable.Query)
			values = append(values, "$"+variable.Name, p.await(source[1])[source[2]])
		}
	}
	require.NotEmpty(t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		assert.Equal(t, panel.Type == "row", len(panel.Targets) == 0, panel.Title)
		for _, target := range panel.Targets {
			labels := p.await(strings.NewReplacer(values...).Replace(target.Expr))
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				assert.Contains(t, labels, label[1], "the legend of %q", panel.Title)
			}
		}
	}
}
