package store

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/record"
)

// interrupted is a stream on which something happens once a scan has begun.
type interrupted struct {
	Stream
	meanwhile func()
}

func (i *interrupted) Scan(ctx context.Context, span broker.Span, handle func(*broker.Message) error) error {
	return i.Stream.Scan(ctx, span, func(msg *broker.Message) error {
		if i.meanwhile != nil {
			i.meanwhile()
			i.meanwhile = nil
		}
		return handle(msg)
	})
}

func TestEvidenceIsReadWhileItIsBeingForgotten(t *testing.T) {
	s := open(t)
	const count = 3 * MaxUnexplained // more than a scan fetches at once
	for nonce := uint64(0); nonce < count; nonce += MaxUnexplained {
		require.NoError(t, s.EditAudit(t.Context(), key, func(edit *AuditEdit) {
			for i := range uint64(MaxUnexplained) {
				edit.Found = append(edit.Found, &record.Unexplained{Nonce: nonce + i, Call: []byte(record.NewID("r", ""))})
			}
		}))
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	reader := Over(&interrupted{s.stream, func() { assert.NoError(t, s.ForgetUnexplained(ctx, key)) }}, s.log)

	_, err := reader.Evidence(ctx, key)
	require.NoError(t, err)
	evidence, err := reader.Evidence(ctx, key)
	require.NoError(t, err)
	assert.Empty(t, evidence.Unexplained)
}
