package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/batonrelay/baton/internal/chain"
	"github.com/batonrelay/baton/internal/chain/evm"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

var (
	errNodeDown = errors.New("connection refused")
	contract    = common.Address{0xc0}
)

// endpoints is how the chain answers, and how often it has.
type endpoints struct {
	// standby adds a second endpoint. It shares the outages, but tells none of the lies below.
	standby bool
	down    bool
	// standbyDown leaves only the first.
	standbyDown bool
	// lag is how many blocks behind every read is.
	lag uint64
	// stuckNonce, if set, is the answer to every nonce read.
	stuckNonce *uint64
	// hiddenBlocks fails every search for a nonce's transaction, and hiddenPool leaves only the counts to show the pool.
	hiddenBlocks, hiddenPool bool
	// indexing makes every receipt null.
	indexing bool
	// falseRefusal, if set, is the answer to every send.
	falseRefusal *lifecycle.Reply
	// privateRefusal, if set, is the answer to every private send.
	privateRefusal *lifecycle.Reply
	// failing, unless empty, is a call whose simulation reverts.
	failing string
	// falseTip, unless zero, is quoted in place of the going one.
	falseTip int64

	freshViews, receiptReads, publicSends int
	// asked holds every hash whose receipt was asked for.
	asked map[common.Hash]bool
}

// node is one process's chain.EVM.
type node struct {
	c *network
	p *process
}

// read answers from the fork that serves one read. Two reads need not agree.
func read[T any](n *node, name string, detail any, answer func(fork) T) (T, error) {
	return io(n.p, name, fmt.Sprint(detail), func() (value T, _ error) {
		switch c, w := n.c, n.c.w; {
		case c.down, w.chance(w.odds.readError):
			return value, errNodeDown
		case !w.chance(w.odds.staleRead):
			return answer(c.rewound(c.lag)), nil
		case w.chance(0.3):
			return answer(c.orphan), nil
		default:
			return answer(c.rewound(1 + w.rng.Uint64N(4))), nil
		}
	})
}

func (c *network) statedNonce(f fork) uint64 { return *cmp.Or(c.stuckNonce, new(f.nonce())) }

func (n *node) Counts(context.Context, common.Address) (lifecycle.Counts, error) {
	return read(n, "read counts", "", func(f fork) (counts lifecycle.Counts) {
		counts = append(counts, n.c.count(f, n.c.statedNonce(f)))
		if n.c.standby && !n.c.standbyDown {
			counts = append(counts, n.c.count(n.c.fork, n.c.nonce()))
		}
		return counts
	})
}

func (c *network) count(f fork, mined uint64) lifecycle.Count {
	count := lifecycle.Count{Mined: mined, Pooled: mined, At: c.made[f.blocks[f.head()]]}
	for c.pool[count.Pooled] != nil {
		count.Pooled++
	}
	return count
}

func (n *node) Pooled(context.Context, common.Address) (map[uint64][]lifecycle.Spender, error) {
	return read(n, "read pool", "", func(fork) map[uint64][]lifecycle.Spender {
		pool := map[uint64][]lifecycle.Spender{}
		for nonce, tx := range n.c.pool {
			if !n.c.hiddenPool {
				pool[nonce] = []lifecycle.Spender{*tx.spender()}
			}
		}
		return pool
	})
}

func (tx *signed) spender() *lifecycle.Spender {
	if tx.data == "" {
		return &lifecycle.Spender{Hash: tx.hash, Call: new(evm.Noop(key))}
	}
	return &lifecycle.Spender{Hash: tx.hash, Call: &lifecycle.Call{To: contract.Bytes(), Data: []byte(tx.data)}}
}

func (n *node) Dropped(_ context.Context, hash common.Hash) bool {
	dropped, _ := read(n, "read transaction", hash, func(fork) bool {
		return n.c.w.rules.SendsPrivately && n.c.publicSends == 0 || !slices.ContainsFunc(slices.Collect(maps.Values(n.c.pool)), func(tx *signed) bool { return tx.hash == hash })
	})
	return dropped
}

func (n *node) EstimateGas(_ context.Context, _ common.Address, call lifecycle.Call) (uint64, error) {
	tx := signed{data: callName(call.Data)}
	gas, err := read(n, "estimate", tx.data, func(f fork) uint64 {
		if tx.data != "" && tx.data == n.c.failing {
			return 0
		}
		// "b needs a" reverts until "a" has run.
		if _, needed, ok := strings.Cut(tx.data, " needs "); ok && !slices.ContainsFunc(f.used, func(e execution) bool { return e.data == needed }) {
			return 0
		}
		return uint64(tx.gas())
	})
	if err == nil && gas == 0 {
		err = evm.Revert{}
	}
	return gas, err
}

func (n *node) Send(_ context.Context, offers []chain.Offer) (replies []lifecycle.Reply) {
	for _, offer := range offers {
		var tx types.Transaction
		if err := tx.UnmarshalBinary(offer.Raw); err != nil {
			panic(err)
		}
		sent := &signed{tx.Hash(), tx.Nonce(), callName(tx.Data()), tx.GasFeeCap().Int64(), tx.GasTipCap().Int64()}
		reply, err := io(n.p, "send", string(offer.Hash[:]), func() (lifecycle.Reply, error) { return n.c.route(sent, offer.Public), nil })
		if err != nil {
			reply = noReply
		}
		replies = append(replies, reply)
	}
	return replies
}

// callName is empty for either form of a no-op.
func callName(data []byte) string {
	if string(data) == lifecycle.PrivateNoopData {
		return ""
	}
	return string(data)
}

// route sends as evm.Chain does. The one pool stands for the builders' too.
func (c *network) route(tx *signed, public bool) lifecycle.Reply {
	if public || !c.w.rules.SendsPrivately {
		c.w.auditPublicSend(tx)
		c.publicSends++
	} else if c.privateRefusal != nil {
		return *c.privateRefusal
	}
	return c.send(tx)
}

// send is submit over a network that loses things.
func (c *network) send(tx *signed) lifecycle.Reply {
	c.w.auditSend(tx)
	c.sends++
	if c.down || c.w.chance(c.w.odds.lostSend) {
		return noReply
	}
	var replies []lifecycle.Reply
	if c.falseRefusal != nil {
		replies = append(replies, *c.falseRefusal)
	}
	if c.falseRefusal == nil || c.standby {
		replies = append(replies, c.submit(tx))
	}
	if replies[len(replies)-1].Answer == record.Answer_ANSWER_REJECTED || replies[len(replies)-1].Refused {
		c.w.refusedByAll = true
	}
	reply := lifecycle.WeighReplies(replies, 0)
	c.w.trace("sent nonce %d %q %.3x at %d/%d: %s", tx.nonce, tx.data, tx.hash[:], tx.fee, tx.tip, reply.Answer)
	if c.w.chance(c.w.odds.lostReply) {
		return noReply
	}
	return reply
}

func (n *node) View(_ context.Context, age chain.Age) (chain.View, error) {
	return io(n.p, "read head", fmt.Sprint(age), func() (chain.View, error) {
		if age == chain.Fresh && n.p.name == "poller" {
			n.c.freshViews++
		}
		if n.c.down || n.c.w.chance(n.c.w.odds.readError) {
			return nil, errNodeDown
		}
		f := n.c.rewound(n.c.lag)
		if n.c.w.chance(n.c.w.odds.staleRead) {
			f = oneOf(n.c.w, n.c.orphan, n.c.rewound(1), n.c.rewound(4))
		}
		if n.c.stuckNonce != nil { // which the blocks would give away
			f.used = nil
		}
		return view{n, f.head(), n.c.baseFee, f.used}, nil
	})
}

func (n *node) HasStandby() bool { return n.c.standby }

func (n *node) Endpoints() []*batonv1.Endpoint {
	if n.c.standby {
		return []*batonv1.Endpoint{{}, {}}
	}
	return []*batonv1.Endpoint{{}}
}

// These play no part here.

func (*node) Head(context.Context) (uint64, error) { return 0, errors.ErrUnsupported }
func (*node) Read(context.Context, string, []any) (json.RawMessage, error) {
	return nil, errors.ErrUnsupported
}
func (*node) Throttled(error) bool                                                { return false }
func (*node) HasCode(context.Context, common.Address) (bool, error)               { return true, nil }
func (*node) FollowHeads(context.Context, []string, func() bool, chan<- struct{}) {}
func (*node) ForNetwork(call lifecycle.Call, _ *record.Attempt) (lifecycle.Call, error) {
	return call, nil
}

type view struct {
	n       *node
	head    uint64
	baseFee int64
	used    []execution
}

func (v view) Lists(hash common.Hash) bool {
	return slices.ContainsFunc(v.used, func(e execution) bool { return e.block == v.head && e.hash == hash })
}

func (v view) Head() uint64      { return v.head }
func (v view) BaseFee() *big.Int { return wei(v.baseFee) }

func (view) GasLimit() uint64                                           { return 30_000_000 }
func (view) BlobFee(context.Context) (*big.Int, error)                  { return wei(1), nil }
func (view) L1Fee(context.Context, lifecycle.Call) (*big.Int, error)    { return wei(0), nil }
func (view) Disputed(context.Context, *record.Inclusion) bool           { return false }
func (view) Revert(context.Context, *record.Inclusion) (string, []byte) { return "sold out", []byte{1} }

func (v view) Nonce(context.Context, common.Address) (uint64, error) {
	return read(v.n, "read nonce", "", v.n.c.statedNonce)
}

func (v view) Balance(context.Context, common.Address) (*big.Int, error) {
	return read(v.n, "read balance", "", v.n.c.balance)
}

func (v view) Market(context.Context) (lifecycle.Market, error) {
	return read(v.n, "read market", "", func(fork) lifecycle.Market {
		quoted := cmp.Or(v.n.c.falseTip, v.n.c.tip)
		tip, price := wei(quoted), wei(v.n.c.baseFee+quoted)
		return lifecycle.Market{BaseFee: wei(v.n.c.baseFee), Tips: [4]*big.Int{tip, tip, tip, tip}, GasPrice: price, LowestGasPrice: price}
	})
}

func (v view) Receipt(_ context.Context, hashes []common.Hash) (*record.Inclusion, error) {
	c := v.n.c
	return read(v.n, "read receipt", string(hashes[0][:]), func(f fork) *record.Inclusion {
		c.receiptReads++
		for _, hash := range hashes {
			if c.asked != nil {
				c.asked[hash] = true
			}
		}
		i := slices.IndexFunc(f.used, func(e execution) bool { return slices.Contains(hashes, e.hash) })
		if i < 0 || c.indexing {
			return nil
		}
		e := f.used[i]
		return &record.Inclusion{
			Hash: e.hash.Bytes(), BlockNumber: e.block, BlockHash: f.blocks[e.block].Bytes(), Success: e.success,
			GasUsed: uint64(e.gas()), Fee: e.paid().Bytes(), Logs: record.NewBytes([]byte(e.data)),
		}
	})
}

func (v view) Depth(_ context.Context, number uint64, hash common.Hash) (lifecycle.Depth, error) {
	return read(v.n, "read depth", number, func(f fork) lifecycle.Depth {
		switch {
		case number > f.head() && number > v.head:
			return lifecycle.Beyond
		case number > f.head():
			return lifecycle.Unknown
		case f.blocks[number] != hash:
			return lifecycle.Replaced
		case number > f.final:
			return lifecycle.Canonical
		default:
			return lifecycle.Final
		}
	})
}

func (v view) Trace(_ context.Context, _ common.Address, nonce uint64) (lifecycle.Trace, error) {
	if v.n.c.hiddenBlocks {
		return io(v.n.p, "read spender", "", func() (lifecycle.Trace, error) { return lifecycle.Trace{}, errNodeDown })
	}
	return read(v.n, "read spender", nonce, func(f fork) lifecycle.Trace {
		switch {
		case nonce < f.nonce():
			return lifecycle.Trace{Spender: f.used[nonce].spender(), UsedBefore: f.used[nonce].at}
		case nonce < v.n.c.statedNonce(f):
			return lifecycle.Trace{Missing: true, MissingFrom: f.nonce(), UsedBefore: time.Now()}
		default:
			return lifecycle.Trace{}
		}
	})
}
