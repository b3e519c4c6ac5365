package evm

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/batonrelay/baton/internal/jsonrpc"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
)

// answers maps the words of geth, reth, anvil, Erigon, Nethermind, Besu and
// Arbitrum to kinds. Their codes do not tell them apart. The first match wins.
var answers = []struct {
	answer  record.Answer
	phrases []string
}{
	// A contract's message can hold any phrase, and "unknown transaction" holds one.
	{record.Answer_ANSWER_AMBIGUOUS, []string{"execution reverted", "unknown transaction"}},
	{record.Answer_ANSWER_ACCEPTED, []string{
		"already known", "alreadyknown", "already imported", "already_exists", "existing txn with same hash", "known transaction",
	}},
	{record.Answer_ANSWER_NONCE_TOO_LOW, []string{"nonce too low", "oldnonce"}},
	{record.Answer_ANSWER_BUSY, []string{
		"nonce too high", "nonce too far in future", "noncegap", "nonce is too distant", "gapped-nonce",
		"txpool is full", "account limit exceeded", "sub-pool is full", "spammer", "in-flight transaction limit reached",
		"sequencer temporarily not available", "please retry transaction",
		"authority already reserved", "future transaction tries to replace pending",
		"address already reserved", "out of capacity", // a key has blob transactions or others in the pool, never both
	}},
	{record.Answer_ANSWER_REPLACEMENT_UNDERPRICED, []string{
		"replacement transaction underpriced", "could not replace existing tx", "replacementnotallowed",
	}},
	{record.Answer_ANSWER_UNDERPRICED, []string{
		"underpriced", "gas price below", "less than block base fee", "fee too low", "fee_too_low", "feetoolow",
	}},
	{record.Answer_ANSWER_INSUFFICIENT_FUNDS, []string{"insufficient funds", "insufficientfunds", "cost exceeds account balance"}},
	{record.Answer_ANSWER_REJECTED, []string{
		"intrinsic gas", "intrinsicgas", "floor data gas", "exceeds block gas limit", "gas limit too high", "gas limit is too high",
		"transaction gas limit", "gas limit reached", "gaslimitexceeded", "oversized data", "max initcode size",
		"exceeds the configured cap", "fee cap exceeded", "transaction type not supported",
		"blob limit exceeded", "kzg verification error", "sidecar",
	}},
}

// classify gives a broadcast's error its kind. One that is unknown is ambiguous.
func classify(err error) lifecycle.Reply {
	if err == nil {
		return lifecycle.Reply{Answer: record.Answer_ANSWER_ACCEPTED}
	}
	for _, row := range answers {
		if jsonrpc.FromNode(err) && jsonrpc.Mentions(err, row.phrases...) {
			if row.answer == record.Answer_ANSWER_ACCEPTED {
				return classify(nil)
			}
			return lifecycle.Reply{Answer: row.answer, Words: err.Error()}
		}
	}
	return lifecycle.Reply{Answer: record.Answer_ANSWER_AMBIGUOUS, Words: err.Error()}
}

// Send offers signed transactions to a node, in order, and returns a reply to each.
func (c *Chain) Send(ctx context.Context, txs [][]byte) []lifecycle.Reply {
	if len(txs) == 0 {
		return nil
	}
	replies, err := jsonrpc.Ask(ctx, c.pool, func(ctx context.Context, e *jsonrpc.Endpoint) ([]lifecycle.Reply, error) {
		calls := make([]rpc.BatchElem, len(txs))
		for i, tx := range txs {
			calls[i] = rpc.BatchElem{Method: "eth_sendRawTransaction", Args: []any{hexutil.Bytes(tx)}, Result: new(common.Hash)}
		}
		if err := e.Batch(ctx, calls); err != nil {
			return nil, err
		}
		replies := make([]lifecycle.Reply, len(txs))
		for i, call := range calls {
			replies[i] = classify(call.Error)
		}
		if replies[0].Answer == record.Answer_ANSWER_AMBIGUOUS {
			return nil, calls[0].Error // another endpoint may do better
		}
		return replies, nil
	})
	if err != nil {
		return slices.Repeat([]lifecycle.Reply{{Answer: record.Answer_ANSWER_AMBIGUOUS, Words: err.Error()}}, len(txs))
	}
	return replies
}
