package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/pkg/client"
)

const (
	// transferSelector calls transfer(address,uint256).
	transferSelector = "0xa9059cbb"
	// transferTopic marks a Transfer(address,address,uint256) log.
	transferTopic = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
)

// batch is one payout.
type batch struct {
	baton         *client.Client
	name, relayer string
	token         common.Address
}

// request is the same on every run, so Baton answers a repeat with the first
// run's transaction. Its id leaves out the line and the amount: with them, sorting
// the file or correcting a row would pay that person again.
func (b batch) request(p payment) *batonv1.SendTransactionRequest {
	return &batonv1.SendTransactionRequest{
		RelayerId: b.relayer,
		RequestId: fmt.Sprintf("payout/%s/%s", b.name, p.to),
		Payload: &batonv1.SendTransactionRequest_Evm{Evm: &batonv1.EvmPayload{
			To:   b.token.Hex(),
			Data: fmt.Sprintf("%s%064x%064x", transferSelector, p.to.Big(), p.units),
		}},
	}
}

// pay sends every payment before it waits for any, so that they share blocks.
func (b batch) pay(ctx context.Context, payments []payment) error {
	ids := make([]string, len(payments))
	for i, p := range payments {
		switch tx, err := b.baton.Send(ctx, b.request(p)); {
		case err == nil:
			ids[i] = tx.Id
		case errors.Is(err, client.ErrRequestIDReused):
			log.Printf("line %d: %s is already in this batch with another amount or token, and was not sent again", p.line, p.to)
		case errors.Is(err, client.ErrWouldRevert):
			log.Printf("line %d: not sent: %q", p.line, err)
		default:
			return fmt.Errorf("line %d: %q\nrun the same command again to go on", p.line, err.Error())
		}
	}

	paid := 0
	for i, p := range payments {
		if ids[i] == "" {
			continue
		}
		switch tx, err := b.baton.Wait(ctx, ids[i]); {
		case errors.As(err, new(*client.OutcomeError)):
			log.Printf("line %d: not paid, and safe to put in a new batch: %v", p.line, err)
		case err != nil:
			return fmt.Errorf("line %d: %q\nrun the same command again to go on", p.line, err.Error())
		case !b.transferred(tx, p):
			log.Printf("line %d: %s ran, but the token logged no transfer to %s", p.line, tx.Hash, p.to)
		default:
			paid++
			fmt.Printf("line %d: paid %s in %s\n", p.line, p.to, tx.Hash)
		}
	}
	if paid < len(payments) {
		return fmt.Errorf("%d of %d paid", paid, len(payments))
	}
	fmt.Printf("all %d paid\n", paid)
	return nil
}

// transferred looks for the log, because CONFIRMED says only that the call did not
// revert. Some tokens return false instead, and an address with no code accepts anything.
func (b batch) transferred(tx *batonv1.Transaction, p payment) bool {
	if tx.Pruned {
		return true // the logs of an old transaction are gone, and its status is all there is
	}
	return slices.ContainsFunc(tx.GetEvm().GetReceipt().GetLogs(), func(l *batonv1.EvmLog) bool {
		return common.HexToAddress(l.Address) == b.token &&
			len(l.Topics) == 3 && l.Topics[0] == transferTopic && common.HexToAddress(l.Topics[2]) == p.to
	})
}
