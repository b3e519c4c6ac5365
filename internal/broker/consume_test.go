package broker

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAConsumerThatStopsPassesOnWhatItHolds(t *testing.T) {
	const count = 50
	s, ctx := newLog(t, slices.Repeat([]string{"log.a"}, count)...)
	consumer, remove, err := s.temporaryConsumer(ctx, Span{Filter: "log.a"})
	require.NoError(t, err)
	defer remove()

	consuming, stop := context.WithCancel(ctx)
	defer stop()
	handled := 0
	err = Consume(consuming, consumer, 2*count, func(jetstream.Msg) error {
		if handled++; handled == 1 {
			stop()
			time.Sleep(2 * heartbeat) // however slow the handler
		}
		return nil
	})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, count, handled)
}
