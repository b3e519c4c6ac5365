package webhook

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/pkg/batonv1"
)

func TestNoRequestIsAcceptedBeforeTheWebhooksHaveStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hooks := &Webhooks{all: map[string]*webhook{"hook": nil}, started: make(chan struct{})}
		service := hooks.Gate(batonv1.UnimplementedTransactionServiceServer{})
		_, err := service.SendTransaction(t.Context(), nil)
		assert.ErrorIs(t, err, broker.ErrUnavailable)
		_, err = service.BatchSendTransactions(t.Context(), nil)
		assert.ErrorIs(t, err, broker.ErrUnavailable)

		time.AfterFunc(time.Second, func() { close(hooks.started) })
		_, err = service.SendTransaction(t.Context(), nil)
		assert.Equal(t, codes.Unimplemented, status.Code(err), "it reached the service")
	})
}
