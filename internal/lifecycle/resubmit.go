package lifecycle

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

const (
	// maxAttempts is how often a payload is signed before it is given up, and how
	// often a no-op is signed before it is only broadcast again.
	maxAttempts = 50
	// Front is how many of a key's lowest unmined nonces are resubmitted. Those
	// behind cannot be mined first, so a stuck backlog costs no more than its front.
	Front = 64
	// maxQuickReprices is how many refusals in a row are answered at once. After
	// that, a node that refuses everything raises the fee only once a window.
	maxQuickReprices = 3
	// maxBlindBumps is how often the fee is raised on an answer that is not understood,
	// in case it means "too cheap".
	maxBlindBumps = 3
	// reofferWindow is the window of a withheld transaction that no node has.
	reofferWindow = 15 * time.Second
	// usualBlockTime stands in for a network's average_blocktime_ms.
	usualBlockTime = 2 * time.Second
)

// Standing is where a key stands on its chain.
type Standing struct {
	Head uint64
	// Nonce is how many nonces the key has used, and so its lowest unmined one.
	Nonce uint64
	// BaseFee is the head's, or nil.
	BaseFee *big.Int
}

// Urgent reports whether a transaction needs the submitter now, whatever its
// window and its place in line.
func Urgent(tx *record.Record) bool {
	if !tx.Signed() || unmined(tx) != nil {
		return false
	}
	evm := tx.GetEvm()
	return evm.BumpRequested || evm.Reorged || !withheld(tx) && (needsNewContent(tx) || refusedAsCheap(tx))
}

// Due reports whether a transaction needs the submitter.
func Due(tx *record.Record, at Standing, rules Rules, now time.Time) bool {
	if !tx.Signed() || unmined(tx) != nil || tx.Nonce() < at.Nonce {
		return false
	}
	if Urgent(tx) || Freed(tx, at, rules) {
		return true
	}
	return !awaitsBroadcast(tx) && tx.Nonce()-at.Nonce < Front && windowPassed(tx, rules, now)
}

func awaitsBroadcast(tx *record.Record) bool {
	return tx.Undelivered() && tx.Offer().Answer == record.Answer_ANSWER_UNSPECIFIED
}

func windowPassed(tx *record.Record, rules Rules, now time.Time) bool {
	window := rules.Window(tx)
	switch offer := tx.Offer(); {
	case withheld(tx) && !offer.Accepted:
		window = min(window, reofferWindow)
	case offer.Blacklisted:
		// Each new hash uses up an attempt, so the waits double.
		return record.Since(offer.SignedAt, now) >= min(window, time.Second<<min(len(tx.GetEvm().Attempts), 16))
	}
	return record.Since(tx.LastBroadcastAt, now) >= window
}

// merging reports whether a caller's change waits for the next block, because one has
// been signed in this block already. Each would cost a tenth more than the last.
func merging(tx *record.Record, head uint64, rules Rules, now time.Time) bool {
	latest := tx.LatestAttempt()
	changed := tx.GetEvm().BumpRequested || !wantsNoop(tx) && needsNewContent(tx)
	return changed && len(tx.GetEvm().Attempts) > 1 && head <= latest.Head &&
		record.Since(latest.SignedAt, now) < cmp.Or(rules.BlockTime, usualBlockTime)
}

// needsNewContent reports whether the latest attempt no longer says what is wanted.
func needsNewContent(tx *record.Record) bool {
	if wantsNoop(tx) {
		return !tx.LatestAttempt().Noop() || tx.LatestAttempt().Blobs == 0 && noopNeedsBlob(tx)
	}
	return tx.LatestAttempt().PayloadVersion != tx.Version()
}

// refusedAsCheap reports whether a node has just asked for a higher fee. If our
// only attempt cannot replace something, that is a stranger's transaction, which
// gets a window to be mined before we outbid it.
func refusedAsCheap(tx *record.Record) bool {
	attempts, refusals := tx.GetEvm().Attempts, 0
	for i, attempt := range slices.Backward(attempts) {
		if attempt.Answer != record.Answer_ANSWER_UNDERPRICED && (attempt.Answer != record.Answer_ANSWER_REPLACEMENT_UNDERPRICED || i == 0) {
			break
		}
		refusals++
	}
	return 0 < refusals && refusals <= maxQuickReprices && !exhausted(tx)
}

// unanswered counts the latest attempts whose last broadcast got no clear answer.
func unanswered(tx *record.Record) (count int) {
	for _, attempt := range slices.Backward(tx.GetEvm().Attempts) {
		if attempt.Answer != record.Answer_ANSWER_AMBIGUOUS {
			break
		}
		count++
	}
	return count
}

func exhausted(tx *record.Record) bool {
	count := 0
	for _, attempt := range tx.GetEvm().Attempts {
		if attempt.Noop() == wantsNoop(tx) {
			count++
		}
	}
	return count >= maxAttempts
}

// Conditions are what the submitter read before resubmitting.
type Conditions struct {
	Standing
	Market Market
	// Dropped is true if the node said that it does not have the offer.
	Dropped bool
	// Standby is true if there is more than one endpoint.
	Standby bool
}

// Plan is the submitter's next move on a signed transaction. At most one field is set.
type Plan struct {
	// Sign is a draft for Gate, and then to sign and pass to Signed.
	Sign *record.Attempt
	// Write is a changed record. Plan again once it is stored.
	Write *record.Record
	// Later asks for another plan in a moment.
	Later bool
}

// Resubmit plans for a signed transaction. It goes by the record and the chain
// alone, so a stale, repeated or forged command gets an empty plan.
func Resubmit(tx *record.Record, c Conditions, rules Rules, now time.Time) Plan {
	if !Due(tx, c.Standing, rules, now) {
		return Plan{}
	}
	if expired := Expire(tx, now); expired != nil {
		return Plan{Write: expired}
	}
	if changed := passedOver(tx, c, rules, now); changed != nil {
		return Plan{Write: changed}
	}
	if merging(tx, c.Head, rules, now) {
		return Plan{Later: true}
	}
	if !wantsNewAttempt(tx, c, rules, now) {
		next := resend(tx.Clone())
		if Freed(tx, c.Standing, rules) {
			unblock(next)
		}
		return Plan{Write: next}
	}
	if exhausted(tx) {
		message := fmt.Sprintf("not mined in %d attempts", maxAttempts)
		if failed := Fail(tx, batonv1.Reason_REASON_TOO_MANY_ATTEMPTS, message, now); failed != nil {
			return Plan{Write: failed}
		}
		return Plan{Write: resend(tx.Clone())}
	}
	price, capped := reprice(tx, c.Market, rules)
	if price == nil {
		return Plan{Write: Withhold(tx, &Hold{Reason: batonv1.Reason_REASON_GAS_PRICE_CAP, Message: capped}, c.Market, rules, now)}
	}
	return Plan{Sign: withBlobs(withNoopData(draft(tx, price, c.Head), rules), tx, c.Market, rules)}
}

// wantsNewAttempt reports whether signing again could help. If not, the stored
// bytes go out again, which costs nothing.
func wantsNewAttempt(tx *record.Record, c Conditions, rules Rules, now time.Time) bool {
	evm, offer := tx.GetEvm(), tx.Offer()
	switch {
	case needsNewContent(tx), evm.BumpRequested, refusedAsCheap(tx), offer.Blacklisted:
		return true
	case tx.LatestAttempt().Noop() && tx.LatestAttempt().Answer == record.Answer_ANSWER_REJECTED:
		return true // its gas is estimated again
	case evm.Reorged:
		return false
	case behindMarket(tx, c.Market, rules):
		return true
	case offer.Blobs > 0:
		return false // each bump doubles its fees, so only the market is reason enough
	case tx.Nonce() > c.Nonce, rules.FirstComeFirstServed:
		return false // an earlier nonce, or the sequencer, is what it waits for
	case offer.Answer == record.Answer_ANSWER_BUSY, offer.Answer == record.Answer_ANSWER_INSUFFICIENT_FUNDS:
		return false
	case rules.Private(tx, now) && (offer.Answer == record.Answer_ANSWER_ACCEPTED || offer.Answer == record.Answer_ANSWER_AMBIGUOUS):
		return worthPrivateBump(tx, c.Head)
	case unanswered(tx) > maxBlindBumps:
		return false // an outage of sends would compound the fee for nothing
	case c.Standby && len(evm.Attempts) == 1 && !offer.Resent:
		return false // only one endpoint has had it, and may have passed it on to nobody
	case c.Dropped && offer.Accepted && !offer.Resent:
		return false // once: a pool that drops it again wants more
	default:
		// On a stalled chain one bump is worth a try, and no more.
		return len(evm.Attempts) == 1 || c.Head > tx.LatestAttempt().Head
	}
}

// ResendBehind is for a transaction behind one that the pool has dropped, whatever its place in line. The pool
// has most likely dropped it too. It returns nil unless the same bytes are what Resubmit would send.
func ResendBehind(tx *record.Record, c Conditions, rules Rules, now time.Time) *record.Record {
	switch {
	case unmined(tx) != nil, Urgent(tx), Expire(tx, now) != nil, awaitsBroadcast(tx), !windowPassed(tx, rules, now):
		return nil
	case rules.Private(tx, now), tx.Offer().Blobs > 0, !withheld(tx) && wantsNewAttempt(tx, c, rules, now):
		return nil
	default:
		return resend(tx.Clone())
	}
}

// resend marks the offer as undelivered. Its broadcast then resets last_broadcast_at.
func resend(tx *record.Record) *record.Record {
	offer, evm := tx.Offer(), tx.GetEvm()
	offer.Answer, offer.Resent = record.Answer_ANSWER_UNSPECIFIED, true
	evm.BumpRequested, evm.Reorged = false, false
	return tx
}

// withheld reports whether a limit keeps a signed transaction's next attempt from being signed.
func withheld(tx *record.Record) bool { return tx.GetEvm().GetWithholding() != nil }

// Withhold is for a further attempt that a limit forbids. The stored bytes go out again,
// and the next try comes after a window, or when it is Freed.
func Withhold(tx *record.Record, hold *Hold, market Market, rules Rules, now time.Time) *record.Record {
	return withhold(resend(tx.Clone()), hold, market, rules, now)
}

func withhold(tx *record.Record, hold *Hold, market Market, rules Rules, now time.Time) *record.Record {
	limit := ceilingOf(tx, rules)
	withholding := &record.Withholding{BaseFee: limit.belowBaseFee(market.BaseFee, tx.Offer().Price.Legacy) != ""}
	if limit.configured {
		withholding.Cap = limit.fee.Bytes()
	}
	delay(tx, hold.Reason, hold.Message, now)
	tx.Message, tx.GetEvm().Withholding = hold.Message, withholding
	return tx
}

// pricedOut names the cap as soon as the base fee passes it. It returns nil otherwise.
func pricedOut(tx *record.Record, at Standing, rules Rules, now time.Time) *record.Record {
	capped := rules.GasPriceCap != nil || rules.NoopPriceCap != nil
	if !capped || !tx.Signed() || unmined(tx) != nil || withheld(tx) || Urgent(tx) || tx.Offer().Price.Fee().Cmp(highest(at.BaseFee)) >= 0 {
		return nil
	}
	limit := ceilingOf(tx, rules)
	message := limit.belowBaseFee(at.BaseFee, tx.Offer().Price.Legacy)
	if message == "" || !limit.configured { // only the submitter knows the usual price
		return nil
	}
	return withhold(tx.Clone(), &Hold{Reason: batonv1.Reason_REASON_GAS_PRICE_CAP, Message: message}, Market{BaseFee: at.BaseFee}, rules, now)
}

// Freed reports whether what withheld a transaction has changed: the cap is higher,
// or the base fee is back below it and still above the offer.
func Freed(tx *record.Record, at Standing, rules Rules) bool {
	if !withheld(tx) {
		return false
	}
	then, limit, offer := tx.GetEvm().Withholding, ceilingOf(tx, rules), tx.Offer().Price
	switch {
	case limit.configured && limit.fee.Cmp(record.Wei(then.Cap)) > 0, !limit.configured && len(then.Cap) > 0:
		return true
	default:
		return then.BaseFee && limit.belowBaseFee(at.BaseFee, offer.Legacy) == "" && offer.Fee().Cmp(highest(at.BaseFee)) < 0
	}
}
