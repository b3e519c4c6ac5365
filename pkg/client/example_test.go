package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/pkg/client"
)

func Example() {
	baton, err := client.New(os.Getenv("BATON_SERVER"), client.WithAPIKey(os.Getenv("BATON_API_KEY")))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = baton.Close() }()

	tx, err := baton.SendAndWait(context.Background(), &batonv1.SendTransactionRequest{
		RelayerId: "dev",
		RequestId: "invoice-1042", // so running this again pays nobody
		Payload: &batonv1.SendTransactionRequest_Evm{Evm: &batonv1.EvmPayload{
			To: "0x000000000000000000000000000000000000dEaD", Value: "1000",
		}},
	})
	fmt.Println(tx.GetStatus(), err)
	// Output: TRANSACTION_STATUS_CONFIRMED <nil>
}

func ExampleError() {
	baton, err := client.New(os.Getenv("BATON_SERVER"))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = baton.Close() }()

	_, err = baton.SendAndWait(context.Background(), &batonv1.SendTransactionRequest{
		RelayerId: "dev",
		Payload: &batonv1.SendTransactionRequest_Evm{Evm: &batonv1.EvmPayload{
			To: "0x5FbDB2315678afecb367f032d93F642f64180aa3", Data: "0x1249c58b", // mint()
		}},
	})
	switch failure, failed := errors.AsType[*client.Error](err); {
	case err == nil:
		fmt.Println("minted")
	case !failed:
		fmt.Println("final, and had no effect:", err) // an *OutcomeError
	case failure.MayHaveApplied:
		fmt.Println("unknown, so repeat it with the request id", failure.RequestID)
	case errors.Is(err, client.ErrWouldRevert):
		fmt.Printf("would revert: %q\n", failure.Metadata["revert_reason"])
	default:
		fmt.Println("refused:", err)
	}
	// Output: would revert: "sold out"
}

func ExampleClient_Watch() {
	baton, err := client.New(os.Getenv("BATON_SERVER"))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = baton.Close() }()

	for tx, err := range baton.Watch(context.Background(), "9f9e5336-b15f-8bba-9212-0210b5d1ef26") {
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(tx.Status)
	}
	// Output:
	// TRANSACTION_STATUS_SUBMITTED
	// TRANSACTION_STATUS_CONFIRMED
}
