package simulation

import (
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/batonrelay/baton/internal/chain/evm"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
)

const (
	gwei    = 1_000_000_000
	noopGas = 21_000
	callGas = 50_000
	// plenty is a balance that no history uses up.
	plenty = 9_000_000_000 * gwei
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

// sign makes a transaction as Baton would, so that the same content has the same hash.
func sign(nonce uint64, data string, fee, tip int64) *signed {
	call, attempt := lifecycle.Call{To: contract.Bytes(), Data: []byte(data)}, &record.Attempt{GasLimit: callGas, Price: record.NewPrice(fee == tip, wei(fee), wei(tip))}
	if data == "" {
		call, attempt.GasLimit = evm.Noop(key), noopGas
	}
	draft := evm.NewDraft(key.ChainID, nonce, call, attempt)
	_, hash, _ := draft.Encode(signature(draft.Digest()))
	return &signed{hash, nonce, data, fee, tip}
}

// encode returns a stored attempt as the chain sees it.
func encode(tx *record.Record, attempt *record.Attempt) *signed {
	data := tx.Payload(attempt.PayloadVersion).GetData().GetInline()
	return &signed{common.BytesToHash(attempt.Hash), tx.Nonce(), string(data), attempt.Price.Fee().Int64(), attempt.Price.Tip().Int64()}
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
	at       time.Time
	gasPrice int64
	success  bool
}

// fork is the chain as some node has it. It never changes once made.
type fork struct {
	blocks []common.Hash // by number
	used   []execution   // by nonce
	// final is the highest block that is at final depth.
	final uint64
}

func (f fork) head() uint64  { return uint64(len(f.blocks) - 1) }
func (f fork) nonce() uint64 { return uint64(len(f.used)) }

func (f fork) rewound(depth uint64) fork {
	f.blocks = slices.Clip(f.blocks[:f.head()-min(depth, f.head())+1])
	for len(f.used) > 0 && f.used[len(f.used)-1].block > f.head() {
		f.used = f.used[:len(f.used)-1]
	}
	f.used, f.final = slices.Clip(f.used), f.final-min(f.final, depth)
	return f
}

// network is the canonical fork, and a pool with geth's rules.
type network struct {
	fork
	w *world
	// orphan is the fork that the last reorg left, which a stale node may still serve.
	orphan fork
	pool   map[uint64]*signed
	// public is everything that a node has ever taken, and so could still be mined.
	public []*signed
	sends  int
	minted uint64
	// made holds the time of each block, on any fork.
	made map[common.Hash]time.Time

	blockTime     time.Duration
	confirmations uint64
	// epoch, unless zero, is how many blocks the finalized tag moves at once. It then stands in for confirmations.
	epoch uint64
	// unfinalized holds the tag where it is.
	unfinalized bool
	// funds is the balance before any fee was paid.
	funds int64
	// settled is the highest block that has been at final depth. Only a deep reorg reaches it.
	settled uint64

	// tip is the going one, and minTip the least that the pool takes.
	baseFee, tip, minTip int64
	// A halted chain makes no blocks, and a crowded one has no room in them for us.
	halted, crowded bool
	reverting       bool
	// refusal, if set, is the answer to every new transaction.
	refusal *lifecycle.Reply

	endpoints
}

func newNetwork(w *world) *network {
	c := &network{funds: plenty, w: w, pool: map[uint64]*signed{}, blockTime: 2 * time.Second, baseFee: 10 * gwei, tip: gwei}
	c.blocks, c.made = []common.Hash{{}}, map[common.Hash]time.Time{}
	c.orphan = c.fork
	var tick func()
	tick = func() {
		if !c.halted {
			c.mine()
		}
		w.after(c.blockTime, "block", tick)
	}
	w.after(c.blockTime, "block", tick)
	return c
}

func (c *network) mine() {
	for tx := c.pool[c.nonce()]; tx != nil && !c.crowded && min(tx.tip, tx.fee-c.baseFee) >= c.tip && c.affords(tx); tx = c.pool[c.nonce()] {
		c.execute(tx)
	}
	c.seal()
}

// mineOnly makes a block of transactions from another node's pool.
func (c *network) mineOnly(txs ...*signed) {
	for _, tx := range txs {
		c.execute(tx)
	}
	c.seal()
}

func (c *network) execute(tx *signed) {
	if tx.nonce != c.nonce() {
		c.w.t.Fatalf("nonce %d cannot be mined when the chain is at %d", tx.nonce, c.nonce())
	}
	c.w.auditExecution(tx)
	reverts := tx.data != "" && (c.reverting || c.w.chance(c.w.odds.revert))
	c.used = append(c.used, execution{tx, c.head() + 1, time.Now(), min(tx.fee, c.baseFee+tx.tip), !reverts})
	delete(c.pool, tx.nonce)
	c.w.trace("block %d: nonce %d %q %.3x", c.head()+1, tx.nonce, tx.data, tx.hash[:])
}

func (c *network) seal() {
	c.minted++
	c.blocks = append(c.blocks, common.Hash{byte(c.minted), byte(c.minted >> 8), byte(c.minted >> 16)})
	c.made[c.blocks[c.head()]] = time.Now().Truncate(time.Second)
	switch {
	case c.epoch == 0:
		c.final = c.head() - min(c.confirmations, c.head())
	case !c.unfinalized:
		c.final = (max(c.head()/c.epoch, 1) - 1) * c.epoch
	}
	c.settled = max(c.settled, c.final)
}

// reorg removes as many of the newest blocks as finality allows, and returns their transactions.
func (c *network) reorg(depth uint64) []execution {
	c.orphan, c.fork = c.fork, c.rewound(min(depth, c.head()-c.settled))
	c.w.trace("reorg from block %d to %d", c.orphan.head(), c.head())
	return c.orphan.used[c.nonce():]
}

// submit offers a transaction to the pool.
func (c *network) submit(tx *signed) lifecycle.Reply {
	held := c.pool[tx.nonce]
	switch {
	case tx.nonce < c.nonce():
		return nonceUsed
	case held != nil && held.hash == tx.hash:
		return accepted // "already known"
	case c.refusal != nil:
		return *c.refusal
	case !c.affords(tx):
		return noFunds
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

// balance never goes below zero, though a withdrawal and a reorg may cross.
func (c *network) balance(f fork) *big.Int {
	left := wei(c.funds)
	for _, e := range f.used {
		left.Sub(left, e.paid())
	}
	if left.Sign() < 0 {
		return new(big.Int)
	}
	return left
}

func (c *network) affords(tx *signed) bool {
	return c.balance(c.fork).Cmp(new(big.Int).Mul(wei(tx.fee), wei(tx.gas()))) >= 0
}

func (e execution) paid() *big.Int { return new(big.Int).Mul(wei(e.gas()), wei(e.gasPrice)) }
