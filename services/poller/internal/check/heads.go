package check

import (
	"context"
	"math"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/batonrelay/baton/internal/queue"
	"github.com/batonrelay/baton/internal/record"
)

// parallelChecks is how many of a block's transactions are settled at once.
const parallelChecks = 512

// FollowHeads checks, at each new block, the transactions that it may have
// settled. The queued checks go on as before, and find the work done.
func (c *Checker) FollowHeads(ctx context.Context, network *Network) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	for _, link := range network.Links {
		heads := make(chan struct{}, 1)
		wanted := func() bool { return len(c.keysOn(network, link)) > 0 }
		jobs.Go(func() {
			defer close(heads)
			link.Chain.FollowHeads(ctx, link.wsURLs, wanted, heads)
		})
		jobs.Go(func() {
			for range heads {
				c.settle(ctx, network, link)
			}
		})
	}
}

// keysOn returns the keys that have signed transactions to follow through a link.
func (c *Checker) keysOn(network *Network, link *Link) (keys []record.Key) {
	for _, key := range c.store.Live().Keys(network.EVM.ChainID) {
		for _, entry := range c.store.Live().Line(key).Signed(0, math.MaxUint64, 1) {
			if r, err := c.routeOf(entry.Record); err == nil && r.Link == link {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// settle ignores failures, which the queued checks will meet and count.
func (c *Checker) settle(ctx context.Context, network *Network, link *Link) {
	ctx, cancel := context.WithTimeout(ctx, queue.CheckTimeout)
	defer cancel()
	var (
		keys   sync.WaitGroup
		checks errgroup.Group
	)
	checks.SetLimit(parallelChecks)
	for _, key := range c.keysOn(network, link) {
		keys.Go(func() {
			view, err := link.Chain.Recent(ctx)
			if err != nil {
				return
			}
			mined, _ := view.Nonce(ctx, key.Address)
			for _, entry := range c.store.Live().Line(key).Signed(0, mined, math.MaxInt) {
				checks.Go(func() error {
					_, _ = c.check(ctx, entry, false)
					return nil
				})
			}
		})
	}
	keys.Wait()
	_ = checks.Wait()
}
