package lifecycle_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
)

const (
	gwei    = 1_000_000_000
	noopGas = 21_000
	callGas = 50_000
)

var (
	accepted  = lifecycle.Reply{Answer: record.Answer_ANSWER_ACCEPTED}
	noReply   = lifecycle.Reply{Answer: record.Answer_ANSWER_AMBIGUOUS, Words: "timeout"}
	rejected  = lifecycle.Reply{Answer: record.Answer_ANSWER_REJECTED, Words: "intrinsic gas too low"}
	poolFull  = lifecycle.Reply{Answer: record.Answer_ANSWER_BUSY, Words: "txpool is full"}
	noFunds   = lifecycle.Reply{Answer: record.Answer_ANSWER_INSUFFICIENT_FUNDS, Words: "insufficient funds"}
	nonceUsed = lifecycle.Reply{Answer: record.Answer_ANSWER_NONCE_TOO_LOW, Words: "nonce too low"}
	tooCheap  = lifecycle.Reply{Answer: record.Answer_ANSWER_UNDERPRICED, Words: "transaction underpriced"}
)

// signed is a transaction of the key's. A no-op has no data.
type signed struct {
	hash     common.Hash
	nonce    uint64
	data     string
	fee, tip int64
}

// sign is deterministic, as real signing is: the same content has the same hash.
func sign(nonce uint64, data string, fee, tip int64) *signed {
	return &signed{sha256.Sum256(fmt.Append(nil, nonce, data, fee, tip)), nonce, data, fee, tip}
}

func (tx *signed) gas() int64 {
	if tx.data == "" {
		return noopGas
	}
	return callGas
}

// execution is a transaction in a block.
type execution struct {
	*signed
	block    uint64
	gasPrice int64
	success  bool
}

// fork is the chain as some node has it. It never changes once made.
type fork struct {
	blocks []common.Hash // by number
	used   []execution   // by nonce
}

func (f fork) head() uint64  { return uint64(len(f.blocks) - 1) }
func (f fork) nonce() uint64 { return uint64(len(f.used)) }

func (f fork) rewound(depth uint64) fork {
	f.blocks = slices.Clip(f.blocks[:f.head()-min(depth, f.head())+1])
	for len(f.used) > 0 && f.used[len(f.used)-1].block > f.head() {
		f.used = f.used[:len(f.used)-1]
	}
	f.used = slices.Clip(f.used)
	return f
}

// chain is the canonical fork, and a pool with geth's rules.
type chain struct {
	fork
	w *world
	// orphan is the fork that the last reorg left, which a stale node may still serve.
	orphan fork
	pool   map[uint64]*signed
	// public is everything that a node has ever taken, and so could still be mined.
	public []*signed
	sends  int
	minted uint64

	blockTime     time.Duration
	confirmations uint64
	// settled is the highest block that has been at final depth. No reorg reaches it.
	settled uint64

	// tip is the going one, and minTip the least that the pool takes.
	baseFee, tip, minTip int64
	// A halted chain makes no blocks, and a crowded one has no room in them for us.
	halted, crowded bool
	reverting       bool
	// refusal, if set, is the answer to every new transaction.
	refusal *lifecycle.Reply

	node
}

func newChain(w *world) *chain {
	c := &chain{w: w, pool: map[uint64]*signed{}, blockTime: 2 * time.Second, baseFee: 10 * gwei, tip: gwei}
	c.blocks = []common.Hash{{}}
	c.orphan = c.fork
	var tick func()
	tick = func() {
		if !c.halted {
			c.mine()
		}
		w.after(c.blockTime, tick)
	}
	w.after(c.blockTime, tick)
	return c
}

func (c *chain) mine() {
	for tx := c.pool[c.nonce()]; tx != nil && !c.crowded && min(tx.tip, tx.fee-c.baseFee) >= c.tip; tx = c.pool[c.nonce()] {
		c.execute(tx)
	}
	c.seal()
}

// mineOnly makes a block of transactions from another node's pool.
func (c *chain) mineOnly(txs ...*signed) {
	for _, tx := range txs {
		c.execute(tx)
	}
	c.seal()
}

func (c *chain) execute(tx *signed) {
	if tx.nonce != c.nonce() {
		c.w.fatalf("nonce %d cannot be mined when the chain is at %d", tx.nonce, c.nonce())
	}
	reverts := tx.data != "" && (c.reverting || c.w.chance(c.w.odds.revert))
	c.used = append(c.used, execution{tx, c.head() + 1, min(tx.fee, c.baseFee+tx.tip), !reverts})
	delete(c.pool, tx.nonce)
	c.w.trace("block %d: nonce %d %q %.3x", c.head()+1, tx.nonce, tx.data, tx.hash[:])
}

func (c *chain) seal() {
	c.minted++
	c.blocks = append(c.blocks, common.Hash{byte(c.minted), byte(c.minted >> 8), byte(c.minted >> 16)})
	c.settled = max(c.settled, c.head()-min(c.confirmations, c.head()))
}

// reorg removes as many of the newest blocks as finality allows, and returns their transactions.
func (c *chain) reorg(depth uint64) []execution {
	c.orphan, c.fork = c.fork, c.rewound(min(depth, c.head()-c.settled))
	c.w.trace("reorg from block %d to %d", c.orphan.head(), c.head())
	return c.orphan.used[c.nonce():]
}

// submit offers a transaction to the pool.
func (c *chain) submit(tx *signed) lifecycle.Reply {
	held := c.pool[tx.nonce]
	switch {
	case tx.nonce < c.nonce():
		return nonceUsed
	case held != nil && held.hash == tx.hash:
		return accepted // "already known"
	case c.refusal != nil:
		return *c.refusal
	case tx.tip < c.minTip:
		return lifecycle.Reply{Answer: tooCheap.Answer, Words: fmt.Sprintf("gas tip cap %d, minimum needed %d", tx.tip, c.minTip)}
	case held != nil && (!replaces(tx.fee, held.fee) || !replaces(tx.tip, held.tip)):
		return lifecycle.Reply{Answer: record.Answer_ANSWER_REPLACEMENT_UNDERPRICED, Words: "replacement transaction underpriced"}
	}
	c.public = append(c.public, tx)
	if !c.w.chance(c.w.odds.falseAccept) {
		c.pool[tx.nonce] = tx
	}
	return accepted
}

func replaces(amount, old int64) bool { return amount > old && amount >= old+old/10 }

// send is submit over a network that loses things.
func (c *chain) send(tx *signed) lifecycle.Reply {
	c.w.step("send")
	c.w.auditSend(tx)
	if c.sends++; c.down || c.w.chance(c.w.odds.lostSend) {
		return noReply
	}
	reply := c.submit(tx)
	c.w.trace("sent nonce %d %q %.3x at %d/%d: %s", tx.nonce, tx.data, tx.hash[:], tx.fee, tx.tip, reply.Answer)
	if c.w.chance(c.w.odds.lostReply) {
		return noReply
	}
	return reply
}
