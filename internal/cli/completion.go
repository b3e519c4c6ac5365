package cli

import (
	"fmt"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"
)

// completionScripts have the shell ask baton itself, so they never go stale.
var completionScripts = map[string]string{
	"bash": "complete -o default -C baton baton",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C baton baton",
	"fish": "complete -c baton -a '(env COMP_LINE=(commandline -cp) baton)'",
}

// completion is `baton completion`.
type completion struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Run prints the shell's script.
func (c *completion) Run(k *kong.Context) error {
	_, err := fmt.Fprintln(k.Stdout, completionScripts[c.Shell])
	return err
}

// complete answers a shell and exits, if a shell is asking.
func complete(parser *kong.Kong) error {
	kongplete.Complete(parser)
	return nil
}
