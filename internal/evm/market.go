package evm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/bits"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"golang.org/x/sync/errgroup"

	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/internal/jsonrpc"
	"github.com/batonrelay/baton/internal/lifecycle"
)

const (
	// marketAge is how long fees are trusted on a chain that makes no block.
	marketAge = 15 * time.Second
	// feeBlocks is how many recent blocks the tips are taken from.
	feeBlocks = 9
)

// tipPercentiles are where each speed bids among the tips in a block.
var tipPercentiles = []float64{10, 40, 60, 90}

type feeHistory struct {
	BaseFees []*hexutil.Big   `json:"baseFeePerGas"`
	Rewards  [][]*hexutil.Big `json:"reward"`
}

// tip returns the median over the blocks, which one odd block cannot move.
func (h feeHistory) tip(rank int) *big.Int {
	tips := []*big.Int{new(big.Int)}
	for _, rewards := range h.Rewards {
		if rank < len(rewards) && rewards[rank] != nil {
			tips = append(tips, rewards[rank].ToInt())
		}
	}
	slices.SortFunc(tips, (*big.Int).Cmp)
	return tips[len(tips)/2]
}

// Market returns what gas costs. It is read once for each block.
func (v *View) Market(ctx context.Context) (lifecycle.Market, error) {
	return v.market.Get(ctx, marketAge, v.readMarket)
}

func (v *View) readMarket(ctx context.Context) (lifecycle.Market, error) {
	var (
		reads     errgroup.Group
		gasPrice  hexutil.Big
		history   feeHistory
		suggested *hexutil.Big
	)
	reads.Go(func() (err error) {
		gasPrice, err = jsonrpc.Call[hexutil.Big](ctx, v.chain.pool, "eth_gasPrice")
		return err
	})
	if v.head.BaseFee != nil { // both are optional
		reads.Go(func() error {
			history, _ = jsonrpc.Call[feeHistory](ctx, v.chain.pool, "eth_feeHistory", hexutil.Uint(feeBlocks), "latest", tipPercentiles)
			return nil
		})
		reads.Go(func() error {
			suggested, _ = jsonrpc.Call[*hexutil.Big](ctx, v.chain.pool, "eth_maxPriorityFeePerGas")
			return nil
		})
	}
	if err := reads.Wait(); err != nil {
		return lifecycle.Market{}, err
	}

	market := lifecycle.Market{GasPrice: gasPrice.ToInt(), LowestGasPrice: v.chain.noteGasPrice(gasPrice.ToInt())}
	if v.head.BaseFee == nil {
		return market, nil
	}
	market.BaseFee = v.head.BaseFee.ToInt()
	least := suggested.ToInt()
	if suggested == nil {
		least = new(big.Int).Sub(market.GasPrice, market.BaseFee)
	}
	if n := len(history.BaseFees); n > 0 && history.BaseFees[n-1] != nil {
		market.BaseFee = history.BaseFees[n-1].ToInt() // the next block's
	}
	for rank := range market.Tips {
		market.Tips[rank] = slices.MaxFunc([]*big.Int{least, history.tip(rank)}, (*big.Int).Cmp)
	}
	return market, nil
}

// BlobFee returns the price of blob gas. It is zero where the node cannot say,
// which leaves a chain with no blobs to refuse the transaction itself.
func (v *View) BlobFee(ctx context.Context) (*big.Int, error) {
	return v.blobFee.Get(ctx, marketAge, func(ctx context.Context) (*big.Int, error) {
		fee, err := jsonrpc.Call[hexutil.Big](ctx, v.chain.pool, "eth_blobBaseFee")
		if jsonrpc.Unsupported(err) || errors.Is(err, jsonrpc.ErrNull) {
			err = nil
		}
		return fee.ToInt(), err
	})
}

func (c *Chain) noteGasPrice(price *big.Int) (lowest *big.Int) {
	if lowest = c.lowestGasPrice.Load(); lowest != nil && lowest.Cmp(price) <= 0 {
		return lowest
	}
	c.lowestGasPrice.Store(price)
	return price
}

// gasPriceOracle is where OP-stack chains quote the fee for posting data to L1.
var gasPriceOracle = common.HexToAddress("0x420000000000000000000000000000000000000F")

// L1Fee returns an upper estimate of what a call pays for L1 data, on top of its
// gas. It is zero except on OP-stack chains.
func (v *View) L1Fee(ctx context.Context, of lifecycle.Call) (*big.Int, error) {
	if !v.chain.tagged(config.TagOptimism) {
		return new(big.Int), nil
	}
	// Sizes are rounded up to a power of two, so that a burst shares a few quotes.
	size := 1 << bits.Len(uint(Size(v.chain.network.EVM.ChainID, of)))
	return v.l1Fees.At(size).Get(ctx, marketAge, func(ctx context.Context) (*big.Int, error) {
		quote, err := jsonrpc.Call[hexutil.Bytes](ctx, v.chain.pool, "eth_call", map[string]any{"to": gasPriceOracle, "data": l1FeeCall(size)}, "latest")
		if err != nil {
			return nil, fmt.Errorf("read the L1 fee: %w", err)
		}
		return new(big.Int).SetBytes(quote), nil
	})
}

// l1FeeCall encodes getL1Fee(bytes) for data that does not compress.
func l1FeeCall(size int) hexutil.Bytes {
	word := func(n int) []byte { return common.BigToHash(big.NewInt(int64(n))).Bytes() }
	parts := [][]byte{crypto.Keccak256([]byte("getL1Fee(bytes)"))[:4], word(common.HashLength), word(size)}
	for i := 0; i < size; i += common.HashLength {
		parts = append(parts, crypto.Keccak256(word(i)))
	}
	return bytes.Join(parts, nil)
}
