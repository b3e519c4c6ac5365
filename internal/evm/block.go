package evm

import (
	"encoding/json"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/batonrelay/baton/internal/jsonrpc"
	"github.com/batonrelay/baton/internal/lifecycle"
)

// blockID is what every form of a block has.
type blockID struct {
	Number     *hexutil.Uint64 `json:"number"`
	Hash       common.Hash     `json:"hash"`
	ParentHash common.Hash     `json:"parentHash"`
}

func (b *blockID) number() uint64 { return uint64(*b.Number) }

func (b *blockID) Check() error {
	if b.Number == nil || b.Hash == (common.Hash{}) {
		return jsonrpc.ErrPartial
	}
	return nil
}

// header is a block with its transactions' hashes.
type header struct {
	blockID
	BaseFee      *hexutil.Big   `json:"baseFeePerGas"`
	GasLimit     hexutil.Uint64 `json:"gasLimit"`
	Transactions []common.Hash  `json:"transactions"`
}

// block is a block with its transactions.
type block struct {
	blockID
	Transactions []transaction `json:"transactions"`
}

// transaction has the fields that all types of transaction share.
type transaction struct {
	Hash  common.Hash     `json:"hash"`
	From  common.Address  `json:"from"`
	Nonce *hexutil.Uint64 `json:"nonce"`
	To    json.RawMessage `json:"to"` // null for a deployment
	Value *hexutil.Big    `json:"value"`
	Input *hexutil.Bytes  `json:"input"`
	Gas   hexutil.Uint64  `json:"gas"`

	Type           json.RawMessage   `json:"type"`
	BlobHashes     []common.Hash     `json:"blobVersionedHashes"`
	Authorizations []json.RawMessage `json:"authorizationList"`
}

// call is nil if the node left out part of it. Guessing could make our own call
// look like someone else's.
func (t transaction) call() *lifecycle.Call {
	var to *common.Address
	if t.Value == nil || t.Input == nil || json.Unmarshal(t.To, &to) != nil {
		return nil
	}
	call := &lifecycle.Call{Value: t.Value.ToInt().Bytes(), Data: *t.Input, BlobHashes: t.BlobHashes}
	for _, raw := range t.Authorizations {
		var authorization types.SetCodeAuthorization
		if json.Unmarshal(raw, &authorization) != nil {
			return nil
		}
		call.Authorizations = append(call.Authorizations, authorization)
	}
	if kind := string(t.Type); kind == `"0x3"` && len(t.BlobHashes) == 0 || kind == `"0x4"` && len(t.Authorizations) == 0 {
		return nil
	}
	if to != nil {
		call.To = to.Bytes()
	}
	return call
}

// authorizes returns the nonces of address that the transaction's EIP-7702
// authorizations name.
func (t transaction) authorizes(address common.Address) (nonces []uint64) {
	for _, raw := range t.Authorizations {
		var authorization types.SetCodeAuthorization
		if json.Unmarshal(raw, &authorization) != nil {
			continue
		}
		if authority, err := authorization.Authority(); err == nil && authority == address {
			nonces = append(nonces, authorization.Nonce)
		}
	}
	return nonces
}
