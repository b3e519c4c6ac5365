package cli

import (
	"fmt"

	"github.com/alecthomas/kong"

	"github.com/batonrelay/baton/internal/config"
)

// configCheck is `baton config check`.
type configCheck struct {
	Config string `required:"" placeholder:"FILE" help:"Configuration file, JSON or YAML."`
	JSON   bool   `name:"json" help:"Print the resolved networks as JSON."`
}

// Run validates the file offline and prints what it resolves to.
func (c *configCheck) Run(k *kong.Context) error {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	for _, warning := range cfg.Warnings {
		if _, err := fmt.Fprintln(k.Stderr, "warning:", warning); err != nil {
			return err
		}
	}
	if c.JSON {
		return cfg.WriteJSON(k.Stdout)
	}
	return cfg.WriteTable(k.Stdout)
}
