package webhook

import (
	"context"
	"fmt"
	"time"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// Gate makes new requests wait until Run has stored where each webhook starts. A
// new webhook would take the events of one that was accepted sooner for history.
func (w *Webhooks) Gate(service batonv1.TransactionServiceServer) batonv1.TransactionServiceServer {
	if len(w.all) == 0 {
		return service
	}
	return gate{service, w.started}
}

type gate struct {
	batonv1.TransactionServiceServer
	started <-chan struct{}
}

func (g gate) SendTransaction(ctx context.Context, r *batonv1.SendTransactionRequest) (*batonv1.SendTransactionResponse, error) {
	if err := g.pass(ctx); err != nil {
		return nil, err
	}
	return g.TransactionServiceServer.SendTransaction(ctx, r)
}

func (g gate) BatchSendTransactions(ctx context.Context, r *batonv1.BatchSendTransactionsRequest) (*batonv1.BatchSendTransactionsResponse, error) {
	if err := g.pass(ctx); err != nil {
		return nil, err
	}
	return g.TransactionServiceServer.BatchSendTransactions(ctx, r)
}

func (g gate) pass(ctx context.Context) error {
	select {
	case <-g.started:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(broker.Timeout):
		return fmt.Errorf("%w: the webhooks have not started", broker.ErrUnavailable)
	}
}
