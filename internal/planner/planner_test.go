package planner

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

func TestRequestsGetNoncesInOrderAndAnIdleKeyReadsNothing(t *testing.T) {
	h := newHistory(t, Assign{})
	h.expect("idle")
	require.Empty(t, h.asked)

	h.mined, h.counter = 7, 7
	h.accept("a b")
	h.expect("sign a at 7 for 21, sign b at 8 for 21", "idle")
}

func TestANonceThatARecordHasIsPassedOver(t *testing.T) {
	h := newHistory(t, Assign{})
	h.signed("a b")
	h.counter = 0 // the commit was cut short of it
	h.accept("c")
	h.expect("sign c at 2 for 21")
}

func TestANodesWordDoesNotChooseTheNonce(t *testing.T) {
	h := newHistory(t, Assign{})
	h.mined = 5000
	h.accept("a")
	h.expect("sign a at 0 for 21")
	require.Equal(t, 1, h.asked["planner.AskAudit"])
}

func TestAFullKeyWaitsForABlock(t *testing.T) {
	h := newHistory(t, Assign{})
	h.state.MaxInFlight = 1
	h.accept("a b")
	h.expect("sign a at 0 for 21", "wait 50ms")
	h.mined = 1
	h.expect("sign b at 1 for 21")
}

func TestTheGateCountsWhatIsInFlightAndWhatTheTurnHasSigned(t *testing.T) {
	h := newHistory(t, Assign{})
	h.balance, h.state.Rules.MinBalance = 50_000, wei(5000)
	h.accept("a b c d")
	h.expect("sign a at 0 for 21, sign b at 1 for 21", "c PENDING INSUFFICIENT_FUNDS, d PENDING INSUFFICIENT_FUNDS, wait 50ms", "wait 100ms")
	h.balance = 100_000
	h.expect("sign c at 2 for 21", "sign d at 3 for 21")
}

func TestARequestThatNoWindowCouldHoldIsGivenUpInTime(t *testing.T) {
	h := newHistory(t, Assign{})
	h.state.Rules.SpendLimit = &config.SpendLimit{Amount: wei(20_000), Window: time.Hour}
	h.accept("a")
	h.expect("a PENDING SPEND_LIMIT, wait 50ms")
	h.now = h.now.Add(time.Minute)
	h.expect("a FAILED POLICY")
}

func TestNothingIsSignedAboveTheCapOrWhileSigningIsHeld(t *testing.T) {
	h := newHistory(t, Assign{})
	h.state.Rules.GasPriceCap = wei(9)
	h.accept("a")
	h.expect("a PENDING GAS_PRICE_CAP, wait 50ms")
	h.baseFee, h.state.Rules.Mode = 8, lifecycle.Held
	h.expect("a PENDING SIGNER_UNAVAILABLE, wait 100ms")
	h.state.Rules.Mode = lifecycle.Signing
	h.expect("sign a at 0 for 9")
}

func TestOutagesAreExplainedAndCostOneTryAtATime(t *testing.T) {
	h := newHistory(t, Assign{})
	h.accept("a b")
	h.signerErr = Blocked{Reason: batonv1.Reason_REASON_SIGNER_UNAVAILABLE, Err: errors.New("down")}
	h.expect("sign a at 0 for 21, sign b at 1 for 21", "a PENDING SIGNER_UNAVAILABLE, b PENDING SIGNER_UNAVAILABLE, wait 50ms", "sign a at 0 for 21", "wait 100ms")
	h.chainErr = errors.New("down")
	h.expect("a PENDING CHAIN_UNAVAILABLE, b PENDING CHAIN_UNAVAILABLE, wait 200ms")
}

func TestALineThatCannotMoveSaysSoOnceForEachCause(t *testing.T) {
	h := newHistory(t, Assign{})
	h.accept("a")
	h.signerErr = errors.New("so that nothing is stored")
	fail := func(times int, outcome Outcome) {
		for range times {
			h.expect("sign a at 0 for 21")
			h.last = outcome
			h.step()
		}
	}
	fail(maxConflicts-1, Outcome{Conflict: true})
	require.Empty(t, h.logged)
	fail(3, Outcome{Err: errors.New("timeout")})
	fail(3, Outcome{Conflict: true})
	require.Equal(t, []string{"cannot sign[error timeout]", "cannot sign[error its writes keep conflicting]"}, h.logged)
}

func TestALookalikeIsParkedWithItsOrderingKeyWhileOthersPass(t *testing.T) {
	h := newHistory(t, Assign{})
	found := lifecycle.NewUnexplained(key, 0, &lifecycle.Spender{Call: &lifecycle.Call{To: []byte{1}, Data: []byte("a")}}, time.Time{})
	h.mined, h.counter, h.unexplained = 1, 1, map[string][]*record.Unexplained{string(found.Call): {found}}
	h.accept("a b", func(r *lifecycle.Request) { r.OrderingKey = "k" })
	h.accept("c")
	h.expect("sign c at 1 for 21, a PENDING POSSIBLE_DUPLICATE, b PENDING POSSIBLE_DUPLICATE", "wait 1s")
	h.unexplained = nil
	h.expect("a PENDING, b PENDING", "sign a at 2 for 21, sign b at 3 for 21")
}

func TestASimulationThatKeepsFailingHoldsOnlyItsOwnRequest(t *testing.T) {
	h := newHistory(t, Assign{})
	h.gasErr = errors.New("internal error")
	h.accept("a", func(r *lifecycle.Request) { r.Payload.GasLimit = 0 })
	h.accept("b")
	h.expect("sign b at 0 for 21, a PENDING SIMULATION_ERROR")

	h.task = Simulate{}
	h.expect("wait 2s")
	h.now = h.now.Add(time.Minute)
	h.expect("a FAILED SIMULATION_FAILED, wait 2s")
}

func TestARefusalHoldsTheLineAndIsTriedAlone(t *testing.T) {
	h := newHistory(t, Broadcast{})
	h.signed("a b")
	busy := lifecycle.Reply{Answer: record.Answer_ANSWER_BUSY}
	h.replies = map[uint64]lifecycle.Reply{0: busy, 1: busy}
	h.expect("send a, send b", "a SENT NODE_BUSY, b SENT NODE_BUSY, wait 500ms", "send a", "wait 1s")
	h.replies = nil
	h.expect("send a", "a SUBMITTED, send b", "b SUBMITTED", "idle")
}

func TestANamedMinimumIsMetAtOnceAndRemembered(t *testing.T) {
	h := newHistory(t, Broadcast{})
	h.signed("a")
	h.replies = map[uint64]lifecycle.Reply{0: {Answer: record.Answer_ANSWER_UNDERPRICED, Words: "minimum needed 5000000000"}}
	h.expect("send a", "a SENT UNDERPRICED, then Resubmit")
	h.task, h.last = Resubmit{ID: "a"}, Outcome{}
	h.expect("sign a at 0 for 25", "end")
	h.task = Assign{}
	h.accept("b")
	h.expect("sign b at 1 for 25")
}

func TestACommandIsOnlyAReasonToLook(t *testing.T) {
	h := newHistory(t, Broadcast{})
	h.signed("a")
	h.expect("send a", "a SUBMITTED")
	for _, id := range []string{"a", "forged"} {
		h.task, h.last = Resubmit{ID: id}, Outcome{}
		h.expect("end")
	}
	h.task, h.now = Resubmit{ID: "a"}, h.now.Add(3*time.Minute)
	h.expect("sign a at 0 for 23", "end")
}

func TestACounterComesBackOnlyAfterSixLowReads(t *testing.T) {
	h := newHistory(t, Assign{})
	h.counter, h.audit.UnprovenFrom = 5000, new(uint64(0))
	h.accept("a")
	h.expect("then Repair")
	h.task = Repair{}
	h.expect("wait 1s", "wait 1s", "wait 1s", "wait 1s", "wait 1s", "rewind to 0", "end")
}

func TestOneHighReadCallsARewindOff(t *testing.T) {
	h := newHistory(t, Repair{})
	h.counter, h.audit.UnprovenFrom = 3, new(uint64(0))
	h.expect("wait 1s", "wait 1s")
	h.mined = 3
	h.expect("", "end")
	require.EqualValues(t, 3, h.counter)
}

func TestGapFillsAreBoundedInRateAndInNumber(t *testing.T) {
	h := newHistory(t, Repair{})
	h.mined, h.counter = 20, 20
	h.signed("a")
	h.mined = 0
	require.Equal(t, fillBurst, strings.Count(h.step(), "sign a no-op"))
	h.task, h.last, h.now = Repair{}, Outcome{}, h.now.Add(fillInterval)
	h.expect("sign a no-op at 16 for 21", "end")

	h = newHistory(t, Repair{})
	h.mined, h.counter = 100, 100
	h.signed("a")
	h.mined = 0
	h.expect("a SENT NONCE_TOO_FAR", "end")
	h.task, h.last = Repair{Mode: Asked}, Outcome{}
	require.Equal(t, 100, strings.Count(h.step(), "sign a no-op"))
}

func TestABalanceFromBeforeABlockStillOwesWhatThePollerSawInIt(t *testing.T) {
	h := newHistory(t, Assign{})
	h.balance, h.state.Rules.MinBalance = 130_000, wei(100_000)
	h.accept("a")
	h.expect("sign a at 0 for 21")
	a, _ := h.index.Get("a")
	h.owners[0] = lifecycle.Next(a.Record, lifecycle.Observation{Inclusion: &record.Inclusion{Attempt: 1, PayloadVersion: 1}, Final: true}, h.state.Rules, h.now).Write
	h.store(a, h.owners[0])
	h.accept("b")
	h.expect("b PENDING INSUFFICIENT_FUNDS, wait 50ms")
}

func TestARequestIsNeverParkedBehindALaterOne(t *testing.T) {
	h, ordered := newHistory(t, Assign{}), func(r *lifecycle.Request) { r.OrderingKey = "k" }
	h.gasErr, h.signerErr = errors.New("internal error"), errors.New("down")
	h.accept("a", ordered)
	h.accept("b", ordered, func(r *lifecycle.Request) { r.Payload.GasLimit = 0 })
	h.expect("sign a at 0 for 21, b PENDING SIMULATION_ERROR", "wait 50ms")
	h.signerErr = nil
	h.expect("sign a at 0 for 21")
}

func TestALineThatCrawlsReadsLittleAboutThoseBehind(t *testing.T) {
	h := newHistory(t, Assign{})
	h.balance = 0
	for i := range 300 {
		h.accept(fmt.Sprint("r", i))
	}
	for h.counter < 10 {
		if strings.Contains(h.step(), "wait") {
			h.balance += 21_000
		}
	}
	require.LessOrEqual(t, h.asked["planner.AskPayload"], 10*(firstTurnSize+1))
	require.Zero(t, h.asked["planner.AskOwner"])
}

func TestARequestAtItsTokensLimitStandsAsideUntilThereIsRoom(t *testing.T) {
	h, token := newHistory(t, Assign{}), common.Address{0x70}
	h.state.Rules.Tokens = config.Tokens{{Address: token, SpendLimit: &config.SpendLimit{Amount: big.NewInt(10), Window: time.Hour}}}
	h.accept("a b c", func(r *lifecycle.Request) {
		r.Payload.To, r.Payload.Data = token[:], record.NewBytes(common.FromHex(fmt.Sprintf("a9059cbb%064x%064x", 1, 6)))
	})
	h.accept("coin")
	h.expect("sign a at 0 for 21, sign coin at 1 for 21, b PENDING SPEND_LIMIT, c PENDING SPEND_LIMIT", "wait 1s", "", "wait 1s")

	h.tokens = nil // the window has moved on
	h.expect("b PENDING", "sign b at 2 for 21", "wait 1s")

	h.state.Rules.Tokens[0].SpendLimit.Amount, h.state.Rules.RefusedFor = big.NewInt(5), 0
	h.expect("c PENDING", "c FAILED POLICY")
}
