package evm

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/batonrelay/baton/internal/chain/jsonrpc"
	"github.com/batonrelay/baton/internal/lifecycle"
)

var errSilentPool = errors.New("an endpoint that may show its mempool did not answer")

// poolReply is one endpoint's word on its pool. With neither field, it does not show it.
type poolReply struct {
	content map[string]map[string]transaction // pending or queued, and then the nonce
	// trouble is a failure that may pass. It is no fault of the endpoint, since some say no that way.
	trouble error
}

// Pooled returns an address's transactions in the endpoints' pools, by nonce. Unlike a count,
// that includes those behind a gap. Many providers do not show their pool.
//
// It fails unless one endpoint showed its pool, or all said that they do not.
func (c *Chain) Pooled(ctx context.Context, address common.Address) (map[uint64][]lifecycle.Spender, error) {
	request := func(ctx context.Context, e *jsonrpc.Endpoint) (poolReply, error) { return readPool(ctx, e, address) }
	first, by, err := jsonrpc.AskWho(ctx, c.Pool, request)
	if err != nil {
		return nil, err
	}
	replies, silent := jsonrpc.Others(ctx, c.Pool, by, request)
	replies = append(replies, first)

	found := make(map[uint64][]lifecycle.Spender)
	for _, reply := range replies {
		err = cmp.Or(err, reply.trouble)
		for _, part := range reply.content {
			for _, tx := range part {
				if tx.Nonce != nil && tx.From == address && tx.call() != nil {
					found[uint64(*tx.Nonce)] = append(found[uint64(*tx.Nonce)], lifecycle.Spender{Hash: tx.Hash, Call: tx.call()})
				}
			}
		}
	}
	switch {
	case slices.ContainsFunc(replies, func(reply poolReply) bool { return reply.content != nil }):
		return found, nil
	case silent > 0:
		return nil, errSilentPool
	default:
		return found, err
	}
}

func readPool(ctx context.Context, e *jsonrpc.Endpoint, address common.Address) (reply poolReply, err error) {
	reply.content, err = jsonrpc.Need[map[string]map[string]transaction](ctx, e, "txpool_contentFrom", address)
	status, byHTTP := errors.AsType[rpc.HTTPError](err)
	switch {
	case jsonrpc.Unsupported(err), jsonrpc.Answered(err), errors.Is(err, jsonrpc.ErrNull):
		return poolReply{}, nil
	case byHTTP && (status.StatusCode >= http.StatusInternalServerError || status.StatusCode == http.StatusRequestTimeout || jsonrpc.RateLimited(err)):
		return poolReply{trouble: err}, nil
	case byHTTP:
		return poolReply{}, nil
	default:
		return reply, err
	}
}
