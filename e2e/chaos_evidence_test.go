package e2e

import (
	"context"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/e2e/rig"
)

// keepEvidence saves the whole logs and the chain's transactions of a run that failed. A seed
// fixes the faults but not their timing, so a failure may not come again.
func keepEvidence(t *testing.T, s *rig.Stack) {
	if !t.Failed() {
		return
	}
	dir, err := os.MkdirTemp("", "baton-chaos-")
	require.NoError(t, err)
	t.Logf("the logs and the chain are in %s", dir)
	save := func(name string, text []byte) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	for i, service := range slices.Concat(s.Submitters, s.Pollers) {
		save(fmt.Sprintf("service%d.log", i), []byte(service.Log()))
	}

	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience) // the test's own has ended
	defer cancel()
	var chain []byte
	for number := int64(0); ; number++ {
		block, err := s.Chain.BlockByNumber(ctx, big.NewInt(number))
		if err != nil {
			save("chain.txt", fmt.Appendf(chain, "block %d: %v\n", number, err))
			return
		}
		for _, tx := range block.Transactions() {
			from, _ := types.Sender(types.LatestSignerForChainID(tx.ChainId()), tx)
			chain = fmt.Appendf(chain, "%s block %d from %s nonce %d to %s hash %s\n",
				time.Unix(int64(block.Time()), 0).Format(time.TimeOnly), number, from, tx.Nonce(), tx.To(), tx.Hash())
		}
	}
}
