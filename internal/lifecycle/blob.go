package lifecycle

import (
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/params"

	"github.com/batonrelay/baton/internal/record"
)

// Blob transactions live in a pool of their own. It takes a replacement only if
// that has blobs too, and doubles every fee.
const blobBumpPercent = 200

// errBlobSwitch refuses a replacement that no pool would take.
const errBlobSwitch Refusal = "once it is signed, a payload with blobs and one without cannot replace each other"

// HasBlobs reports whether a transaction's latest payload has blobs, and so
// whether pricing it needs Market.BlobFee.
func HasBlobs(tx *record.Record) bool { return len(tx.LatestPayload().GetBlobHashes()) > 0 }

// withBlobs gives a draft its blobs and their fee cap. A no-op gets one empty
// blob, if it has a blob transaction to replace.
func withBlobs(attempt *record.Attempt, tx *record.Record, market Market) *record.Attempt {
	rivals := slices.DeleteFunc(pooled(tx), func(a *record.Attempt) bool { return a.Blobs == 0 })
	if attempt.Blobs = uint32(len(tx.Payload(attempt.PayloadVersion).GetBlobHashes())); attempt.Noop() && len(rivals) > 0 {
		attempt.Blobs = 1
	}
	if attempt.Blobs == 0 {
		return attempt
	}
	// Only the going fee is paid, and it can climb from 1 wei, so a floor costs nothing.
	feeCap := highest(percent(market.BlobFee, 200), big.NewInt(params.GWei))
	for _, rival := range rivals {
		feeCap = highest(feeCap, outbid(rival, record.Wei(rival.BlobFeeCap)))
	}
	attempt.BlobFeeCap = feeCap.Bytes()
	return attempt
}

// outbid returns what replaces one of an attempt's fees.
func outbid(attempt *record.Attempt, fee *big.Int) *big.Int {
	if attempt.Blobs > 0 {
		return highest(bump(fee), percent(fee, blobBumpPercent))
	}
	return bump(fee)
}
