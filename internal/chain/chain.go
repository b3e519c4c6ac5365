// Package chain says what Baton needs of a network. The packages below it provide that.
package chain

import (
	"context"
	"encoding/json"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/protobuf/proto"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// Chain is a network of any type, through one list of endpoints. It is an EVM or a Presigned.
type Chain interface {
	// Head returns the number of the newest block.
	Head(context.Context) (uint64, error)
	Endpoints() []*batonv1.Endpoint
}

// Presigned is a chain whose transactions come signed.
type Presigned interface {
	Chain
	// Parse makes every check that needs no node. Payload is the request's, for its options.
	Parse(raw []byte, payload proto.Message, now time.Time) (lifecycle.Parsed, error)
	// Send offers a transaction's bytes to a node.
	Send(ctx context.Context, tx *record.Record, raw []byte) lifecycle.Reply
	// Look reads what became of a transaction.
	Look(ctx context.Context, tx *record.Record) (lifecycle.Sighting, error)
	// Window is how long a node can be trusted to keep a transaction that it took.
	Window() time.Duration
}

// EVM is a chain that Baton signs for: an *evm.Chain, which documents the methods, or the simulation's.
type EVM interface {
	Chain
	View(context.Context, Age) (View, error)
	FollowHeads(ctx context.Context, wsURLs []string, wanted func() bool, heads chan<- struct{})
	Counts(context.Context, common.Address) (lifecycle.Counts, error)
	Pooled(context.Context, common.Address) (map[uint64][]lifecycle.Spender, error)
	Dropped(context.Context, common.Hash) bool
	HasCode(context.Context, common.Address) (bool, error)
	EstimateGas(ctx context.Context, from common.Address, call lifecycle.Call) (uint64, error)
	ForNetwork(lifecycle.Call, *record.Attempt) (lifecycle.Call, error)
	Send(context.Context, []Offer) []lifecycle.Reply
	Read(ctx context.Context, method string, params []any) (json.RawMessage, error)
	HasStandby() bool
	Throttled(error) bool
}

// Age is how old a View may be.
type Age int

// The ages.
const (
	Recent  Age = iota // the view that all callers share
	Fresh              // its head and nonces are read after the call
	Thrifty            // its head may be one block behind, and its tips a few blocks
)

// View is an EVM chain as of one head. A nil result means only that the node showed
// nothing: it proves no absence.
type View interface {
	Head() uint64
	GasLimit() uint64
	BaseFee() *big.Int
	Lists(hash common.Hash) bool
	Market(context.Context) (lifecycle.Market, error)
	BlobFee(context.Context) (*big.Int, error)
	L1Fee(context.Context, lifecycle.Call) (*big.Int, error)
	Nonce(context.Context, common.Address) (uint64, error)
	Balance(context.Context, common.Address) (*big.Int, error)
	Receipt(context.Context, []common.Hash) (*record.Inclusion, error)
	Disputed(context.Context, *record.Inclusion) bool
	Revert(context.Context, *record.Inclusion) (reason string, data []byte)
	Depth(ctx context.Context, number uint64, hash common.Hash) (lifecycle.Depth, error)
	Trace(ctx context.Context, address common.Address, nonce uint64) (lifecycle.Trace, error)
}

// Offer is a signed transaction for the nodes.
type Offer struct {
	Raw  []byte
	Hash common.Hash
	// Refused is true if a node has turned it away, and none has taken it.
	Refused bool
	// Stuck is true if it, or an attempt before it, was taken and not mined.
	Stuck bool
	// Public lets it go to rpc_urls on a network that has private_rpc_urls.
	Public bool
}

// Refusal is a node's own error. Data is a revert's.
type Refusal struct {
	Code    int
	Message string
	Data    []byte
}

func (r Refusal) Error() string { return r.Message }
