package queue

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/record"
)

// second is a time in a test's own history.
func second(n int) time.Time { return time.Unix(1_000_000+int64(n), 0) }

func listening() *roster {
	r := newRoster()
	r.listen(second(0))
	return r
}

func createdAt(n int) *record.Record {
	tx := newRecord()
	tx.CreatedAt = timestamppb.New(second(n))
	return tx
}

// lostAt returns the first second, from a given one, at which a check counts as lost.
func lostAt(r *roster, tx *record.Record, from int) int {
	for n := from; n < from+1000; n++ {
		if len(r.overdue([]*record.Record{tx}, false, second(n))) > 0 {
			return n
		}
	}
	return -1
}

// deliver runs a check at a second, and reports whether it ran.
func deliver(r *roster, tx *record.Record, message string, n int) bool {
	attempt, _, surplus := r.delivered(NewCheck(tx), Delivery{Copy: message}, second(n))
	if !surplus {
		r.expect(tx.Id, expectation{copy: message, nextAttempt: attempt + 1, due: second(n + 1)}, second(n))
	}
	return !surplus
}

func TestACheckIsLostTenSecondsAfterItWasDue(t *testing.T) {
	r, unseen, seen := listening(), createdAt(5), createdAt(5)
	unseen.InitialDelaySeconds = 20
	deliver(r, seen, "a", 5)
	assert.Equal(t, 36, lostAt(r, unseen, 5))
	assert.Equal(t, 17, lostAt(r, seen, 5))
}

func TestSilenceProvesNothingUntilEveryCheckCouldHaveComeRound(t *testing.T) {
	r, quick, slow := newRoster(), createdAt(-500), createdAt(-500)
	slow.RetryDelaySeconds = new(uint32(100))
	assert.Equal(t, -1, lostAt(r, quick, 0), "the queue has yet to answer")
	r.listen(second(0))
	assert.Equal(t, 23, lostAt(r, quick, 0))
	assert.Equal(t, 111, lostAt(r, slow, 0))

	deliver(r, quick, "a", 1)
	r.missed(second(60))
	assert.Equal(t, 83, lostAt(r, quick, 60), "NATS was away")
	r.deafen(second(60))
	assert.Equal(t, -1, lostAt(r, quick, 60), "the queue is away")
	r.deafen(second(69))
	r.listen(second(70))
	assert.Equal(t, 93, lostAt(r, quick, 70), "it is back")
}

func TestAReconnectionDoesNotPutOffFindingALostCheck(t *testing.T) {
	r, slow := listening(), createdAt(-500)
	slow.RetryDelaySeconds = new(uint32(100))
	r.deafen(second(60))
	r.listen(second(61))
	assert.Equal(t, 111, lostAt(r, slow, 61))
}

func TestABacklogIsNoLoss(t *testing.T) {
	r, backlog := listening(), make([]*record.Record, 900)
	for i := range backlog {
		backlog[i] = createdAt(1)
	}
	for n := range 2700 { // each comes round every 15 minutes, in place of every one
		deliver(r, backlog[n%len(backlog)], "a", n+1)
		r.age(second(n + 1))
		require.Empty(t, r.overdue(backlog, false, second(n+1)), "second %d", n)
	}
	for n := 2701; n < 2770; n++ {
		r.age(second(n))
	}
	assert.Len(t, r.overdue(backlog, false, second(2770)), len(backlog), "but a queue that has gone silent is")
}

func TestABusyPollerWaitsLonger(t *testing.T) {
	r, txs := listening(), []*record.Record{createdAt(1)}
	assert.Empty(t, r.overdue(txs, true, second(300)))
	assert.Len(t, r.overdue(txs, true, second(312)), 1)
}

func TestACheckThatNeverArrivesIsRestoredLessAndLessOften(t *testing.T) {
	r, tx := listening(), createdAt(1)
	var waits []int
	for n := lostAt(r, tx, 1); len(waits) < 7; {
		r.restored([]*record.Record{tx}, second(n))
		next := lostAt(r, tx, n)
		waits, n = append(waits, next-n-1), next
	}
	assert.Equal(t, []int{10, 20, 40, 80, 160, 300, 300}, waits)
}

func TestOfTwoCopiesOnTwoPollersOnlyTheOlderIsDropped(t *testing.T) {
	a, b, tx := listening(), listening(), createdAt(1)
	require.True(t, deliver(a, tx, "older", 1))
	require.True(t, deliver(b, tx, "younger", 1))
	fromA, fromB := a.news(second(1)), b.news(second(1))
	a.hear(fromB, second(1))
	b.hear(fromA, second(1))
	for _, r := range []*roster{a, b} {
		assert.False(t, deliver(r, tx, "older", 2))
		assert.True(t, deliver(r, tx, "younger", 2))
		assert.True(t, deliver(r, tx, "older", 60), "the younger has been lost")
	}
}

func TestPollersShareAttemptsAndEndings(t *testing.T) {
	a, b, tx := listening(), listening(), createdAt(1)
	deliver(a, tx, "a", 1)
	deliver(a, tx, "a", 2)
	b.hear(a.news(second(2)), second(2))
	attempt, _, _ := b.delivered(NewCheck(tx), Delivery{Copy: "a"}, second(3))
	assert.Equal(t, 2, attempt)
	assert.Equal(t, 14, lostAt(b, tx, 3))
	assert.Empty(t, a.news(second(3)))

	a.forget(tx.Id)
	b.hear(a.news(second(3)), second(3))
	assert.Empty(t, b.expected)
}

func TestTheRosterForgetsWhatEndedUnheard(t *testing.T) {
	r := listening()
	deliver(r, createdAt(1), "a", 1)
	r.age(second(500))
	assert.Len(t, r.expected, 1)
	r.age(second(700))
	assert.Empty(t, r.expected)
}

func TestQueueNames(t *testing.T) {
	assert.Equal(t, "baton-evm-base-sepolia", Name("baton", "evm", "base-sepolia"))
	seen := make(map[string]bool)
	for _, network := range []string{"a b", "a_b", "a.b", "", string(make([]byte, 500)), "a-name-that-has-all-of-forty-characters1"} {
		name := Name("the-longest-prefix-is-30-bytes", "stellar", network)
		assert.Regexp(t, `^[\w-]{1,80}$`, name)
		assert.False(t, seen[name], name)
		seen[name] = true
	}
}
