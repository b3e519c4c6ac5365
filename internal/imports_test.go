package internal_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/batonrelay/baton/"

// layers lists folders from the bottom up. A package imports only from its own folder
// and from earlier rows, so folders in one row know nothing of each other.
var layers = [][]string{
	{"pkg", "internal/amount", "internal/awsclient", "internal/batch", "internal/clock", "internal/cache", "internal/broker/wire"},
	{"internal/record", "internal/config", "internal/broker"},
	{"internal/lifecycle", "internal/queue", "internal/signer"},
	{"internal/store/live"},
	{"internal/planner", "internal/chain", "internal/store"},
	{"internal/api", "internal/check"},
	{"internal/server"},
	{"services/submitter", "services/poller"},
	{"internal/dev", "internal/doctor"},
	{"internal/cli"},
	{"cmd", "examples"},
}

// place returns a package's row and folder. The first match wins.
func place(t *testing.T, path string) (row int, folder string) {
	for row, folders := range layers {
		i := slices.IndexFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", module+folder+"/") })
		if i >= 0 {
			return row, folders[i]
		}
	}
	require.Fail(t, path+" is in no layer")
	return 0, ""
}

func TestImportsPointDownward(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../...").Output()
	require.NoError(t, err)
	checked := 0
	for line := range strings.Lines(string(out)) {
		paths := slices.DeleteFunc(strings.Fields(line), func(path string) bool { return !strings.HasPrefix(path, module) })
		for _, imported := range paths[1:] {
			row, folder := place(t, paths[0])
			below, other := place(t, imported)
			assert.True(t, below < row || other == folder, "%s imports %s", paths[0], imported)
			checked++
		}
	}
	assert.Greater(t, checked, 100)
}

func TestTheRulesAndThePlannerHaveNoClockOrIO(t *testing.T) {
	impure := regexp.MustCompile(`"context"|"os"|"net|/rand|"sync|time\.(Now|Since|Until|Sleep|After)\(|\bgo func|internal/(store|chain|queue|broker|signer)"`)
	for _, folder := range []string{"lifecycle", "planner"} {
		files, err := filepath.Glob(folder + "/*.go")
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") }) {
			source, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.Empty(t, impure.FindAllString(string(source), -1), file)
		}
	}
}
