// Command baton-submitter serves the API, signs and broadcasts.
package main

import (
	"context"

	"github.com/alecthomas/kong"

	"github.com/batonrelay/baton/internal/server"
	"github.com/batonrelay/baton/services/submitter"
)

type command struct{ server.Command }

func (c *command) Run(ctx context.Context) error { return c.Serve(ctx, submitter.Build) }

func main() {
	server.Main(new(command), kong.Description("Baton's submitter: serves the API, signs and broadcasts."))
}
