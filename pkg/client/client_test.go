package client_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/pkg/client"
)

func failure(t *testing.T, err error) (e *client.Error) {
	t.Helper()
	require.ErrorAs(t, err, &e)
	return e
}

func TestRetriesShareAnIDAndSendsDoNot(t *testing.T) {
	s := &server{faults: []error{errAway, refusal(codes.ResourceExhausted, "BACKLOG_FULL", time.Millisecond)}}
	c, request := s.connect(t), new(batonv1.SendTransactionRequest)
	first, err := c.Send(t.Context(), request)
	require.NoError(t, err)
	second, err := c.Send(t.Context(), request)
	require.NoError(t, err)
	assert.Equal(t, []string{first.RequestId, first.RequestId, first.RequestId, second.RequestId}, s.calls())
	assert.NotEqual(t, first.RequestId, second.RequestId)
}

func TestARefusalIsTypedAndNotRepeated(t *testing.T) {
	s := &server{faults: []error{refusal(codes.FailedPrecondition, "RELAYER_PAUSED", 0)}}
	_, err := s.connect(t).Send(t.Context(), nil)
	assert.ErrorIs(t, err, client.ErrRelayerPaused)
	assert.NotErrorIs(t, err, client.ErrPolicy)
	assert.Equal(t, codes.FailedPrecondition, status.Code(err))
	assert.False(t, failure(t, err).MayHaveApplied)
	assert.Len(t, s.calls(), 1)
}

func TestALaterRefusalDoesNotSettleALostReply(t *testing.T) {
	s := &server{faults: []error{errAway, refusal(codes.Unauthenticated, "UNAUTHENTICATED", 0)}}
	_, err := s.connect(t).Send(t.Context(), nil)
	assert.True(t, failure(t, err).MayHaveApplied)
	assert.Equal(t, s.calls()[0], failure(t, err).RequestID)
	assert.ErrorContains(t, err, s.calls()[0])
}

func TestAServerThatWasNeverReachedAppliedNothing(t *testing.T) {
	addr, stop := new(server).start()
	stop()
	c, err := client.New(addr, client.WithRetryLimit(0))
	require.NoError(t, err)
	defer func() { _ = c.Close() }()
	_, err = c.Send(t.Context(), nil)
	assert.Equal(t, codes.Unavailable, failure(t, err).Code)
	assert.False(t, failure(t, err).MayHaveApplied)
}

func TestAWaitBeyondTheLimitIsLeftToTheCaller(t *testing.T) {
	s := &server{faults: []error{refusal(codes.ResourceExhausted, "STORE_FULL", time.Hour)}}
	_, err := s.connect(t).Send(t.Context(), nil)
	assert.Equal(t, time.Hour, failure(t, err).RetryAfter)
}

func TestWritesThatWouldCountTwiceAreRepeatedOnlyAfterARefusal(t *testing.T) {
	s := &server{faults: []error{refusal(codes.ResourceExhausted, "RATE_LIMITED", time.Millisecond), errAway, errAway}}
	c := s.connect(t)
	_, err := c.Bump(t.Context(), "tx")
	assert.True(t, failure(t, err).MayHaveApplied)
	_, err = batonv1.NewTransactionServiceClient(c.Conn()).SendTransaction(t.Context(), new(batonv1.SendTransactionRequest))
	assert.True(t, failure(t, err).MayHaveApplied)
	assert.Equal(t, []string{"tx", "tx", ""}, s.calls())
}

func TestListGoesOnPastAnEmptyPageAndAFailure(t *testing.T) {
	var ids []string
	for tx, err := range (&server{faults: []error{nil, errAway}}).connect(t).List(t.Context(), nil) {
		require.NoError(t, err)
		ids = append(ids, tx.Id)
	}
	assert.Equal(t, []string{"c", "b", "a"}, ids)
}

func TestWatchResumesWithoutRepeatingAState(t *testing.T) {
	s := &server{ends: confirmed, faults: []error{errAway, status.Error(codes.Internal, "stream terminated by RST_STREAM")}}
	var statuses []batonv1.TransactionStatus
	for tx, err := range s.connect(t, client.WithRetryLimit(0)).Watch(t.Context(), "tx") {
		require.NoError(t, err)
		statuses = append(statuses, tx.Status)
	}
	assert.Equal(t, []batonv1.TransactionStatus{submitted, confirmed}, statuses)
}

func TestWatchAllResumesFromItsHeaderAndThenFromEachEvent(t *testing.T) {
	s := &server{faults: []error{errAway, nil, refusal(codes.OutOfRange, "RESUME_TOKEN_EXPIRED", 0)}}
	var last error
	for _, err := range s.connect(t).WatchAll(t.Context(), nil) {
		last = err
	}
	assert.ErrorIs(t, last, client.ErrResumeTokenExpired)
	assert.Equal(t, []string{"", "start", "start+"}, s.calls())
}

func TestOnlyConfirmedIsSuccess(t *testing.T) {
	tx, err := (&server{ends: reverted}).connect(t).SendAndWait(t.Context(), nil)
	outcome, ok := errors.AsType[*client.OutcomeError](err)
	require.True(t, ok, err)
	assert.Equal(t, reverted, tx.Status)
	assert.Same(t, tx, outcome.Transaction)
}

func TestAStatusFromALaterReleaseIsNoLeaveToSendAgain(t *testing.T) {
	_, err := (&server{ends: 99}).connect(t).Wait(t.Context(), "tx")
	assert.True(t, failure(t, err).MayHaveApplied)
}

func TestAKeyAsItIsReadFromAFile(t *testing.T) {
	_, err := new(server).connect(t, client.WithAPIKey("secret\r\n")).Send(t.Context(), nil)
	assert.NoError(t, err)
}

func TestAnAbandonedWaitSaysThatTheRequestGoesOn(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := (&server{faults: []error{nil, errAway}}).connect(t, client.WithRetryHook(func(error) { cancel() }))
	tx, err := c.SendAndWait(ctx, &batonv1.SendTransactionRequest{RequestId: "invoice"})
	assert.ErrorIs(t, err, context.Canceled)
	assert.True(t, failure(t, err).MayHaveApplied)
	assert.Equal(t, "invoice", failure(t, err).RequestID)
	assert.Equal(t, submitted, tx.Status)
}
