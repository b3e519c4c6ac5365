// Command baton-submitter serves the API, signs and broadcasts.
package main

import (
	"context"

	"github.com/alecthomas/kong"

	"github.com/batonrelay/baton/internal/server"
	"github.com/batonrelay/baton/services/submitter"
)

type command struct {
	server.Command
	Submitter submitter.Flags `embed:""`
}

func (c *command) Run(ctx context.Context) error { return c.Serve(ctx, c.Submitter.Build) }

func main() {
	server.Main(new(command), kong.Description("Baton's submitter: serves the API, signs and broadcasts."))
}
