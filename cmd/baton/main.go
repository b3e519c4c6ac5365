// Command baton runs both of Baton's services in one process, and holds its tools.
package main

import (
	"github.com/batonrelay/baton/internal/cli"
	"github.com/batonrelay/baton/internal/server"
)

func main() { server.Main(new(cli.Root), cli.Options()...) }
