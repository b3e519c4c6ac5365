package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/e2e/proxy"
	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// pacing reads a transaction's naks one after another.
type pacing struct {
	t    testing.TB
	tap  *rig.Tap
	seen int
	// earliest is when the next check is due if every delay so far was its least. A busy
	// machine can make anything later than that, but nothing sooner.
	earliest time.Time
}

func newPacing(s *rig.Stack, checks ...int) *pacing {
	const rounding = 10 * time.Millisecond
	return &pacing{t: s.T, tap: s.Tap(checks...), earliest: time.Now().Add(-rounding)}
}

func (p *pacing) next() rig.Answer {
	p.t.Helper()
	rig.Until(p.t, "the next check", func() bool { return len(p.tap.Answers()) > p.seen })
	answer := p.tap.Answers()[p.seen]
	p.seen++
	assert.False(p.t, answer.At.Before(p.earliest), "delivery %d came early", answer.Delivery)
	return answer
}

// expect takes the next nak, whose delay must be from least to most seconds. It may
// have spent some of that waiting to be sent.
func (p *pacing) expect(least, most float64) {
	p.t.Helper()
	answer := p.next()
	require.Equal(p.t, "-NAK", answer.Verb)
	assert.GreaterOrEqual(p.t, answer.At.Add(answer.Delay).Sub(p.earliest).Seconds(), least, "delivery %d", answer.Delivery)
	assert.LessOrEqual(p.t, answer.Delay.Seconds(), most, "delivery %d", answer.Delivery)
	p.earliest = p.earliest.Add(time.Duration(least * float64(time.Second)))
}

func TestChecksKeepTheIntervalAndBackOffOnlyWhileTheyFail(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"status_check_retry_delay_seconds": 2}})
	p := newPacing(s)
	tx := s.Send(rig.Payment())
	p.expect(1, 1) // the initial delay
	for range 3 {
		p.expect(2, 2.2)
	}

	s.Proxy.Guard(proxy.Down)
	p.expect(8, 8.8) // from the bottom, after any number of healthy checks
	p.expect(12, 12)
	state, err := s.GetStatusCheck(s.Ctx(), &batonv1.GetStatusCheckRequest{Id: tx.Id})
	require.NoError(t, err)
	assert.NotNil(t, state.Check.FailingSince)
	assert.Contains(t, state.Check.WaitingFor, "the chain to answer")

	s.Proxy.Heal()
	p.expect(2, 2.2)
	p.expect(2, 2.2)
	s.Chain.Mine(1)
	assert.Equal(t, "+ACK", p.next().Verb)
	assert.Equal(t, confirmed, s.Now(tx).Status)

	poller := s.Pollers[0]
	assert.EqualValues(t, 5, poller.Metric("baton_checks_total", `outcome="not_yet_final"`))
	assert.EqualValues(t, 2, poller.Metric("baton_checks_total", `outcome="error"`))
	assert.InDelta(t, 5*2.1, poller.Metric("baton_check_delay_seconds_sum", `outcome="not_yet_final"`), 0.5)
	assert.InDelta(t, 8.4+12, poller.Metric("baton_check_delay_seconds_sum", `outcome="error"`), 0.4)
	assert.EqualValues(t, 4+3, poller.Metric("baton_check_attempt_sum", `outcome="error"`), "attempts 3 and 4 failed")
}

func TestANetworkThatSetsNothingWaits8Then8Then12(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"status_check_initial_delay_seconds": nil, "status_check_retry_delay_seconds": nil}})
	p := newPacing(s)
	s.Send(rig.Payment())
	p.expect(8, 8) // the initial delay, which counts from creation
	p.expect(8, 8.8)
	p.expect(12, 12)
	p.expect(12, 12)
}

func TestTheIntervalIsFixedWhenTheTransactionIsCreated(t *testing.T) {
	s := start(t, rig.Options{Pollers: 1, Network: rig.Keys{"status_check_retry_delay_seconds": 3}})
	tx := s.Await(s.Send(rig.Payment()), submitted)
	s.Network["status_check_retry_delay_seconds"] = 50
	s.WriteConfig()
	s.Pollers[0].Restart()

	p := newPacing(s)
	p.next() // it may be the initial delay
	p.expect(3, 3.3)
	state, err := s.GetStatusCheck(s.Ctx(), &batonv1.GetStatusCheckRequest{Id: tx.Id})
	require.NoError(t, err)
	assert.EqualValues(t, 3, state.Check.GetRetryDelaySeconds())
}

func TestThousandsOfWaitingChecksDoNotHoldUpANewOne(t *testing.T) {
	s := start(t, rig.Options{Network: rig.Keys{"status_check_retry_delay_seconds": 100}, Policies: rig.Keys{"max_in_flight": 1}})
	const waiting = 3000
	s.Pay(waiting)
	rig.Until(t, "every check to be waiting out its 100 s", func() bool {
		return s.Pollers[0].Metric("baton_checks_total", `outcome="not_yet_final"`) >= waiting
	})

	p := newPacing(s, waiting+1)
	s.Send(rig.Payment())
	p.expect(1, 1)
	p.expect(100, 110)
	assert.EqualValues(t, waiting+1, s.Pollers[0].Metric("baton_checks_total"), "none of the others came back first")
}

func TestAHealthyCheckThatFindsNothingNewWritesNothingAndReadsNoReceipt(t *testing.T) {
	s := start(t, rig.Options{})
	const backlog = 200
	txs := s.Pay(backlog)
	s.Await(txs[backlog-1], submitted)
	records, checks := s.Stream("BATON_RECORDS"), func() float64 { return s.Pollers[0].Metric("baton_checks_total") }
	writes, calls, began, before := records.CachedInfo().State.LastSeq, s.Proxy.Total(), time.Now(), checks()

	rig.Until(t, "three rounds of checks", func() bool { return checks() >= before+3*backlog })
	info, err := records.Info(s.Ctx())
	require.NoError(t, err)
	assert.Equal(t, writes, info.State.LastSeq)
	assert.Zero(t, s.Proxy.Count("eth_getTransactionReceipt"))
	assert.LessOrEqual(t, float64(s.Proxy.Total()-calls), 5*time.Since(began).Seconds()+2, "four heads and one nonce a second at most")
}
