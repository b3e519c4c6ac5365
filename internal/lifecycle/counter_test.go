package lifecycle_test

import (
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
)

func TestTheCounterMovesOnlyOnEvidenceThatLasts(t *testing.T) {
	found, missing := lifecycle.Trace{Spender: new(lifecycle.Spender)}, lifecycle.Trace{Missing: true}
	says := func(mined ...uint64) (counts lifecycle.Counts) {
		for _, n := range mined {
			counts = append(counts, lifecycle.Count{Mined: n, Pooled: n})
		}
		return counts
	}
	for name, tc := range map[string]struct {
		counts lifecycle.Counts
		trace  lifecycle.Trace
		lasted time.Duration
		want   lifecycle.Verdict
	}{
		"the transaction is found":           {says(5000), found, 0, lifecycle.Believe},
		"a short lie":                        {says(5000), missing, 3 * time.Second, lifecycle.Undecided},
		"a small short lie":                  {says(11), missing, 30 * time.Second, lifecycle.Undecided},
		"the only endpoint insists":          {says(5000), missing, time.Minute, lifecycle.Believe},
		"a node with no old state":           {says(5000), lifecycle.Trace{}, 19 * time.Second, lifecycle.Undecided},
		"and it keeps saying so":             {says(5000), lifecycle.Trace{}, 20 * time.Second, lifecycle.Believe},
		"one of two lies":                    {says(5000, 10), missing, 0, lifecycle.Disbelieve},
		"one of two, and the search fails":   {says(15, 10), lifecycle.Trace{}, time.Minute, lifecycle.Undecided},
		"and goes on failing":                {says(15, 10), lifecycle.Trace{}, 5 * time.Minute, lifecycle.Disbelieve},
		"one of two is being searched":       {says(15, 10), lifecycle.Trace{UsedBefore: epoch}, time.Minute, lifecycle.Undecided},
		"one of two lags":                    {says(15, 10), found, time.Second, lifecycle.Undecided},
		"and the transaction is still there": {says(15, 10), found, 5 * time.Second, lifecycle.Believe},
	} {
		excess, ok := tc.counts.Beyond(10, true)
		require.True(t, ok, name)
		assert.Equal(t, tc.want, lifecycle.Judge(excess, tc.trace, tc.lasted), name)
	}
}

func TestADisputedPoolGetsLongerAfterARollback(t *testing.T) {
	excess := lifecycle.Excess{From: 10, To: 50, Pooled: true, Disputed: true, Restarted: true}
	assert.Equal(t, lifecycle.Disbelieve, lifecycle.Judge(excess, lifecycle.Trace{}, time.Minute))
	excess.RolledBack = true
	assert.Equal(t, lifecycle.Undecided, lifecycle.Judge(excess, lifecycle.Trace{}, time.Minute))
}

func TestFinishingASpanLeavesALongerOneFromTheSameNonce(t *testing.T) {
	short, long := &record.NonceSpan{From: 5, To: 6}, &record.NonceSpan{From: 5, To: 50}
	audit := &record.Audit{Unsearched: []*record.NonceSpan{proto.CloneOf(short), proto.CloneOf(long)}}
	lifecycle.Searched(audit, short, 5, time.Time{})
	require.Len(t, audit.Unsearched, 1)
	assert.Equal(t, long.To, audit.Unsearched[0].To)
}

func TestARequestWithAnIDWaitsForEverySpanThatMayHoldIt(t *testing.T) {
	tx := unsignedRequest(lifecycle.Rules{})
	tx.RequestId = "invoice 17"
	for name, tc := range map[string]struct {
		span            *record.NonceSpan
		restored, waits bool
	}{
		"of a key that has signed":   {span: &record.NonceSpan{From: 5, To: 9}, waits: true},
		"of a new key":               {span: &record.NonceSpan{To: 9}},
		"of a new key, in a restore": {span: &record.NonceSpan{To: 9}, restored: true, waits: true},
		"that a mempool showed":      {span: &record.NonceSpan{From: 5, To: 9, Listed: true}},
		"that no block has":          {span: &record.NonceSpan{From: 5, To: 9, Missing: true}},
	} {
		of := lifecycle.Evidence{Audit: &record.Audit{Unsearched: []*record.NonceSpan{tc.span}}, Restored: tc.restored}
		assert.Equal(t, tc.waits, lifecycle.Screen(tx, []lifecycle.Evidence{of}) != nil, name)
	}
}

func TestScreeningHoldsOnlyWhatMayHaveRun(t *testing.T) {
	tx := unsignedRequest(lifecycle.Rules{})
	cause := func(of lifecycle.Evidence) record.ParkingCause {
		if obstacle := lifecycle.Screen(tx, []lifecycle.Evidence{of}); obstacle != nil {
			return obstacle.Cause
		}
		return record.ParkingCause_PARKING_CAUSE_UNSPECIFIED
	}
	made := func(call lifecycle.Call) lifecycle.Evidence {
		note := lifecycle.NewUnexplained(key, 7, &lifecycle.Spender{Hash: common.Hash{7}, Call: &call}, time.Time{})
		return lifecycle.Evidence{Unexplained: map[string][]*record.Unexplained{string(note.Call): {note}}}
	}
	assert.Equal(t, record.ParkingCause_PARKING_CAUSE_LOOKALIKE, cause(made(lifecycle.Call{To: contract, Data: []byte("a")})))
	assert.Zero(t, cause(made(lifecycle.Call{To: contract, Data: []byte("b")})))
	assert.Zero(t, cause(made(lifecycle.Call{To: contract, Value: []byte{1}, Data: []byte("a")})))
	assert.Equal(t, record.ParkingCause_PARKING_CAUSE_UNSEARCHED, cause(lifecycle.Evidence{Audit: &record.Audit{UncheckedAt: timestamppb.New(epoch.Add(time.Second))}}))

	older, newer := new(record.Audit), new(record.Audit)
	lifecycle.NoteUnexplained(older, &record.NonceSpan{From: 5, To: 9, NoticedAt: timestamppb.New(epoch.Add(time.Hour))})
	lifecycle.NoteUnexplained(newer, &record.NonceSpan{From: 5, To: 9, NoticedAt: timestamppb.New(epoch.Add(-time.Second))})
	assert.Zero(t, cause(lifecycle.Evidence{Audit: newer}), "it came after the discovery")
	lifecycle.Searched(older, older.Unsearched[0], 7, epoch.Add(-time.Minute))
	assert.Equal(t, record.ParkingCause_PARKING_CAUSE_UNSEARCHED, cause(lifecycle.Evidence{Audit: older}), "the chain's clock may be a minute off")
	lifecycle.Searched(older, older.Unsearched[0], 6, epoch.Add(-time.Hour))
	assert.Zero(t, cause(lifecycle.Evidence{Audit: older}), "the rest ran before it was accepted")
}

func TestNothingButAnOperatorEndsAPossibleDuplicate(t *testing.T) {
	parked := lifecycle.Park(unsignedRequest(lifecycle.Rules{}), &lifecycle.Obstacle{Cause: record.ParkingCause_PARKING_CAUSE_LOOKALIKE}, epoch)
	later := epoch.Add(100 * time.Hour)
	assert.Nil(t, lifecycle.Expire(parked, later))
	assert.False(t, lifecycle.Failing(parked, "down", lifecycle.Rules{}, epoch, later).Final())
	_, err := lifecycle.Cancel(parked, later)
	assert.ErrorIs(t, err, lifecycle.ErrInDoubt)

	ended, err := lifecycle.ResolveUnexecuted(parked, false, later)
	require.NoError(t, err)
	assert.Equal(t, record.Canceled, ended.Status)
}
