package api

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/batonrelay/baton/internal/apierror"
	"github.com/batonrelay/baton/internal/present"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// resumeHeader lets a watcher that is cut off before its first event resume too.
const resumeHeader = "baton-resume-token"

// WatchTransaction implements the RPC.
func (t *Transactions) WatchTransaction(r *batonv1.WatchTransactionRequest, stream grpc.ServerStreamingServer[batonv1.WatchTransactionResponse]) error {
	ctx := stream.Context()
	watcher := t.Store.Live().Watch(r.Id)
	defer watcher.Close()
	entry, err := t.Store.Get(ctx, r.Id)
	for err == nil {
		var shown *batonv1.Transaction
		if shown, err = t.salvage(ctx, entry); err != nil {
			return err
		}
		if err := stream.Send(&batonv1.WatchTransactionResponse{Transaction: shown}); err != nil || entry.Final() {
			return err
		}
		entry, err = nextEvent(ctx, watcher, entry.Sequence)
	}
	return err
}

func nextEvent(ctx context.Context, watcher *store.Watcher, after uint64) (store.Entry, error) {
	for {
		select {
		case <-ctx.Done():
			return store.Entry{}, ctx.Err()
		case entry, open := <-watcher.Writes:
			if !open {
				return entry, apierror.Resume.New("the watcher fell behind: call again to resume")
			} else if entry.Sequence > after {
				return entry, nil
			}
		}
	}
}

// WatchTransactions implements the RPC.
func (t *Transactions) WatchTransactions(r *batonv1.WatchTransactionsRequest, stream grpc.ServerStreamingServer[batonv1.WatchTransactionsResponse]) error {
	ctx, scope := stream.Context(), watchScope(r)
	after, err := t.startOf(ctx, r)
	if err != nil {
		return err
	}
	if err := stream.SendHeader(metadata.Pairs(resumeHeader, scope.token(after))); err != nil {
		return err
	}
	return t.Store.Events(ctx, r.RelayerId, after, func(entry store.Entry) error {
		shown, err := t.salvage(ctx, entry)
		if err != nil {
			return err
		}
		return stream.Send(&batonv1.WatchTransactionsResponse{Transaction: shown, ResumeToken: scope.token(entry.Revision)})
	})
}

func (t *Transactions) startOf(ctx context.Context, r *batonv1.WatchTransactionsRequest) (uint64, error) {
	after, err := watchScope(r).parse("resume_token", r.ResumeToken)
	if err != nil {
		return 0, err
	}
	if err := t.known(ctx, r.RelayerId); err != nil {
		return 0, err
	}
	switch end, err := t.Store.End(ctx); {
	case err != nil || r.ResumeToken == "":
		return end, err
	case after > end:
		return 0, apierror.TokenExpired.New("resume_token is ahead of the store, which was restored or replaced: list the transactions, and watch without a token")
	}
	lost, err := t.Store.Lost(ctx, r.RelayerId)
	if err == nil && after < lost {
		err = apierror.TokenExpired.New("resume_token is too old, and events after it have been removed: list the transactions, and watch without a token")
	}
	return after, err
}

// salvage presents a record even if the data beside it is lost, so that one bad
// record does not end every watch and list that reaches it.
func (t *Transactions) salvage(ctx context.Context, entry store.Entry) (*batonv1.Transaction, error) {
	shown, err := present.Transaction(ctx, t.Store, entry.Record)
	if store.Unreadable(err) {
		return present.Outline(entry.Record), nil
	}
	return shown, err
}
