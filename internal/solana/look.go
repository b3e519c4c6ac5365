package solana

import (
	"context"
	"fmt"
	"time"

	"github.com/batonrelay/baton/internal/jsonrpc"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// settleTime is how far past a transaction's acceptance the finalized slot must be
// before "this blockhash is not valid" means too old. A node says the same of one
// that is too new for it.
const settleTime = time.Minute

// Look reads what became of a transaction. Every endpoint gets a say before it is given up.
func (c *Chain) Look(ctx context.Context, tx *record.Record) (lifecycle.Sighting, error) {
	details := tx.GetPresigned()
	seen, err := c.statuses.of(ctx, details.Hash)
	if err != nil || seen.Landing != nil {
		return seen, err
	}
	life, err := c.lives.of(ctx, lifetimeOf(details))
	if seen.Landable = life.holds; err != nil || seen.Landable {
		return seen, err
	}
	sightings, err := jsonrpc.Poll(ctx, c.pool, func(ctx context.Context, e *jsonrpc.Endpoint) (lifecycle.Sighting, error) {
		return prove(ctx, e, details, tx.CreatedAt.AsTime())
	})
	if err != nil {
		return seen, err
	}
	return lifecycle.Weigh(sightings), nil
}

func lifetimeOf(details *record.Presigned) lifetime {
	return lifetime{details.GetSolana().GetBlockhash(), details.GetSolana().GetNonceAccount()}
}

// prove has one endpoint show that a transaction never ran and never will. The
// order matters: first that it cannot land after some finalized slot, then that it
// is absent up to that slot, and last that the history searched was whole.
func prove(ctx context.Context, e *jsonrpc.Endpoint, details *record.Presigned, created time.Time) (lifecycle.Sighting, error) {
	var none lifecycle.Sighting
	final, err := lifetimeOf(details).read(ctx, e, finalized)
	if err != nil {
		return none, err
	}
	latest, err := lifetimeOf(details).read(ctx, e, processed)
	if err != nil {
		return none, err
	}
	statuses, err := readStatuses(ctx, e, details.Hash)
	if err != nil {
		return none, err
	}
	seen := statuses[0]
	switch {
	case seen.Landing != nil:
	case latest.holds:
		seen.Landable, seen.Head = true, min(seen.Head, latest.slot)
	case final.holds:
		seen.Unproven = "the slot in which its time ran out is not finalized"
	case seen.Head < final.slot:
		seen.Unproven = fmt.Sprintf("the node that searched for it has not reached slot %d", final.slot)
	default:
		if seen.Unproven, err = gapInHistory(ctx, e, final.slot, created); err != nil {
			return none, err
		} else if seen.Unproven == "" {
			seen.Dead, seen.Head = death(details.GetSolana(), final.slot), final.slot
		}
	}
	return seen, nil
}

// gapInHistory says what a node's finalized blocks lack of a transaction's life, if anything.
func gapInHistory(ctx context.Context, e *jsonrpc.Endpoint, final uint64, created time.Time) (string, error) {
	ends, err := jsonrpc.Need[int64](ctx, e, "getBlockTime", final)
	if err != nil {
		return "", err
	} else if time.Unix(ends, 0).Before(created.Add(settleTime)) {
		return "the node does not know its blockhash, but has finalized nothing from a minute after its acceptance", nil
	}
	first, err := jsonrpc.Need[uint64](ctx, e, "getFirstAvailableBlock")
	if err != nil || first == 0 {
		return "", err
	}
	begins, err := jsonrpc.Need[int64](ctx, e, "getBlockTime", first)
	if err != nil || !time.Unix(begins, 0).After(created.Add(-lifecycle.ClockMargin)) {
		return "", err
	}
	return fmt.Sprintf("the node's history begins at slot %d, too late; add an endpoint with a longer one", first), nil
}

func death(terms *record.SolanaTerms, final uint64) *record.Intent {
	if terms.NonceAccount != "" {
		return &record.Intent{
			Status: record.Failed, Reason: batonv1.Reason_REASON_NONCE_TAKEN,
			Message: fmt.Sprintf("it is in no block, and by finalized slot %d account %s did not hold its durable nonce", final, terms.NonceAccount),
		}
	}
	return &record.Intent{
		Status: record.Expired, Reason: batonv1.Reason_REASON_BLOCKHASH_EXPIRED,
		Message: fmt.Sprintf("it is in no block, and by finalized slot %d its blockhash could not land", final),
	}
}
