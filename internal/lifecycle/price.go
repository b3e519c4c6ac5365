package lifecycle

import (
	"math/big"
	"regexp"
	"slices"

	"github.com/ethereum/go-ethereum/params"

	"github.com/batonrelay/baton/internal/record"
)

// minBumpPercent is the least that geth's pool takes as a replacement.
const minBumpPercent = 110

// Market is what gas costs at one block.
type Market struct {
	// BaseFee is the next block's. It is nil on a chain without EIP-1559.
	BaseFee *big.Int
	// Tips are the going tips, from the slowest speed to the fastest. Zero is a real quote.
	Tips [4]*big.Int
	// GasPrice is the node's legacy suggestion, and LowestGasPrice the lowest seen so far.
	GasPrice, LowestGasPrice *big.Int
	// BlobFee is the next block's price of blob gas. It is read only when needed.
	BlobFee *big.Int
}

// quote prices a transaction by its speed, with a tip of at least minTip.
func quote(p pace, legacy bool, market Market, minTip *big.Int) *record.Price {
	tip := highest(market.Tips[p.rank], minTip)
	if !legacy {
		return record.NewPrice(false, sum(percent(market.BaseFee, p.baseFeePercent), tip), tip)
	}
	// A node suggests what recent blocks paid. On a quiet chain that is our own
	// price, so a premium on the present suggestion would compound.
	premium := percent(highest(market.LowestGasPrice, market.BaseFee), p.legacyPercent)
	price := highest(market.GasPrice, sum(market.BaseFee, tip), premium)
	return record.NewPrice(true, price, price)
}

// openingPrice is the price of a payload that has no attempt to outbid.
func openingPrice(tx *record.Record, market Market, rules Rules) *record.Price {
	if own := tx.LatestPayload().GetPrice(); own != nil && tx.Intent == nil {
		return own
	}
	return quote(paceOf(tx), (!rules.EIP1559 || market.BaseFee == nil) && mayBeLegacy(tx), market, rules.MinTip)
}

func mayBeLegacy(tx *record.Record) bool {
	return !HasBlobs(tx) && len(tx.LatestPayload().GetAuthorizations()) == 0
}

// feeLimit is nil for a no-op: it may exceed the cap, since it frees the key.
func feeLimit(tx *record.Record, rules Rules) *big.Int {
	if wantsNoop(tx) {
		return nil
	}
	return rules.GasPriceCap
}

func within(price *record.Price, limit *big.Int) *record.Price {
	fee := price.Fee()
	if limit != nil && fee.Cmp(limit) > 0 {
		fee = limit
	}
	return record.NewPrice(price.Legacy, fee, price.Tip())
}

// pooled returns the attempts that a pool may hold. Those that were turned away
// need no outbidding, and a no-op may be unable to afford them.
func pooled(tx *record.Record) []*record.Attempt {
	return slices.DeleteFunc(slices.Clone(tx.GetEvm().Attempts), func(attempt *record.Attempt) bool {
		return !attempt.Accepted && slices.Contains([]record.Answer{
			record.Answer_ANSWER_REJECTED, record.Answer_ANSWER_INSUFFICIENT_FUNDS, record.Answer_ANSWER_UNDERPRICED,
		}, attempt.Answer)
	})
}

// leastReplacement is the lowest price that a pool takes in place of every attempt it may hold.
func leastReplacement(tx *record.Record) *record.Price {
	var fee, tip *big.Int
	for _, attempt := range pooled(tx) {
		fee, tip = highest(fee, outbid(attempt, attempt.Price.Fee())), highest(tip, outbid(attempt, attempt.Price.Tip()))
	}
	return record.NewPrice(false, highest(fee), highest(tip))
}

// reprice returns the price of a signed transaction's next attempt, or nil if
// the cap leaves no room for one.
func reprice(tx *record.Record, market Market, rules Rules) *record.Price {
	latest, least := tx.LatestAttempt(), leastReplacement(tx)
	legacy := latest.Price.Legacy && mayBeLegacy(tx)
	fee, tip := least.Fee(), least.Tip()
	minTip := rules.MinTip
	tooCheap := latest.Answer == record.Answer_ANSWER_UNDERPRICED
	if tooCheap || tx.GetEvm().BumpRequested {
		fee, tip = highest(fee, bump(latest.Price.Fee())), highest(tip, bump(latest.Price.Tip()))
	}
	if tooCheap {
		minTip = highest(minTip, demandedTip(tx, market, rules))
	}

	wanted := quote(paceOf(tx), legacy, market, minTip)
	if own := tx.LatestPayload().GetPrice(); own != nil && tx.Intent == nil && latest.PayloadVersion != tx.Version() {
		wanted = own
	}
	uncapped := record.NewPrice(wanted.Legacy, highest(fee, tip, wanted.Fee()), highest(tip, wanted.Tip()))
	price := within(uncapped, feeLimit(tx, rules))
	if !outbids(uncapped, price) {
		// It need not be above a latest attempt that was rejected: a no-op gets a
		// new estimate, and a node may have changed its mind.
		return price
	}
	if price.Fee().Cmp(least.Fee()) < 0 || !needsNewContent(tx) && !outbids(price, latest.Price) {
		return nil
	}
	return price
}

// demandedTip guesses what a node wants that found the latest attempt too cheap.
func demandedTip(tx *record.Record, market Market, rules Rules) *big.Int {
	latest := tx.LatestAttempt()
	if named := NamedMinimum(latest.Error); named != nil {
		return named
	}
	if behindMarket(tx, market, rules) {
		return nil // the market explains it
	}
	return highest(percent(latest.Price.Tip(), 200), big.NewInt(params.GWei))
}

var minimumNeeded = regexp.MustCompile(`minimum needed:? (\d{1,20})\b`)

// NamedMinimum returns the minimum tip that a node's refusal names, or nil.
func NamedMinimum(words string) *big.Int {
	match := minimumNeeded.FindStringSubmatch(words)
	if match == nil {
		return nil
	}
	minimum, _ := new(big.Int).SetString(match[1], 10)
	return minimum
}

// behindMarket reports whether the offer's own price could be what keeps it out of a block.
func behindMarket(tx *record.Record, market Market, rules Rules) bool {
	price := tx.Offer().Price
	tip := highest(market.Tips[paceOf(tx).rank], rules.MinTip)
	if price.Fee().Cmp(sum(market.BaseFee, tip)) < 0 {
		return true
	}
	if offer := tx.Offer(); offer.Blobs > 0 && record.Wei(offer.BlobFeeCap).Cmp(highest(market.BlobFee)) < 0 {
		return true
	}
	if price.Legacy {
		return price.Fee().Cmp(market.GasPrice) < 0
	}
	return price.Tip().Cmp(tip) < 0
}

func outbids(price, other *record.Price) bool {
	return price.Fee().Cmp(other.Fee()) > 0 || price.Tip().Cmp(other.Tip()) > 0
}

// bump adds 10%, rounded up, and at least 1 wei.
func bump(amount *big.Int) *big.Int {
	return highest(percent(amount, minBumpPercent), sum(amount, big.NewInt(1)))
}

// The arithmetic below reads nil as zero, and never changes its arguments.

func percent(amount *big.Int, p int64) *big.Int {
	result := new(big.Int).Mul(highest(amount), big.NewInt(p))
	return result.Add(result, big.NewInt(99)).Div(result, big.NewInt(100))
}

func sum(a, b *big.Int) *big.Int { return new(big.Int).Add(highest(a), highest(b)) }

func highest(amounts ...*big.Int) *big.Int {
	result := new(big.Int)
	for _, amount := range amounts {
		if amount != nil && amount.Cmp(result) > 0 {
			result = amount
		}
	}
	return result
}
