package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/e2e/rig"
)

func TestThePayoutExampleIsKilledHalfwayAndPaysNobodyTwice(t *testing.T) {
	// With no blocks, these limits hold the first run up after four of its eight payments.
	s := start(t, rig.Options{Policies: rig.Keys{"max_in_flight": 2, "max_queued": 2}})
	program, file := filepath.Join(t.TempDir(), "payout"), filepath.Join(t.TempDir(), "payouts.csv")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "github.com/batonrelay/baton/examples/payout").CombinedOutput()
	require.NoError(t, err, "%s", out)
	token := deployERC20(s)
	payout := func(token, batch string, rows ...string) *invocation {
		require.NoError(t, os.WriteFile(file, []byte("\ufeffAddress, Amount\r\n\r\n"+strings.Join(rows, "\r\n")), 0o600))
		return invoke(s, program, "-relayer", rig.Relayer, "-token", token, "-decimals", "2", "-batch", batch, file)
	}
	var people, rows []string
	for i := range 8 {
		people = append(people, rig.Payment().To)
		rows = append(rows, fmt.Sprintf("%s, %d.50", people[i], i))
	}

	assert.Contains(t, payout(token, "june", append(rows, "0x1234,1")...).exits(1).stderr(), "line 11: the address")
	require.Len(t, list(s), 1, "only the deployment")

	first := payout(token, "june", rows...)
	rig.Until(t, "half of the payments", func() bool { return len(list(s)) == 1+4 })
	require.NoError(t, first.cmd.Process.Kill())
	first.exits(-1)
	s.MineUntil(list(s)[0], confirmed)
	assert.Positive(t, erc20Balance(s, token, people[3]))
	assert.Zero(t, erc20Balance(s, token, people[4]))

	slices.Reverse(rows)
	assert.Contains(t, payout(token, "june", rows...).mining().exits(0).stdout(), "all 8 paid")
	assert.Contains(t, payout(token, "june", people[0]+",9").exits(1).stderr(), "another amount")
	for i, person := range people {
		assert.Equal(t, 100*i+50, erc20Balance(s, token, person))
	}
	assert.EqualValues(t, 1+8, s.Chain.Nonce(s.Key.Address))

	assert.Contains(t, payout(token, "too much", fmt.Sprint(people[0], ",", erc20Supply)).exits(1).stderr(), "line 3: not sent")
	assert.Contains(t, payout(rig.Payment().To, "no such token", rows[0]).mining().exits(1).stderr(), "logged no transfer")
}

func TestTheTypeScriptExampleOutlastsARestartAndPaysOnce(t *testing.T) {
	s := start(t, rig.Options{})
	dir := filepath.Join(rig.Root(), "examples", "typescript")
	require.DirExists(t, filepath.Join(dir, "node_modules"), "run the tests through make, which installs it")
	send := func(to, wei string) *invocation {
		loader := filepath.Join(dir, "node_modules", "tsx", "dist", "loader.mjs")
		return invoke(s, "node", "--import", loader, filepath.Join(dir, "send.ts"), rig.Relayer, "invoice", to, wei)
	}
	to, wei := rig.Payment().To, "9007199254740993" // 2^53 + 1

	first := send(to, wei)
	first.prints("SUBMITTED")
	s.Submitters[0].Restart()
	assert.Regexp(t, "SUBMITTED 0x.*\n.* CONFIRMED 0x", first.mining().exits(0).stdout())
	assert.Equal(t, 1, strings.Count(first.stdout(), "SUBMITTED"))

	again, other := send(to, wei), send(to, "1")
	assert.Contains(t, again.exits(0).stdout(), "CONFIRMED")
	assert.Contains(t, other.exits(1).stderr(), "ALREADY_EXISTS")
	require.Len(t, list(s), 1)
	assert.Equal(t, wei, fmt.Sprint(s.Paid(list(s)[0])))
}
