package check

import (
	"context"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/chain"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/pkg/retry"
)

// endUnsigned stores the end of an unsigned request, unless a restored store may have forgotten signing it.
func (c *Checker) endUnsigned(ctx context.Context, entry store.Entry, ended *record.Record) (store.Entry, error) {
	if err := c.mayHaveRun(ctx, entry.Record); err != nil {
		return entry, err
	}
	return c.write(ctx, entry, ended)
}

// mayHaveRun returns nil if nothing suggests that an unsigned request was executed.
func (c *Checker) mayHaveRun(ctx context.Context, tx *record.Record) error {
	// A submitter notes a possible restore before it takes a key's lease. With none up, nobody has.
	if tx.CreatedAt.AsTime().Before(c.started) && !c.leases.Held(ctx, tx.Key().Lease()) {
		if err := c.confirmCounter(ctx, tx); err != nil {
			return err
		}
	}
	own, err := c.store.Evidence(ctx, tx.Key())
	if err != nil {
		return err
	}
	var keys []record.Key
	for _, address := range own.Audit.Siblings { // a repeat may have been given another key of a pool
		keys = append(keys, record.Key{ChainID: own.Key.ChainID, Address: common.BytesToAddress(address)})
	}
	siblings, err := c.store.EvidenceOf(ctx, keys)
	if err != nil {
		return err
	}
	if doubt := lifecycle.MayHaveRun(tx, append([]lifecycle.Evidence{own}, siblings...)); doubt != "" {
		return retry.NotYetFinal{WaitingFor: "an end to this: " + doubt}
	}
	return nil
}

// confirmCounter returns nil if neither the chain nor a pool shows a nonce beyond the key's counter.
func (c *Checker) confirmCounter(ctx context.Context, tx *record.Record) error {
	r, err := c.routeOf(tx)
	if err != nil {
		return nil // its network is gone, and nothing can be learned
	}
	if why, err := c.store.HiddenSends(ctx, r.(*evmRoute).rules); err != nil {
		return err
	} else if why != "" {
		return retry.NotYetFinal{WaitingFor: "an end to this: " + why}
	}
	if restored, err := c.store.LatelyRestored(ctx); err != nil {
		return err
	} else if restored { // one read may be of a node that lags
		return retry.NotYetFinal{WaitingFor: "a submitter to compare the restored store with the chain"}
	}
	client, address := r.chain().(chain.EVM), tx.Key().Address
	pool, err := client.Pooled(ctx, address) // first, or one that is mined between the reads is in neither
	if err != nil {
		return err
	}
	counts, err := client.Counts(ctx, address)
	if err != nil {
		return err
	}
	_, high := counts.Range()
	for nonce := range pool { // no count shows those behind a gap
		high.Pooled = max(high.Pooled, nonce+1)
	}
	counter, err := c.store.Counter(ctx, tx.Key())
	if err == nil && high.Pooled > counter.Next {
		return retry.NotYetFinal{WaitingFor: "a submitter to find the key's transactions that no record explains"}
	}
	return err
}

// noteTaken records that something else used a transaction's nonce, and moves the key's
// counter to next. That may have been a version of the request that the store has forgotten.
func (c *Checker) noteTaken(ctx context.Context, tx *record.Record, next uint64) error {
	return c.store.EditAudit(ctx, tx.Key(), func(edit *store.AuditEdit) {
		lifecycle.NoteUnexplained(edit.Audit, &record.NonceSpan{From: tx.Nonce(), To: tx.Nonce() + 1, NoticedAt: timestamppb.Now()})
		lifecycle.NoteUnexplained(edit.Audit, &record.NonceSpan{From: edit.Next, To: next, NoticedAt: timestamppb.Now()})
		edit.Next = max(edit.Next, next)
	})
}
