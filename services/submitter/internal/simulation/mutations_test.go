//go:build mutations

package simulation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	rules  = "internal/lifecycle/"
	plans  = "internal/planner/"
	audits = "services/submitter/internal/audit/"
)

// An edit replaces text in a source file.
type edit struct{ file, old, new string }

// mutations are faults that the simulation must find.
var mutations = map[string][]edit{
	"a no-op pays whatever a node names": {
		{rules + "gate.go", "case !wantsNoop(tx):\n\t\treturn payload", "case !wantsNoop(tx):\n\t\treturn payload\n\tcase true:\n\t\treturn ceiling{big.NewInt(1e18), big.NewInt(1e18), \"\", true}"},
	},
	"a restored store signs again": {{rules + "lookalike.go", "if tx.GetEvm().SendAnyway {\n\t\treturn nil", "if true {\n\t\treturn nil"}},
	"one false nonce is believed, and its gap filled": {
		{rules + "counter.go", "case found && !excess.Disputed:", "case true:"},
		{plans + "gaps.go", "len(g.toFill) > maxGap && mode != Asked", "false"},
		{plans + "gaps.go", "fillBurst    = 16", "fillBurst    = 5000"},
		{rules + "lookalike.go", "|| mayRepeat {", "|| mayRepeat && of.Restored {"}, // or no request is signed beyond the gap
	},
	"one endpoint's refusal stands": {{rules + "broadcast.go", "reply := slices.MinFunc(replies,", "reply := slices.MinFunc(replies[:1],"}},

	"a block is final at once":              {{"internal/check/observe.go", "depth == lifecycle.Final", "depth >= lifecycle.Canonical"}},
	"only the latest attempt is watched":    {{rules + "next.go", "return i >= 0", "return i == len(attempts)-1"}, {rules + "next.go", "if i >= 0 {", "if i == len(attempts)-1 {"}},
	"a signed request is canceled at once":  {{rules + "request.go", "if !tx.Signed() {", "if true {"}},
	"a record's write is unconditional":     {{"internal/store/write.go", "broker.Expect(msg, c.From.Revision)", "msg"}},
	"a gap is never filled":                 {{plans + "gaps.go", "return s.fill(g.toFill)", "return nil"}},
	"a turn does not count what it spends":  {{plans + "sign.go", "funds.After(cost)", "*funds"}},
	"a child does not wait":                 {{plans + "park.go", "lifecycle.ForParent(entry.Record),", ""}},
	"a price is superseded too late":        {{"services/submitter/internal/worker/act.go", "err = s.writeFirst(ctx, plan.First)", "_ = s.writeFirst(ctx, plan.First[:1])"}},
	"a pool is not read after a restart":    {{audits + "audit.go", "restarted: a.unchecked(key) || of.Audit.UncheckedAt != nil", "restarted: false"}},
	"a lagging node clears a restored key":  {{audits + "rollback.go", "if !a.rolledBack.Load() || k.caughtUp.Load() {", "if true {"}},
	"a repeat does not wait for the search": {{rules + "lookalike.go", "&& !tooEarly || mayRepeat {", "&& !tooEarly || mayRepeat && false {"}},
}

// TestMutations builds the simulation over each fault in turn, and names the first seed that finds it.
func TestMutations(t *testing.T) {
	root, err := filepath.Abs("../../../..")
	require.NoError(t, err)
	for _, name := range slices.Sorted(maps.Keys(mutations)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			replaced := map[string]string{}
			for i, e := range mutations[name] {
				path := filepath.Join(root, e.file)
				source, err := os.ReadFile(cmp.Or(replaced[path], path))
				require.NoError(t, err)
				require.Contains(t, string(source), e.old)
				replaced[path] = filepath.Join(t.TempDir(), fmt.Sprint(i, ".go"))
				require.NoError(t, os.WriteFile(replaced[path], bytes.Replace(source, []byte(e.old), []byte(e.new), 1), 0o600))
			}
			overlay, _ := json.Marshal(map[string]any{"Replace": replaced})
			file := filepath.Join(t.TempDir(), "overlay.json")
			require.NoError(t, os.WriteFile(file, overlay, 0o600))

			out, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", file, "-failfast", "-run", "TestSimulation", "-seeds", "2000").CombinedOutput()
			found := regexp.MustCompile(`seed \d+: .*`).Find(out)
			require.NotNil(t, found, "no seed finds it:\n%s", out)
			t.Log(string(found))
		})
	}
}
