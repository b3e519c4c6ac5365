package rig

import (
	"context"
	"crypto/ecdsa"
	"fmt"
	"math/big"
	"net"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/params"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/dev/devchain"
)

// Chain is a real node, reached without any proxy.
type Chain struct {
	*ethclient.Client
	URL, WSURL string
	// Process is set if the node is geth.
	Process *Process

	// Evict empties the pool.
	Evict func()
	// Rewind removes the blocks after one, and forgets their transactions.
	Rewind func(number uint64)

	t    testing.TB
	mine func()
}

// Node starts a chain with funded addresses, and a block in each period or, at
// zero, at each call of Mine.
type Node func(t testing.TB, period time.Duration, funded []common.Address) *Chain

var fortune = new(big.Int).Mul(big.NewInt(1e6), big.NewInt(params.Ether))

func dial(t testing.TB, url, wsURL string) *Chain {
	client, err := ethclient.Dial(url)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	Until(t, "the chain to start", func() bool {
		_, err := client.BlockNumber(t.Context())
		return err == nil
	})
	return &Chain{Client: client, URL: url, WSURL: wsURL, t: t}
}

// Embedded is go-ethereum inside the test's process.
func Embedded(t testing.TB, period time.Duration, funded []common.Address) *Chain {
	return EmbeddedWith(nil)(t, period, funded)
}

// EmbeddedWith is Embedded with a pool that takes no tip below a minimum.
func EmbeddedWith(minTip *big.Int) Node {
	return func(t testing.TB, period time.Duration, funded []common.Address) *Chain {
		node, err := devchain.Start(devchain.Options{Addr: "127.0.0.1:0", Period: period, Funded: funded, MinTip: minTip})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, node.Close()) })
		c := dial(t, node.URL(), node.WSURL())
		c.mine, c.Evict = node.Mine, node.Evict
		c.Rewind = func(number uint64) { require.NoError(t, node.Rewind(number)) }
		return c
	}
}

// Anvil is Foundry's node, an implementation that shares no code with go-ethereum.
func Anvil(t testing.TB, period time.Duration, funded []common.Address) *Chain {
	addr := FreeAddr()
	host, port, _ := net.SplitHostPort(addr)
	mining := "--no-mining"
	if period > 0 {
		mining = fmt.Sprint("--block-time=", period.Seconds())
	}
	Run(t, "anvil", "--host", host, "--port", port, "--chain-id", fmt.Sprint(devchain.ChainID), "--accounts", "1", "--silent", mining)
	c := dial(t, "http://"+addr, "ws://"+addr)
	for _, address := range funded {
		c.Call(nil, "anvil_setBalance", address, (*hexutil.Big)(fortune))
	}
	c.mine = func() { c.Call(nil, "evm_mine") }
	c.Evict = func() { c.Call(nil, "anvil_dropAllTransactions") }
	c.Rewind = func(number uint64) { c.Call(nil, "anvil_rollback", c.Head()-number) }
	c.mine()
	return c
}

// Geth is go-ethereum as a process of its own, with its gas and pool limits lifted.
func Geth(t testing.TB, period time.Duration, funded []common.Address) *Chain {
	return runGeth(t, period, funded)
}

// GethWithoutLocals never brings back a transaction that it has evicted. Geth does each
// minute, and shows it nowhere until then, so a restored store cannot know of it.
func GethWithoutLocals(t testing.TB, period time.Duration, funded []common.Address) *Chain {
	return runGeth(t, period, funded, "-txpool.nolocals")
}

func runGeth(t testing.TB, period time.Duration, funded []common.Address, args ...string) *Chain {
	addr := FreeAddr()
	args = append(args, "-addr", addr, "-period", period.String())
	for _, address := range funded {
		args = append(args, address.Hex())
	}
	geth := Run(t, "gethnode", args...)
	c := dial(t, "http://"+addr, "ws://"+addr)
	c.Process = geth
	c.mine = func() { c.Call(nil, "dev_mine") }
	c.Evict = func() { c.Call(nil, "dev_evict") }
	c.Rewind = func(number uint64) { c.Call(nil, "dev_rewind", number) }
	Until(t, "the first block", func() bool { return c.Head() > 0 })
	return c
}

// Call makes a JSON-RPC call that must succeed.
func (c *Chain) Call(result any, method string, args ...any) {
	c.t.Helper()
	require.NoError(c.t, c.Client.Client().CallContext(context.Background(), result, method, args...), method)
}

// Mine makes n blocks.
func (c *Chain) Mine(n int) {
	for range n {
		c.mine()
	}
}

// Head returns the newest block's number.
func (c *Chain) Head() uint64 {
	var head hexutil.Uint64
	c.Call(&head, "eth_blockNumber")
	return uint64(head)
}

// Balance returns an address's wei.
func (c *Chain) Balance(address common.Address) *big.Int {
	var balance hexutil.Big
	c.Call(&balance, "eth_getBalance", address, "latest")
	return balance.ToInt()
}

// Nonce returns how many nonces an address has used.
func (c *Chain) Nonce(address common.Address) uint64 {
	var nonce hexutil.Uint64
	c.Call(&nonce, "eth_getTransactionCount", address, "latest")
	return uint64(nonce)
}

// Has reports whether the node has a transaction, in its pool or in a block.
func (c *Chain) Has(hash string) bool {
	var tx *struct{}
	return c.Client.Client().Call(&tx, "eth_getTransactionByHash", hash) == nil && tx != nil
}

// Sign makes a transfer as a wallet would, at a price that outbids Baton's.
func Sign(key *ecdsa.PrivateKey, nonce uint64, to common.Address, value *big.Int) *types.Transaction {
	return types.MustSignNewTx(key, types.LatestSignerForChainID(big.NewInt(devchain.ChainID)), &types.DynamicFeeTx{
		Nonce: nonce, To: &to, Value: value, Gas: params.TxGas, GasFeeCap: big.NewInt(100 * params.GWei), GasTipCap: big.NewInt(10 * params.GWei),
	})
}

// Transfer sends a transfer from outside Baton.
func (c *Chain) Transfer(key *ecdsa.PrivateKey, nonce uint64, to common.Address, value *big.Int) *types.Transaction {
	c.t.Helper()
	tx := Sign(key, nonce, to, value)
	require.NoError(c.t, c.SendTransaction(c.t.Context(), tx))
	return tx
}
