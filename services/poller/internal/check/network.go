package check

import (
	"fmt"
	"slices"

	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/internal/evm"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/server"
)

// Network is a network that a relayer uses.
type Network struct {
	config.Network
	// Links holds each distinct way that its relayers reach it.
	Links []*Link

	routes map[string]route // by relayer id
	// fallback serves the transactions of a relayer that is no longer configured.
	fallback route
}

// Link is a network through one list of endpoints.
type Link struct {
	Chain *evm.Chain
	// wsURLs are empty on a relayer's own endpoints.
	wsURLs   []string
	observer *lifecycle.Observer
	// news is signalled when a block may have settled some transactions.
	news chan struct{}
}

// LinksOf returns the links that some of the network's relayers use.
func (n *Network) LinksOf(chosen func(relayerID string) bool) []*Link {
	used := make(map[*Link]bool)
	for id, r := range n.routes {
		used[r.Link] = used[r.Link] || chosen(id)
	}
	return slices.DeleteFunc(slices.Clone(n.Links), func(link *Link) bool { return !used[link] })
}

// route is how one relayer's transactions are checked.
type route struct {
	*Link
	rules lifecycle.Rules
}

func (c *Checker) addRelayer(env server.Env, relayer config.Relayer) error {
	rules, err := lifecycle.NewRules(relayer.Network, relayer.Policies)
	if err != nil {
		return err
	}
	chain, err := env.Chains.For(relayer)
	if err != nil {
		return err
	}
	network := c.network(relayer.Network.Type, relayer.Network.Name)
	if network == nil {
		network = &Network{Network: relayer.Network, routes: make(map[string]route)}
		c.Networks = append(c.Networks, network)
	}
	i := slices.IndexFunc(network.Links, func(link *Link) bool { return link.Chain == chain })
	if i < 0 {
		link := &Link{Chain: chain, news: make(chan struct{}, 1), observer: &lifecycle.Observer{Chain: chain, Lowest: env.Store.Live().Lowest}}
		if len(relayer.CustomRPCURLs) == 0 {
			link.wsURLs = network.EVM.WSURLs
		}
		i, network.Links = len(network.Links), append(network.Links, link)
	}
	if network.routes[relayer.ID] = (route{network.Links[i], rules}); network.fallback.Link == nil {
		network.fallback = network.routes[relayer.ID]
	}
	return nil
}

func (c *Checker) network(networkType, name string) *Network {
	for _, network := range c.Networks {
		if network.Type == networkType && network.Name == name {
			return network
		}
	}
	return nil
}

// routeOf goes by the record's own chain id, so that a network which now names
// another chain is never asked about it.
func (c *Checker) routeOf(tx *record.Record) (route, error) {
	network := c.network(tx.NetworkType, tx.Network)
	switch {
	case network == nil:
		return route{}, fmt.Errorf("no relayer uses the %s network %q", tx.NetworkType, tx.Network)
	case network.EVM.ChainID != tx.Key().ChainID:
		return route{}, fmt.Errorf("the transaction is on chain %d, and network %q now has chain_id %d", tx.Key().ChainID, tx.Network, network.EVM.ChainID)
	}
	if r, ok := network.routes[tx.RelayerId]; ok {
		return r, nil
	}
	return network.fallback, nil
}

// Stranded reports whether the configuration leaves no way to check a transaction.
func (c *Checker) Stranded(tx *record.Record) bool {
	_, err := c.routeOf(tx)
	return err != nil
}
