package rest

import (
	"net/http"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/apierror"
	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/services/submitter/internal/oz"
)

// idempotencyKey is the header that becomes a send's request_id.
const idempotencyKey = "Idempotency-Key"

// transactionResponse is the response of any method that returns one transaction.
type transactionResponse interface{ GetTransaction() *batonv1.Transaction }

func show(response transactionResponse, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return oz.Transaction(response.GetTransaction()), nil
}

func (a *API) decodePayload(r *http.Request) (*batonv1.EvmPayload, *timestamppb.Timestamp, error) {
	if err := a.hasKeys(r); err != nil {
		return nil, nil, err
	}
	var body oz.TransactionRequest
	if err := decode(r, &body); err != nil {
		return nil, nil, err
	}
	return body.Translate()
}

func (a *API) send(r *http.Request) (any, error) {
	payload, validUntil, err := a.decodePayload(r)
	if err != nil {
		return nil, err
	}
	if slices.Contains(r.Header.Values(idempotencyKey), "") {
		return nil, apierror.Invalid("request_id", "is empty, so a repeat would be paid again")
	}
	return show(a.transactions.SendTransaction(r.Context(), &batonv1.SendTransactionRequest{
		RelayerId: r.PathValue("relayer"), RequestId: r.Header.Get(idempotencyKey), ValidUntil: validUntil,
		Payload: &batonv1.SendTransactionRequest_Evm{Evm: payload},
	}))
}

// find gets the transaction that the path names, unless it is another relayer's.
// Cancel and replace call it first, since their methods take an id alone.
func (a *API) find(r *http.Request) (*batonv1.GetTransactionResponse, error) {
	return a.transactions.GetTransaction(r.Context(), &batonv1.GetTransactionRequest{RelayerId: r.PathValue("relayer"), Id: r.PathValue("id")})
}

func (a *API) getTransaction(r *http.Request) (any, error) { return show(a.find(r)) }

func (a *API) getByNonce(r *http.Request) (any, error) {
	nonce, err := strconv.ParseUint(r.PathValue("nonce"), 10, 64)
	if err != nil {
		return nil, apierror.Invalid("nonce", "must be a whole number, from 0 to below 2^64")
	}
	return show(a.transactions.GetTransaction(r.Context(), &batonv1.GetTransactionRequest{
		RelayerId: r.PathValue("relayer"), Nonce: &nonce, From: r.URL.Query().Get("from"),
	}))
}

func (a *API) cancel(r *http.Request) (any, error) {
	found, err := a.find(r)
	if err != nil {
		return nil, err
	}
	return show(a.transactions.CancelTransaction(r.Context(), &batonv1.CancelTransactionRequest{Id: found.Transaction.Id}))
}

func (a *API) replace(r *http.Request) (any, error) {
	payload, validUntil, err := a.decodePayload(r)
	if err != nil {
		return nil, err
	}
	found, err := a.find(r)
	if err != nil {
		return nil, err
	}
	if validUntil != nil && !proto.Equal(validUntil, found.Transaction.ValidUntil) {
		return nil, apierror.Invalid("valid_until", "a replacement keeps the original's; leave it out")
	}
	return show(a.transactions.ReplaceTransaction(r.Context(), &batonv1.ReplaceTransactionRequest{
		Id: found.Transaction.Id, Payload: &batonv1.ReplaceTransactionRequest_Evm{Evm: payload},
	}))
}

// listTransactions reads from the newest until it has the page. The store keeps no
// count, so the total is what was read and, unless that was all, one more: a
// client that pages until it reaches the total then misses nothing.
func (a *API) listTransactions(r *http.Request) (any, error) {
	p, err := newPage(r)
	if err != nil {
		return nil, err
	}
	request := &batonv1.ListTransactionsRequest{RelayerId: r.PathValue("relayer"), PageSize: maxPerPage}
	if name := r.URL.Query().Get("status"); name != "" {
		if request.Statuses = oz.Statuses(name); request.Statuses == nil {
			return nil, apierror.Invalid("status", "%.64q is not a status", name)
		}
	}
	for !p.full() {
		response, err := a.transactions.ListTransactions(r.Context(), request)
		if err != nil {
			return nil, err
		}
		for _, tx := range response.Transactions {
			p.offer(oz.Transaction(tx))
		}
		if request.PageToken = response.NextPageToken; request.PageToken == "" {
			return p, nil
		}
	}
	p.TotalItems++
	return p, nil
}
