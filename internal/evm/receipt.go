package evm

import (
	"context"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"google.golang.org/protobuf/proto"

	"github.com/batonrelay/baton/internal/jsonrpc"
	"github.com/batonrelay/baton/internal/record"
)

type receipt struct {
	Hash              common.Hash     `json:"transactionHash"`
	Index             hexutil.Uint64  `json:"transactionIndex"`
	BlockNumber       *hexutil.Uint64 `json:"blockNumber"`
	BlockHash         *common.Hash    `json:"blockHash"`
	From              common.Address  `json:"from"`
	Status            *hexutil.Uint64 `json:"status"`
	GasUsed           *hexutil.Uint64 `json:"gasUsed"`
	EffectiveGasPrice *hexutil.Big    `json:"effectiveGasPrice"`
	L1Fee             *hexutil.Big    `json:"l1Fee"` // OP-stack chains and Scroll
	BlobGasUsed       *hexutil.Uint64 `json:"blobGasUsed"`
	BlobGasPrice      *hexutil.Big    `json:"blobGasPrice"`
	ContractAddress   *common.Address `json:"contractAddress"`
	Logs              []struct {
		Address common.Address `json:"address"`
		Topics  []common.Hash  `json:"topics"`
		Data    hexutil.Bytes  `json:"data"`
		Index   hexutil.Uint64 `json:"logIndex"`
	} `json:"logs"`
}

// mined is false for null, and for the receipts that some nodes give of pending transactions.
func (r *receipt) mined() bool {
	return r != nil && r.BlockNumber != nil && r.BlockHash != nil && *r.BlockHash != common.Hash{}
}

// check keeps a missing status from reading as a revert.
func (r *receipt) Check() error {
	if r.Status == nil || *r.Status > 1 || r.GasUsed == nil {
		return jsonrpc.ErrPartial
	}
	return nil
}

func (r *receipt) inclusion() (*record.Inclusion, error) {
	price := new(big.Int)
	if r.EffectiveGasPrice != nil {
		price = r.EffectiveGasPrice.ToInt()
	}
	fee := new(big.Int).Mul(price, new(big.Int).SetUint64(uint64(*r.GasUsed)))
	if r.L1Fee != nil {
		fee.Add(fee, r.L1Fee.ToInt())
	}
	if r.BlobGasUsed != nil && r.BlobGasPrice != nil {
		fee.Add(fee, new(big.Int).Mul(r.BlobGasPrice.ToInt(), new(big.Int).SetUint64(uint64(*r.BlobGasUsed))))
	}
	in := &record.Inclusion{
		Hash: r.Hash.Bytes(), BlockNumber: uint64(*r.BlockNumber), BlockHash: r.BlockHash.Bytes(), TransactionIndex: uint64(r.Index),
		Success: *r.Status == 1, GasUsed: uint64(*r.GasUsed), EffectiveGasPrice: price.Bytes(), Fee: fee.Bytes(),
	}
	if r.ContractAddress != nil && in.Success {
		in.ContractAddress = r.ContractAddress.Bytes()
	}

	var logs record.Logs
	for _, l := range r.Logs {
		log := &record.Log{Address: l.Address.Bytes(), Data: l.Data, Index: uint64(l.Index)}
		for _, topic := range l.Topics {
			log.Topics = append(log.Topics, topic.Bytes())
		}
		logs.Logs = append(logs.Logs, log)
	}
	encoded, err := proto.Marshal(&logs)
	in.Logs = record.NewBlob(encoded)
	return in, err
}

// Receipt returns the receipt of whichever hash is in a canonical block, or nil.
// A node may keep serving the receipt of a block that a reorg removed.
func (v *View) Receipt(ctx context.Context, hashes []common.Hash) (*record.Inclusion, error) {
	if r := v.chain.receipts.cached(hashes); r != nil {
		if in, err := v.vouch(ctx, r); in != nil || err != nil {
			return in, err
		}
		v.chain.receipts.forget(*r.BlockHash)
	}
	found, err := v.chain.receipts.fetch(ctx, hashes)
	for _, r := range found {
		if in, err := v.vouch(ctx, r); in != nil || err != nil {
			return in, err
		}
	}
	return nil, err
}

// vouch returns a receipt's inclusion if the canonical block holds its transaction.
func (v *View) vouch(ctx context.Context, r *receipt) (*record.Inclusion, error) {
	h, err := v.header(ctx, uint64(*r.BlockNumber))
	if h == nil || h.Hash != *r.BlockHash {
		return nil, err
	}
	// On some chains the index is not the position in the block's list.
	atIndex := uint64(r.Index) < uint64(len(h.Transactions)) && h.Transactions[r.Index] == r.Hash
	if !atIndex && !slices.Contains(h.Transactions, r.Hash) {
		return nil, nil
	}
	return r.inclusion()
}

// indexing reports geth's answer in place of null while it builds its index.
func indexing(err error) bool {
	return jsonrpc.FromNode(err) && jsonrpc.Mentions(err, "indexing is in progress")
}
