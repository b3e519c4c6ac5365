package server

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/batonrelay/baton/internal/config"
)

// Main parses the command line into command and runs it. SIGINT or SIGTERM ends
// the command's context, and a second one ends the process.
func Main(command any, options ...kong.Option) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	// With a heap of a few MiB, a burst spends a sixth of its time collecting
	// garbage. This is never touched, so it takes no memory itself.
	defer runtime.KeepAlive(make([]byte, 24<<20))

	k := kong.Parse(command, append(Options(), options...)...)
	k.BindTo(ctx, (*context.Context)(nil))
	k.FatalIfErrorf(k.Run())
}

// Command is the command line of one service on an external NATS.
type Command struct {
	Config string `required:"" placeholder:"FILE" help:"Configuration file, JSON or YAML."`
	NATSFlags
	Flags
}

// Serve runs the services until ctx ends.
func (c Command) Serve(ctx context.Context, services ...Builder) error {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	s, err := New(cfg, c.Flags, c.NATSFlags, c.Logger(os.Stderr), services...)
	if err != nil {
		return err
	}
	return s.Run(ctx)
}
