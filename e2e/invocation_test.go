package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/batonrelay/baton/e2e/rig"
)

// invocation is a client program at work on a stack, with its two outputs kept apart.
type invocation struct {
	stack *rig.Stack
	cmd   *exec.Cmd
	dir   string
	done  chan struct{}
}

// invoke starts a program that finds the stack's submitter in its environment.
func invoke(s *rig.Stack, program string, args ...string) *invocation {
	s.T.Helper()
	i := &invocation{stack: s, cmd: exec.CommandContext(s.T.Context(), program, args...), dir: s.T.TempDir(), done: make(chan struct{})}
	create := func(name string) *os.File {
		file, err := os.Create(filepath.Join(i.dir, name))
		require.NoError(s.T, err)
		s.T.Cleanup(func() { _ = file.Close() })
		return file
	}
	i.cmd.Stdout, i.cmd.Stderr = create("stdout"), create("stderr")
	i.cmd.Env = append(append(rig.Environment(i.dir), s.Env...), "BATON_SERVER="+s.Submitters[0].GRPCAddr)
	require.NoError(s.T, i.cmd.Start())
	go func() {
		defer close(i.done)
		_ = i.cmd.Wait()
	}()
	s.T.Cleanup(func() { <-i.done })
	return i
}

// invokeBaton starts baton with the words of a command, and then args as they are.
func invokeBaton(s *rig.Stack, command string, args ...string) *invocation {
	s.T.Helper()
	return invoke(s, rig.Binary(s.T, "baton"), append(strings.Fields(command), args...)...)
}

func (i *invocation) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(i.dir, name))
	return string(data)
}

func (i *invocation) stdout() string { return i.read("stdout") }
func (i *invocation) stderr() string { return i.read("stderr") }

func (i *invocation) ended() bool {
	select {
	case <-i.done:
		return true
	default:
		return false
	}
}

// prints waits for some text on either output.
func (i *invocation) prints(text string) *invocation {
	i.stack.T.Helper()
	printed := func() bool { return strings.Contains(i.stdout()+i.stderr(), text) }
	rig.Until(i.stack.T, text, func() bool { return printed() || i.ended() })
	require.True(i.stack.T, printed(), "no %q in\n%s%s", text, i.stdout(), i.stderr())
	return i
}

// mining makes blocks until the program ends.
func (i *invocation) mining() *invocation {
	i.stack.T.Helper()
	rig.Until(i.stack.T, "the program to end", func() bool {
		i.stack.Chain.Mine(1)
		time.Sleep(200 * time.Millisecond)
		return i.ended()
	})
	return i
}

func (i *invocation) exits(code int) *invocation {
	i.stack.T.Helper()
	rig.Until(i.stack.T, "the program to end", i.ended)
	require.Equal(i.stack.T, code, i.cmd.ProcessState.ExitCode(), "%v\n%s%s", i.cmd.Args, i.stdout(), i.stderr())
	return i
}

// transaction decodes the whole of standard output.
func (i *invocation) transaction() *transaction {
	i.stack.T.Helper()
	tx := new(transaction)
	require.NoError(i.stack.T, protojson.Unmarshal([]byte(i.stdout()), tx))
	return tx
}
