package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/e2e/rig"
)

// prometheus is a real server.
type prometheus struct {
	t   *testing.T
	url string
}

// scrape starts a Prometheus that watches a stack and has the alert rules.
func scrape(t *testing.T, s *rig.Stack) prometheus {
	targets := []string{s.Submitters[0].HTTPAddr, s.Pollers[0].HTTPAddr}
	p := startPrometheus(t, rig.Keys{
		"global":         rig.Keys{"scrape_interval": "1s", "evaluation_interval": "1s"},
		"rule_files":     []string{filepath.Join(rig.Root(), "deploy/prometheus/alerts.yaml")},
		"scrape_configs": []rig.Keys{{"job_name": "baton", "static_configs": []rig.Keys{{"targets": targets}}}},
	})
	p.await(fmt.Sprint("sum(up) == ", len(targets)))
	return p
}

func startPrometheus(t *testing.T, config rig.Keys, flags ...string) prometheus {
	settings, err := json.Marshal(config)
	require.NoError(t, err)
	dir, addr := t.TempDir(), rig.FreeAddr()
	path := filepath.Join(dir, "prometheus.yaml")
	require.NoError(t, os.WriteFile(path, settings, 0o600))
	rig.Run(t, "prometheus", append(flags, "--config.file", path, "--storage.tsdb.path", dir, "--web.listen-address", addr, "--web.external-url", "http://"+addr)...)

	p := prometheus{t: t, url: "http://" + addr}
	rig.Until(t, "Prometheus to start", func() bool {
		response, err := (&http.Client{Timeout: rig.Patience}).Get(p.url + "/-/ready")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return p
}

func (p prometheus) get(path string, query url.Values, data any) {
	p.t.Helper()
	fetchJSON(p.t, p.url+"/api/v1/"+path+"?"+query.Encode(), &struct{ Data any }{data})
}

// query returns the labels of each series whose value is a number.
func (p prometheus) query(expression string) (series []map[string]string) {
	p.t.Helper()
	var data struct {
		Result []struct {
			Metric map[string]string
			Value  [2]any
		}
	}
	p.get("query", url.Values{"query": {expression}}, &data)
	for _, sample := range data.Result {
		if sample.Value[1] != "NaN" {
			series = append(series, sample.Metric)
		}
	}
	return series
}

// await returns the labels of an expression's first series. One slow scrape hides
// a target's series, so a single query proves no absence.
func (p prometheus) await(expression string) map[string]string {
	p.t.Helper()
	var series []map[string]string
	rig.Until(p.t, expression, func() bool {
		series = p.query(expression)
		return len(series) > 0
	})
	return series[0]
}

type alertRule struct {
	Name, Query, Health, LastError string
	Labels, Annotations            map[string]string
	Alerts                         []struct{ Annotations map[string]string }
}

func (p prometheus) rules() (rules []alertRule) {
	var data struct{ Groups []struct{ Rules []alertRule } }
	p.get("rules", nil, &data)
	for _, group := range data.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

var (
	grouping = regexp.MustCompile(`\b(?:by|on) ?\(([^)]*)\)`)
	selector = regexp.MustCompile(`\b(\w+_\w+)(?:{([^}]*)})?`)
)

// selectors returns a rule's selectors, each narrowed to the series that have all
// the labels by which the rule groups or joins.
func (r alertRule) selectors() (found []string) {
	var required string
	for _, labels := range grouping.FindAllStringSubmatch(r.Query, -1) {
		for label := range strings.SplitSeq(labels[1], ",") {
			required += label + `!="",`
		}
	}
	for _, match := range selector.FindAllStringSubmatch(grouping.ReplaceAllString(r.Query, ""), -1) {
		found = append(found, match[1]+"{"+required+match[2]+"}")
	}
	return found
}
