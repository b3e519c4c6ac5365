// Command payout pays an ERC-20 token to each row of a CSV file. It keeps no state,
// and can be killed at any moment and run again: nobody is paid twice.
//
//	go run ./examples/payout -relayer main -token 0x… -decimals 6 -batch 2030-01 payouts.csv
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/batonrelay/baton/pkg/client"
)

func main() {
	log.SetFlags(0)
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	var (
		server  = flag.String("server", cmp.Or(os.Getenv("BATON_SERVER"), "127.0.0.1:50051"), "the submitter's gRPC `address`")
		relayer = flag.String("relayer", "", "the `id` of the relayer that holds the tokens")
		token   = flag.String("token", "", "the token's `address`")
		// It has no default, since 18 in place of 6 would pay a trillion times too much.
		decimals = flag.Int("decimals", -1, "the token's decimals")
		name     = flag.String("batch", "", "the `name` of this payout; an address is paid once under each name")
		dryRun   = flag.Bool("dry-run", false, "print each payment in the token's smallest unit, and pay nothing")
	)
	flag.Parse()
	if flag.NArg() != 1 || *decimals < 0 || *decimals > 77 || !*dryRun && (*relayer == "" || *name == "") {
		flag.Usage()
		return errors.New("give -relayer, -token, -decimals and -batch, and then a CSV file with the columns address and amount")
	}
	file, err := os.ReadFile(flag.Arg(0))
	if err != nil {
		return err
	}
	payments, err := readPayments(file, *decimals)
	if err != nil {
		return fmt.Errorf("%w\nnothing was sent", err)
	}
	if *dryRun {
		for _, p := range payments {
			fmt.Println(p.to, p.units)
		}
		return nil
	}

	b := batch{name: *name, relayer: *relayer}
	if b.token, err = parseAddress(*token); err != nil {
		return fmt.Errorf("-token: %w", err)
	}
	if b.baton, err = client.New(*server, client.WithAPIKey(os.Getenv("BATON_API_KEY"))); err != nil {
		return err
	}
	defer func() { _ = b.baton.Close() }()
	return b.pay(ctx, payments)
}
