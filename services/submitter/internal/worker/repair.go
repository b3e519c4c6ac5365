package worker

import (
	"context"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/batonrelay/baton/internal/apierror"
	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/internal/wire"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// maxRepairs is the most nonces that one repair looks into.
const maxRepairs = 256

// Repair makes sure that something is on its way for each unused nonce below the
// key's counter. An unowned nonce that has a stranger's transaction in the pool
// is filled only if displace is true. Any replica may repair.
func (w *Worker) Repair(ctx context.Context, displace bool) (*batonv1.NonceRepair, error) {
	mined, errMined := w.chain.NonceAt(ctx, w.key.Address, "latest")
	again, errAgain := w.chain.NonceAt(ctx, w.key.Address, "latest")
	pooled, errPooled := w.chain.NonceAt(ctx, w.key.Address, "pending")
	if err := errors.Join(errMined, errAgain, errPooled); err != nil {
		return nil, apierror.ChainUnavailable.New("%v", err)
	}
	// If the two reads differ, each use takes the one that does less.
	counter, err := w.store.Counter(ctx, w.key.Key)
	if err == nil && counter.Started() {
		counter, err = w.store.Advance(ctx, w.key.Key, min(mined, again))
	}
	if err != nil {
		return nil, err
	}
	report := &batonv1.NonceRepair{Address: w.key.Address.Hex(), ChainNonce: max(mined, again), NextNonce: counter.Next}
	if !counter.Started() {
		report.NextNonce = max(report.ChainNonce, pooled)
	}

	for nonce, looked := report.ChainNonce, 0; nonce < counter.Next && looked < maxRepairs; nonce++ {
		if len(w.key.Line.Signed(nonce, nonce+1, 1)) == 0 {
			looked++
			if err := w.repairNonce(ctx, nonce, displace || nonce >= pooled, report); err != nil {
				return nil, err
			}
		}
	}
	return report, nil
}

func (w *Worker) repairNonce(ctx context.Context, nonce uint64, mayFill bool, report *batonv1.NonceRepair) error {
	claim, err := w.store.Claim(ctx, w.key.Key, nonce)
	if errors.Is(err, store.ErrNotFound) {
		return w.fill(ctx, nonce, mayFill, report)
	} else if err != nil {
		return err
	}

	owner, err := w.store.Get(ctx, claim.TransactionID)
	switch won := owner.GetEvm().GetInclusion().GetAttempt(); {
	case errors.Is(err, wire.ErrNewerFormat), err == nil && !owner.Final():
		return nil
	case err == nil && won != 0:
		return w.restore(ctx, owner.Record, owner.GetEvm().Attempts[won-1], report)
	case err != nil && !errors.Is(err, wire.ErrUndecodable) && !errors.Is(err, store.ErrNotFound):
		return err
	case !mayFill:
		return nil
	}
	// Its owner is lost, or ended by a stranger's transaction that a reorg undid.
	// Either way there are no bytes to send again.
	w.log.Error("a nonce is unused and its transaction cannot use it; filling it", "transaction", claim.TransactionID, "nonce", nonce)
	if err := w.store.Release(ctx, claim); err != nil {
		return err
	}
	return w.fill(ctx, nonce, true, report)
}

// restore broadcasts the attempt that a finished transaction won with.
func (w *Worker) restore(ctx context.Context, tx *record.Record, winner *record.Attempt, report *batonv1.NonceRepair) error {
	view, err := w.chain.Fresh(ctx)
	if err != nil {
		return apierror.ChainUnavailable.New("%v", err)
	}
	in := tx.GetEvm().Inclusion
	if depth, _ := view.Depth(ctx, in.BlockNumber, common.BytesToHash(in.BlockHash)); depth != lifecycle.Replaced && depth != lifecycle.Beyond {
		return nil // low nonces alone may be a node that lags
	}
	raw, err := w.encode(ctx, tx, winner)
	if err != nil {
		return err
	}
	reply := w.chain.Send(ctx, [][]byte{raw})[0]
	if reply.Answer == record.Answer_ANSWER_NONCE_TOO_LOW {
		return nil // it has been mined again
	}
	w.undone.Inc()
	w.log.Error("a reorg deeper than the network's finality setting undid a finished transaction; broadcasting it again",
		"transaction", tx.Id, "nonce", tx.Nonce(), "refusal", reply.Words)
	report.RebroadcastIds = append(report.RebroadcastIds, tx.Id)
	return nil
}

func (w *Worker) fill(ctx context.Context, nonce uint64, mayFill bool, report *batonv1.NonceRepair) error {
	if !mayFill {
		return nil
	}
	view, err := w.chain.Recent(ctx)
	if err != nil {
		return apierror.ChainUnavailable.New("%v", err)
	}
	market, err := view.Market(ctx)
	if err != nil {
		return apierror.ChainUnavailable.New("%v", err)
	}
	id := w.key.Relayer.ID
	filler := lifecycle.NewFiller(record.NewID(id, ""), id, w.key.Key, w.rules(), time.Now())
	if filler, err = w.signNoop(ctx, filler, nonce, lifecycle.FirstAttempt(filler, view.Head(), market, w.rules())); err != nil {
		return apierror.ChainUnavailable.New("%v", err)
	}
	change, err := w.charge(ctx, store.Entry{}, filler)
	if err != nil {
		return err
	}
	if _, err := w.store.Write(ctx, change); errors.Is(err, broker.ErrConflict) {
		return nil // another replica filled it
	} else if err != nil {
		return err
	}
	w.log.Warn("filling a nonce gap", "transaction", filler.Id, "nonce", nonce)
	report.FillerIds = append(report.FillerIds, filler.Id)
	return w.queue.Enqueue(ctx, filler)
}
