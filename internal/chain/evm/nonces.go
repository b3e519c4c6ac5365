package evm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"golang.org/x/time/rate"

	"github.com/batonrelay/baton/internal/chain/jsonrpc"
	"github.com/batonrelay/baton/internal/lifecycle"
)

// compareInterval is how often the endpoints' nonces are compared, for a key in use.
const compareInterval = 10 * time.Second

// Counts asks every endpoint how many nonces an address has used. Each answers for
// the block that it calls its newest, so that a load balancer cannot mix two nodes.
func (c *Chain) Counts(ctx context.Context, address common.Address) (lifecycle.Counts, error) {
	counts, err := jsonrpc.Witnesses(ctx, c.Pool, func(ctx context.Context, e *jsonrpc.Endpoint) (count lifecycle.Count, _ error) {
		head, err := jsonrpc.Need[blockID](ctx, e, "eth_getBlockByNumber", "latest", false)
		if err != nil {
			return count, err
		}
		if count.Mined, err = countAt(ctx, e, address, hexutil.Uint64(head.number())); !lacksState(err) {
			count.At = time.Unix(int64(head.Time), 0)
		}
		if jsonrpc.Answered(err) {
			count.Mined, err = countAt(ctx, e, address, "latest")
		}
		if err != nil {
			return count, err
		}
		pooled, err := countAt(ctx, e, address, "pending")
		count.Pooled = max(count.Mined, pooled)
		return count, err
	})
	if err == nil {
		c.addPrivatePools(ctx, address, counts)
	}
	return counts, err
}

func countAt(ctx context.Context, e *jsonrpc.Endpoint, address common.Address, block any) (uint64, error) {
	count, err := jsonrpc.Need[number](ctx, e, "eth_getTransactionCount", address, block)
	return uint64(count), err
}

// compareSoon starts a comparison of the endpoints' nonces, if one is due.
func (v *View) compareSoon(ctx context.Context, address common.Address) {
	if !v.chain.HasStandby() {
		return
	}
	due, _ := v.chain.comparisons.LoadOrStore(address, &rate.Sometimes{Interval: compareInterval})
	due.(*rate.Sometimes).Do(func() { go v.compare(context.WithoutCancel(ctx), address) })
}

// compare demotes an endpoint whose nonce the blocks refute. Checks read one endpoint's,
// so a preferred one that keeps lying would hide every transaction's progress.
func (v *View) compare(ctx context.Context, address common.Address) {
	ctx, cancel := context.WithTimeout(ctx, compareInterval)
	defer cancel()
	type claim struct {
		by    *jsonrpc.Endpoint
		count uint64
	}
	claims, err := jsonrpc.Witnesses(ctx, v.chain.Pool, func(ctx context.Context, e *jsonrpc.Endpoint) (claim, error) {
		count, err := countAt(ctx, e, address, hexutil.Uint64(v.Head()))
		return claim{e, count}, err
	})
	if err != nil {
		return
	}
	highest := slices.MaxFunc(claims, func(a, b claim) int { return cmp.Compare(a.count, b.count) }).count
	if !slices.ContainsFunc(claims, func(c claim) bool { return c.count != highest }) {
		return
	}
	trace, _ := v.Trace(ctx, address, highest-1)
	for _, c := range claims {
		if trace.Spender != nil && c.count < highest || trace.Missing && c.count == highest {
			c.by.Distrust(fmt.Errorf("it gave %s the nonce %d at block %d, which the blocks refute", address, c.count, v.Head()))
		}
	}
}
