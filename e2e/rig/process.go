// Package rig runs Baton's real binaries, with real NATS servers and real chains,
// all on loopback, for tests and benchmarks.
package rig

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for something that should happen. It is far
// above the real times, since speed is for the benchmarks to judge.
const Patience = 90 * time.Second

var bin = flag.String("bin", "", "a folder to look in for binaries before bin/")

// Root is the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// Binary finds a program that make has built.
func Binary(t testing.TB, name string) string {
	t.Helper()
	if path := filepath.Join(*bin, name); *bin != "" {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	path := filepath.Join(Root(), "bin", name)
	require.FileExists(t, path, "run the tests through make, which builds it")
	return path
}

// Ports are taken from below the range that the kernel gives to connections, so
// that a process which restarts finds its own still free.
const lowestPort, portCount = 10_000, 22_000

var (
	firstPort = rand.Int32N(portCount)
	portsUsed atomic.Int32
)

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr() string {
	for {
		addr := fmt.Sprintf("127.0.0.1:%d", lowestPort+(firstPort+portsUsed.Add(1))%portCount)
		if listener, err := net.Listen("tcp", addr); err == nil {
			_ = listener.Close()
			return addr
		}
	}
}

// Process is a program that can be stopped and started again.
type Process struct {
	Args []string
	// Env adds NAME=value entries to Environment.
	Env []string

	t       testing.TB
	name    string
	logPath string

	mu   sync.Mutex
	cmd  *exec.Cmd
	done chan struct{}
}

// Run starts a program. When the test ends it is stopped, and must exit cleanly.
func Run(t testing.TB, name string, args ...string) *Process {
	t.Helper()
	return RunWith(t, nil, name, args...)
}

// RunWith is Run with more environment variables.
func RunWith(t testing.TB, env []string, name string, args ...string) *Process {
	t.Helper()
	p := &Process{Args: args, Env: env, t: t, name: name, logPath: filepath.Join(t.TempDir(), "log")}
	t.Cleanup(func() {
		if p.Running() && strings.HasPrefix(name, "baton") {
			assert.Zero(t, p.Stop(), "exit code of %s", name)
		}
		p.Kill()
		assert.NotContains(t, p.Log(), "DATA RACE")
		if t.Failed() {
			lines := strings.Split(p.Log(), "\n")
			t.Logf("the end of %s's log:\n%s", name, strings.Join(lines[max(0, len(lines)-40):], "\n"))
		}
	})
	p.Start()
	return p
}

// Start runs the program again, with its present Args and Env.
func (p *Process) Start() {
	p.t.Helper()
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(p.t, err)
	defer func() { _ = log.Close() }()
	cmd, done := exec.Command(Binary(p.t, p.name), p.Args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append(Environment(filepath.Dir(p.logPath)), p.Env...)
	require.NoError(p.t, cmd.Start())
	go func() {
		defer close(done)
		_ = cmd.Wait()
	}()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cmd, p.done = cmd, done
}

// Environment is a program's whole environment, with none of the developer's
// own settings, such as a NATS context or BATON_* variables. An AWS SDK that
// finds no credentials in it must not go and ask the instance metadata service.
func Environment(home string) []string {
	path := filepath.Join(Root(), "bin") + string(os.PathListSeparator) + os.Getenv("PATH")
	return []string{"PATH=" + path, "HOME=" + home, "TMPDIR=" + home, "AWS_EC2_METADATA_DISABLED=true"}
}

func (p *Process) current() (*exec.Cmd, chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd, p.done
}

// Running reports whether the program has yet to exit.
func (p *Process) Running() bool {
	_, done := p.current()
	select {
	case <-done:
		return false
	default:
		return true
	}
}

// PID is the process's id.
func (p *Process) PID() int {
	cmd, _ := p.current()
	return cmd.Process.Pid
}

// Signal sends a signal, unless the program has exited.
func (p *Process) Signal(signal syscall.Signal) {
	cmd, _ := p.current()
	_ = cmd.Process.Signal(signal)
}

// Wait returns the program's exit code, or -1 if it had to be killed.
func (p *Process) Wait() int {
	cmd, done := p.current()
	defer time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() }).Stop()
	<-done
	return cmd.ProcessState.ExitCode()
}

// Stop asks the program to end, and returns its exit code.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGCONT)
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill ends the program with no warning.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Log returns all that the program has printed.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.logPath)
	return string(bytes.TrimSpace(data))
}

// Until waits for a condition, on the caller's goroutine.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline, pause := time.Now().Add(Patience), 5*time.Millisecond; !condition(); pause = min(2*pause, 100*time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
		time.Sleep(pause)
	}
}
