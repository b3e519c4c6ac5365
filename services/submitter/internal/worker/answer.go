package worker

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/batonrelay/baton/internal/broker/wire"
	"github.com/batonrelay/baton/internal/cache"
	"github.com/batonrelay/baton/internal/chain"
	"github.com/batonrelay/baton/internal/chain/evm"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/planner"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/pkg/batonv1"
)

const (
	// parallelReads is how many questions are answered at once.
	parallelReads = 16
	// maxParents is how many that have ended one step hears of.
	maxParents = 256
	// estimatePatience is how long the line waits for one request's simulation.
	estimatePatience = 3 * time.Second
)

// step holds what was read for one plan. The plan's writes are conditional on it.
type step struct {
	*worker
	recent cache.Value[chain.View]
	age    chain.Age
	// counter is kept from step to step, until something may have moved it.
	counter  *store.Counter
	spending *store.Spending
	claims   sync.Map // the key's nonce to its store.Claim
}

// view gives all of a step's questions one head.
func (s *step) view(ctx context.Context) (chain.View, error) {
	return s.recent.Get(ctx, stepTimeout, func(ctx context.Context) (chain.View, error) { return s.relayer.Chain.View(ctx, s.age) })
}

func (s *step) answerAll(ctx context.Context, questions []planner.Question, answers map[planner.Question]planner.Answer) {
	var (
		reads errgroup.Group
		mu    sync.Mutex
	)
	reads.SetLimit(parallelReads)
	asked := make(map[planner.Question]bool)
	for _, question := range questions {
		if !asked[question] {
			asked[question] = true
			reads.Go(func() error {
				value, err := s.answer(ctx, question)
				mu.Lock()
				defer mu.Unlock()
				answers[question] = planner.Answer{Value: value, Err: err}
				return nil
			})
		}
	}
	_ = reads.Wait() // each answer keeps its own error
}

func (s *step) answer(ctx context.Context, question planner.Question) (any, error) {
	switch q := question.(type) {
	case planner.AskRecord:
		return s.Store.Unfinished(ctx, s.key.Key, q.ID)
	case planner.AskPayload:
		return s.payload(ctx, q.Tx)
	case planner.AskCounter:
		return s.readCounter(ctx, q.Fresh)
	case planner.AskEvidence:
		return s.Store.EvidenceOf(ctx, s.key.Pool())
	case planner.AskScreening:
		return s.auditor.Screening(ctx, s.key)
	case planner.AskAudit:
		return s.auditor.Check(ctx, s.key)
	case planner.AskOwner:
		return s.owner(ctx, q.Key, q.Nonce)
	case planner.AskSpent:
		return s.spent(ctx)
	case planner.AskParents:
		return s.endedParents(ctx), nil
	case planner.AskParked:
		var parked []store.Entry
		for _, key := range s.relayer.Keys {
			parked = append(parked, key.Line().Parked()...)
		}
		return parked, nil
	case planner.AskGas:
		return s.simulate(ctx, q)
	default:
		value, err := s.askChain(ctx, question)
		return value, planner.Unreachable(err)
	}
}

func (s *step) askChain(ctx context.Context, question planner.Question) (any, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	switch q := question.(type) {
	case planner.AskHead:
		return planner.Head{Number: view.Head(), GasLimit: view.GasLimit(), BaseFee: view.BaseFee()}, nil
	case planner.AskNonce:
		return view.Nonce(ctx, q.Key.Address)
	case planner.AskBalance:
		return view.Balance(ctx, s.key.Address)
	case planner.AskMarket:
		return view.Market(ctx)
	case planner.AskBlobFee:
		return view.BlobFee(ctx)
	case planner.AskDropped:
		return s.relayer.Chain.Dropped(ctx, common.BytesToHash(q.Attempt.Hash)), nil
	case planner.AskPool:
		return s.relayer.Chain.Pooled(ctx, s.key.Address)
	case planner.AskDepth:
		if view, err = s.relayer.Chain.View(ctx, chain.Fresh); err != nil {
			return nil, err
		}
		depth, _ := view.Depth(ctx, q.Inclusion.BlockNumber, common.BytesToHash(q.Inclusion.BlockHash)) // or else it is Unknown
		return depth, nil
	default:
		return nil, fmt.Errorf("no answer to %T", question)
	}
}

func (s *step) readCounter(ctx context.Context, fresh bool) (*record.NonceCounter, error) {
	if s.counter == nil || fresh {
		counter, err := s.Store.Counter(ctx, s.key.Key)
		if err != nil {
			return nil, err
		}
		s.counter = &counter
	}
	return s.counter.NonceCounter, nil
}

func (s *step) spent(ctx context.Context) (funds lifecycle.Funds, err error) {
	if s.spending, err = s.Store.SpendingUnder(ctx, s.relayer.Relayer); err != nil {
		return funds, err
	}
	funds.Spent, funds.Tokens = s.spending.Total(), make(map[common.Address]*big.Int)
	for _, token := range s.relayer.Rules.Tokens {
		if token.SpendLimit != nil {
			funds.Tokens[token.Address] = s.spending.Of(&token).Total()
		}
	}
	return funds, nil
}

func (s *step) owner(ctx context.Context, key record.Key, nonce uint64) (planner.Owner, error) {
	claim, err := s.Store.Claim(ctx, key, nonce)
	owner := planner.Owner{Nonce: nonce, Claimed: err == nil}
	if err == nil {
		s.claims.Store(nonce, claim)
		var entry store.Entry
		entry, err = s.Store.Get(ctx, claim.TransactionID)
		owner.Record, owner.Newer = entry.Record, errors.Is(err, wire.ErrNewerFormat)
	}
	if errors.Is(err, store.ErrNotFound) || store.Unreadable(err) {
		err = nil
	}
	return owner, err
}

// endedParents reads the store only for parents that are no longer live, and for a bounded number of those.
func (s *step) endedParents(ctx context.Context) map[string]*record.Record {
	ended, read := make(map[string]*record.Record), make(map[string]bool)
	for _, entry := range s.key.Line().Awaiting() {
		for _, id := range entry.GetEvm().Awaited {
			if _, live := s.Store.Live().Get(id); live || read[id] || len(ended) == maxParents {
				continue
			}
			read[id] = true
			if parent, err := s.Store.Get(ctx, id); parent.Final() || errors.Is(err, store.ErrNotFound) && s.Store.Gone(ctx, id) {
				ended[id] = parent.Record
			}
		}
	}
	return ended
}

// call returns what a version of a transaction's payload does, or the no-op for 0.
func (w *worker) call(ctx context.Context, tx *record.Record, version uint32) (lifecycle.Call, error) {
	payload := tx.Payload(version)
	if payload == nil {
		return evm.Noop(w.key.Key), nil
	}
	return evm.CallOf(payload, func(part *record.Bytes) ([]byte, error) { return w.Store.Load(ctx, tx.Id, part) })
}

func (s *step) payload(ctx context.Context, tx *record.Record) (payload planner.Payload, _ error) {
	veto := func(reason batonv1.Reason, err error) (planner.Payload, error) {
		return planner.Payload{Veto: &record.Intent{Reason: reason, Message: err.Error()}}, nil
	}
	call, err := s.call(ctx, tx, tx.Version())
	if errors.Is(err, wire.ErrUndecodable) {
		return veto(batonv1.Reason_REASON_UNREADABLE, err)
	} else if err != nil {
		return payload, err
	}
	if err := s.relayer.Allow(tx.LatestPayload(), call); err != nil {
		return veto(batonv1.Reason_REASON_POLICY, err)
	}
	if err := s.refusedForGood(tx); err != nil {
		return veto(batonv1.Reason_REASON_SIGNER_REFUSED, err)
	}
	if tx.Signed() || tx.Parked() {
		return payload, nil
	}
	payload.ReceiverHasCode = s.key.ReceiverHasCode(ctx, tx.LatestPayload())
	view, err := s.view(ctx)
	if err == nil {
		payload.L1Fee, err = view.L1Fee(ctx, call)
	}
	return payload, planner.Unreachable(err)
}

func (s *step) simulate(ctx context.Context, q planner.AskGas) (simulation planner.Simulation, _ error) {
	call, err := s.call(ctx, q.Tx, q.Tx.Version())
	if err != nil {
		return simulation, err
	}
	patience, tries := stepTimeout/2, 1
	if q.Hurried { // one passing error must not cost a request its place
		patience, tries = estimatePatience, 2
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for range tries {
		if q.Tx == nil {
			call.Data = s.relayer.Rules.NoopData()
			simulation.Gas, err = s.relayer.Chain.EstimateGas(ctx, s.key.Address, call)
		} else {
			simulation.Gas, err = s.key.GasFor(ctx, call)
		}
		simulation.Reverted, simulation.NoFunds = errors.As(err, new(evm.Revert)), errors.Is(err, evm.ErrNoFunds)
		if err == nil || ctx.Err() != nil || simulation.Reverted || simulation.NoFunds {
			break
		}
	}
	return simulation, planner.Unreachable(err)
}
