package evm

import (
	"fmt"
	"log/slog"

	"github.com/batonrelay/baton/internal/config"
)

// Chains holds one Chain for each distinct way that relayers reach a network, so
// that relayers on the same endpoints share their reads.
type Chains struct {
	log    *slog.Logger
	chains map[string]*Chain
}

// NewChains returns an empty set.
func NewChains(log *slog.Logger) *Chains { return &Chains{log: log, chains: make(map[string]*Chain)} }

// For returns the chain of a relayer: its network, through its custom_rpc_urls if it has any.
func (c *Chains) For(relayer config.Relayer) (*Chain, error) {
	urls := relayer.CustomRPCURLs
	if len(urls) == 0 {
		urls = relayer.Network.RPCURLs
	}
	key := fmt.Sprintf("%q %#v", relayer.Network.Name, urls)
	if c.chains[key] == nil {
		chain, err := NewChain(relayer.Network, urls, c.log)
		if err != nil {
			return nil, err
		}
		c.chains[key] = chain
	}
	return c.chains[key], nil
}

// Close closes every chain.
func (c *Chains) Close() {
	for _, chain := range c.chains {
		chain.Close()
	}
}
