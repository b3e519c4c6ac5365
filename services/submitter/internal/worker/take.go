package worker

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/batonrelay/baton/internal/evm"
	"github.com/batonrelay/baton/internal/jsonrpc"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// simulationPatience is how long a node may answer a simulation with an error
// that is not understood before the request fails, and frees the line.
const simulationPatience = 5 * time.Minute

// estimateAge is how long an estimate holds on a sequencer such as Arbitrum's, where
// the cost of L1 data is part of the gas.
const estimateAge = 5 * time.Second

// take returns a request signed at the turn's next nonce, or ended.
func (a *assigner) take(ctx context.Context, t *turn, tx *record.Record) (*record.Record, error) {
	if expired := lifecycle.Expire(tx, time.Now()); expired != nil {
		return expired, nil
	}
	call, givenUp, err := a.vet(ctx, tx)
	if givenUp != nil {
		return givenUp, nil
	} else if err != nil {
		return nil, err
	}

	market, err := marketFor(ctx, tx, t.view, t.market)
	if err != nil {
		return nil, unreachable(err)
	}
	attempt := lifecycle.FirstAttempt(tx, t.view.Head(), market, t.rules)
	if attempt.GasLimit == 0 {
		if attempt.GasLimit, err = a.key.GasFor(ctx, call); err != nil {
			return a.unsimulated(tx, err)
		}
	} else if tx.LatestPayload().GasEstimated && t.rules.FirstComeFirstServed && record.Since(tx.CreatedAt, time.Now()) > estimateAge {
		again, _ := a.key.GasFor(ctx, call) // failing that, the old one stands
		attempt.GasLimit = max(attempt.GasLimit, again)
	}
	cost, err := a.afford(ctx, t, call, attempt)
	if limit := t.view.GasLimit(); err != nil && 0 < limit && limit < attempt.GasLimit {
		// No top-up could help, so it must not hold the line.
		message := fmt.Sprintf("its gas limit, %d, is above a block's, %d", attempt.GasLimit, limit)
		return lifecycle.Fail(tx, batonv1.Reason_REASON_REJECTED_BY_NODE, message, time.Now()), nil
	} else if err != nil {
		return nil, err
	}
	if limit := a.key.Relayer.Policies.SpendLimit; limit != nil && cost.Cmp(limit.Amount) > 0 {
		message := fmt.Sprintf("policy spend_limit: its value and fees, %s wei, are above all that a window allows", cost)
		return lifecycle.Fail(tx, batonv1.Reason_REASON_POLICY, message, time.Now()), nil
	} else if err := a.withinLimit(t.spending, cost); err != nil {
		return nil, err
	}

	signed, err := a.sign(ctx, tx, t.next, call, attempt)
	if err != nil {
		return nil, err
	}
	if a.ledger.add(t.next, cost); t.spending != nil {
		t.spending.Add(cost)
	}
	t.next++
	return signed, nil
}

func (a *assigner) unsimulated(tx *record.Record, err error) (*record.Record, error) {
	if a.puzzle != tx.Id || !jsonrpc.Answered(err) {
		a.puzzle, a.puzzledAt = tx.Id, time.Now()
	}
	switch {
	case errors.Is(err, evm.ErrNoFunds):
		a.puzzle = ""
		return nil, obstacle{batonv1.Reason_REASON_INSUFFICIENT_FUNDS, err}
	case errors.As(err, new(evm.Revert)), time.Since(a.puzzledAt) > simulationPatience:
		return lifecycle.Fail(tx, batonv1.Reason_REASON_SIMULATION_FAILED, err.Error(), time.Now()), nil
	default:
		return nil, unreachable(err)
	}
}

// afford returns the most that an attempt can cost, if the key can pay that.
func (a *assigner) afford(ctx context.Context, t *turn, call lifecycle.Call, attempt *record.Attempt) (*big.Int, error) {
	l1Fee, err := t.view.L1Fee(ctx, call)
	if err != nil {
		return nil, unreachable(err)
	}
	cost := maxCost(call.Value, attempt)
	cost.Add(cost, l1Fee)
	return cost, a.covered(t.balance, cost, a.ledger)
}
