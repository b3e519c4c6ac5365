package worker

import (
	"math"
	"math/big"

	"github.com/ethereum/go-ethereum/params"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
)

// ledger holds what a key's unmined transactions may still spend. It is only
// there to keep a request unsigned, and so free to cancel, while it cannot be
// paid for: the node has the last word.
type ledger struct {
	debts []debt // in nonce order
	total *big.Int
}

type debt struct {
	nonce  uint64
	amount *big.Int
}

func newLedger(line store.Line) ledger {
	l := ledger{total: new(big.Int)}
	for _, entry := range line.Signed(0, math.MaxUint64, math.MaxInt) {
		offer := entry.Offer()
		l.add(entry.Nonce(), maxCost(entry.Payload(offer.PayloadVersion).GetValue(), offer))
	}
	return l
}

func (l *ledger) add(nonce uint64, amount *big.Int) {
	l.debts = append(l.debts, debt{nonce, amount})
	l.total.Add(l.total, amount)
}

// settle forgets the nonces that the chain has used, which the balance now shows.
func (l *ledger) settle(mined uint64) {
	for ; len(l.debts) > 0 && l.debts[0].nonce < mined; l.debts = l.debts[1:] {
		l.total.Sub(l.total, l.debts[0].amount)
	}
}

func maxCost(value []byte, attempt *record.Attempt) *big.Int {
	cost := new(big.Int).SetUint64(attempt.GasLimit)
	blobs := big.NewInt(int64(attempt.Blobs) * params.BlobTxBlobGasPerBlob)
	cost.Mul(cost, attempt.Price.Fee()).Add(cost, blobs.Mul(blobs, record.Wei(attempt.BlobFeeCap)))
	return cost.Add(cost, record.Wei(value))
}
