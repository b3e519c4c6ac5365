// Command txmgr drives Optimism's transaction manager for Baton's benchmarks. It
// pays 1 wei to each address on standard input, and prints each receipt's block number.
//
// It is a module of its own because that library replaces go-ethereum.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"math/big"
	"os"
	"time"

	"github.com/ethereum-optimism/optimism/op-service/txmgr"
	"github.com/ethereum-optimism/optimism/op-service/txmgr/metrics"
	"github.com/ethereum/go-ethereum/common"
	gethlog "github.com/ethereum/go-ethereum/log"
	"github.com/ethereum/go-ethereum/params"
)

func main() {
	url := flag.String("url", "", "the node")
	key := flag.String("key", "", "a throwaway private key, in hex")
	clients := flag.Int("clients", 32, "how many send at once")
	flag.Parse()

	settings := txmgr.NewCLIConfig(*url, txmgr.DefaultBatcherFlagValues)
	settings.PrivateKey, settings.NumConfirmations, settings.ReceiptQueryInterval = *key, 1, time.Second
	manager, err := txmgr.NewSimpleTxManager("bench", gethlog.NewLogger(gethlog.DiscardHandler()), new(metrics.NoopTxMetrics), settings)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready")

	recipients, results := make(chan common.Address), make(chan txmgr.SendResponse, 1024)
	for range *clients {
		go func() {
			for to := range recipients {
				manager.SendAsync(context.Background(), txmgr.TxCandidate{To: &to, Value: big.NewInt(1), GasLimit: params.TxGas}, results)
			}
		}()
	}
	go func() {
		for result := range results {
			if result.Err != nil {
				log.Fatal(result.Err)
			}
			fmt.Println(result.Receipt.BlockNumber)
		}
	}()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		recipients <- common.HexToAddress(lines.Text())
	}
}
