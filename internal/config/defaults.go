package config

import (
	"math/big"
	"slices"
	"time"
)

const (
	defaultWeight = 100
	// arbitrumResubmitAfter is short because a sequencer has no pool: what it
	// has not included within seconds, it has dropped.
	arbitrumResubmitAfter = 20 * time.Second
)

// DefaultEVM returns the settings of an EVM network that sets no key. The caller supplies ChainID.
func DefaultEVM() EVM {
	return EVM{
		Finality:            FinalityConfirmations,
		InitialDelaySeconds: 8,
		HashRecoveryAfter:   120 * time.Second,
		BreakerConsecutive:  300 * time.Second,
		BreakerTotal:        900 * time.Second,
		BreakerAction:       BreakerCancel,
		MinPriorityFee:      new(big.Int),
	}
}

// DefaultPolicies returns the policies of a relayer on n that sets none.
func DefaultPolicies(n Network) Policies {
	return Policies{
		MinBalance:         new(big.Int),
		EIP1559Pricing:     slices.Contains(n.EVM.Features, FeatureEIP1559),
		GasLimitEstimation: true,
		IncludeRevertData:  true,
		MaxInFlight:        1000,
		MaxQueued:          100_000,
	}
}
