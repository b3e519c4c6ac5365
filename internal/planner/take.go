package planner

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store/live"
	"github.com/batonrelay/baton/pkg/batonv1"
)

const (
	// estimateAge is how long an estimate holds on a sequencer such as Arbitrum's, where
	// the cost of L1 data is part of the gas.
	estimateAge = 5 * time.Second
	// maxSimulations is how many a step waits for, so that what can be signed goes out.
	maxSimulations = 16
)

// takeFirst takes the first requests in line, as far as max_in_flight allows.
func (t *turn) takeFirst() error {
	queued := t.Line.Queued(min(maxWrites, cmp.Or(t.turnSize, firstTurnSize), int(t.room())))
	queued = slices.DeleteFunc(queued, func(entry live.Entry) bool { return t.superseding[entry.Id] })
	simulations := 0
	for i, entry := range queued { // so that all are read at once
		if t.obstacle(entry) != nil {
			continue
		}
		_, _ = ask(t.step, AskPayload{Tx: entry.Record})
		if t.needsSimulation(entry.Record) {
			_, _ = ask(t.step, AskGas{Tx: entry.Record, Hurried: true})
			simulations++
		}
		if simulations == maxSimulations {
			queued = queued[:i+1]
			break
		}
	}
	if len(t.plan.Ask) > 0 {
		return errAsked
	}

	for _, entry := range queued {
		if err := t.take(entry); err != nil || len(t.plan.Sign) > 0 && t.atUnexplained() {
			return err
		}
	}
	return nil
}

func (t *turn) needsSimulation(tx *record.Record) bool {
	payload := tx.LatestPayload()
	return payload.GasLimit == 0 || payload.GasEstimated && t.Rules.FirstComeFirstServed && record.Since(tx.CreatedAt, t.now) > estimateAge
}

// take signs a request at the turn's next nonce, or parks it, or ends it. An error stops the line.
func (t *turn) take(entry live.Entry) error {
	tx := entry.Record
	obstacle, expired := t.obstacle(entry), lifecycle.Expire(tx, t.now)
	if expired != nil && lifecycle.Screen(tx, t.evidence) == nil {
		t.write(entry, expired)
		return nil
	} else if obstacle != nil {
		t.park(entry, obstacle)
		return nil
	}
	payload, err := ask(t.step, AskPayload{Tx: tx})
	if err != nil {
		return err
	} else if payload.Veto != nil {
		t.write(entry, lifecycle.Fail(tx, payload.Veto.Reason, payload.Veto.Message, t.now))
		return nil
	}
	market, err := t.market(tx)
	if err != nil {
		return err
	}

	d := Draft{From: entry, Tx: tx, Nonce: t.nonce, Attempt: lifecycle.FirstAttempt(tx, t.head.Number, market, t.rules())}
	if t.needsSimulation(tx) {
		simulation, err := ask(t.step, AskGas{Tx: tx, Hurried: true})
		if err != nil && d.Attempt.GasLimit == 0 { // or else the old estimate stands
			return t.unsimulated(entry, market, simulation, err)
		}
		d.Attempt.GasLimit = max(d.Attempt.GasLimit, simulation.Gas)
	}
	if payload.ReceiverHasCode != nil {
		d.Tx = tx.Clone()
		d.Tx.LatestPayload().ReceiverHasCode = payload.ReceiverHasCode
	}

	t.funds.L1Fee = payload.L1Fee
	if hold := t.sign(d, market, &t.funds); hold != nil {
		return t.held(d, hold)
	}
	t.debts = append(t.debts, debt{t.nonce, t.plan.Sign[len(t.plan.Sign)-1].Cost.Wei, payload.L1Fee})
	t.nonce = t.Line.Free(t.nonce + 1)
	return nil
}

// held stops the line at a request that the gate holds, unless waiting could not help.
// One that waits for a token's limit stands aside.
func (t *turn) held(d Draft, hold *lifecycle.Hold) error {
	if limit := t.head.GasLimit; 0 < limit && limit < d.Attempt.GasLimit {
		return t.fail(d.From, batonv1.Reason_REASON_REJECTED_BY_NODE, fmt.Sprintf("its gas limit, %d, is above a block's, %d", d.Attempt.GasLimit, limit))
	}
	if hold.Token && !hold.Oversize {
		t.park(d.From, &lifecycle.Obstacle{Cause: record.ParkingCause_PARKING_CAUSE_TOKEN_LIMIT, Message: hold.Message})
		return nil
	}
	if !hold.Oversize || t.oversize != d.Tx.Id {
		t.oversize, t.oversizeSince = d.Tx.Id, t.now
	}
	// Fees that a node quoted may be wrong, or may fall.
	if hold.Oversize && (d.Tx.LatestPayload().Price != nil || t.now.Sub(t.oversizeSince) >= t.Rules.RefusedFor) {
		return t.fail(d.From, batonv1.Reason_REASON_POLICY, hold.Message)
	}
	return Blocked{Reason: hold.Reason, Err: hold, own: hold.Reason != batonv1.Reason_REASON_GAS_PRICE_CAP}
}

// unsimulated parks a request whose simulation fails while a no-op's works.
func (t *turn) unsimulated(entry live.Entry, market lifecycle.Market, simulation Simulation, cause error) error {
	if simulation.Reverted && !lifecycle.RevertMayPass(entry.Record, t.now) {
		return t.fail(entry, batonv1.Reason_REASON_SIMULATION_FAILED, cause.Error())
	}
	if simulation.NoFunds && lifecycle.ShortOfFunds(entry.Record, t.funds.Balance, market) {
		cause = fmt.Errorf("%s has %s wei: %w", t.Key.Address, t.funds.Balance, cause)
		return Blocked{Reason: batonv1.Reason_REASON_INSUFFICIENT_FUNDS, Err: cause, own: true}
	}
	if _, err := t.noopGas(); err != nil {
		return Unreachable(cause)
	}
	t.park(entry, &lifecycle.Obstacle{Cause: record.ParkingCause_PARKING_CAUSE_SIMULATION, Message: cause.Error()})
	return nil
}

// fail ends one request, which does not stop the line.
func (t *turn) fail(entry live.Entry, reason batonv1.Reason, message string) error {
	t.write(entry, lifecycle.Fail(entry.Record, reason, message, t.now))
	return nil
}

// debt is the most that a nonce can cost. Its record does not hold the L1 fee.
type debt struct {
	nonce       uint64
	cost, l1Fee *big.Int
}

// owed is what may yet leave the balance that the turn has read. That includes
// transactions which the poller has seen mined, if the read is from before their block.
func (t *turn) owed() *big.Int {
	t.debts = slices.DeleteFunc(t.debts, func(d debt) bool { return d.nonce < t.mined || d.nonce >= t.nonce })
	owed := t.Line.Owed(t.mined)
	lowest, anyUnmined := t.Line.FirstUnmined(t.mined)
	for _, d := range t.debts {
		if !anyUnmined || d.nonce < lowest.Nonce() {
			owed.Add(owed, d.cost)
		} else if d.l1Fee != nil {
			owed.Add(owed, d.l1Fee)
		}
	}
	return owed
}
