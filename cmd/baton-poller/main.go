// Command baton-poller runs the status checks.
package main

import (
	"context"

	"github.com/alecthomas/kong"

	"github.com/batonrelay/baton/internal/server"
	"github.com/batonrelay/baton/services/poller"
)

type command struct {
	server.Command
	Poller poller.Flags `embed:""`
}

func (c *command) Run(ctx context.Context) error { return c.Serve(ctx, c.Poller.Build) }

func main() {
	server.Main(new(command),
		kong.Description("Baton's poller: follows transactions until they are final."),
		kong.Vars{"grpc_addr": "127.0.0.1:50052", "http_addr": "127.0.0.1:8081"})
}
