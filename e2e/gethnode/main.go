// Command gethnode runs go-ethereum for the chaos run and the benchmarks, as a process
// whose CPU can be told from theirs. It funds the addresses that it is given.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/eth/ethconfig"

	"github.com/batonrelay/baton/internal/dev/devchain"
)

// These are high enough that no burst meets them.
const (
	blockGas  = 1_000_000_000
	poolSlots = 200_000
)

var noLocals = flag.Bool("txpool.nolocals", ethconfig.Defaults.TxPool.NoLocals, "never add an evicted transaction to the pool again")

func main() {
	options := devchain.Options{Tune: tune, Controls: true}
	flag.StringVar(&options.Addr, "addr", "127.0.0.1:8545", "where to serve JSON-RPC, on loopback")
	flag.DurationVar(&options.Period, "period", time.Second, "the time between blocks")
	flag.Parse()
	for _, address := range flag.Args() {
		options.Funded = append(options.Funded, common.HexToAddress(address))
	}
	if err := run(options); err != nil {
		log.Fatal(err)
	}
}

func run(options devchain.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	chain, err := devchain.Start(options)
	if err != nil {
		return err
	}
	<-ctx.Done()
	return chain.Close()
}

// tune gives the node geth's own pool and caches, with the limits lifted.
func tune(s *ethconfig.Config) {
	stock := ethconfig.Defaults
	s.TrieCleanCache, s.TrieDirtyCache, s.SnapshotCache = stock.TrieCleanCache, stock.TrieDirtyCache, stock.SnapshotCache
	s.Genesis.GasLimit, s.Miner.GasCeil = blockGas, blockGas

	s.TxPool.NoLocals = *noLocals
	s.TxPool.AccountSlots, s.TxPool.GlobalSlots = poolSlots, poolSlots
	s.TxPool.AccountQueue, s.TxPool.GlobalQueue = poolSlots, poolSlots
}
