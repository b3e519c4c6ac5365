package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSelectorsAreHexOrSignatures(t *testing.T) {
	policies := load(t, withPolicies(`allowed_selectors: [0xa9059cbb, "transfer(address, uint256)", "pause()"]`)).Relayers[0].Policies
	assert.Equal(t, []Selector{{0xa9, 0x05, 0x9c, 0xbb}, {0xa9, 0x05, 0x9c, 0xbb}, {0x84, 0x56, 0xcb, 0x59}}, policies.AllowedSelectors)
	for _, bad := range []string{"0xa9059c", "transfer", "transfer(address,uint)", "transfer(address to,uint256 amount)", "f("} {
		refused(t, withPolicies(`allowed_selectors: ["`+bad+`"]`), "policies.allowed_selectors[0]: must be")
	}
}

func TestASpendLimitNeedsBothItsKeys(t *testing.T) {
	limit := load(t, withPolicies(`spend_limit: {amount: 5e18, window_seconds: 3600}`)).Relayers[0].Policies.SpendLimit
	assert.Equal(t, []any{"5000000000000000000", time.Hour}, []any{limit.Amount.String(), limit.Window})
	refused(t, withPolicies(`spend_limit: {amount: 1}`), "spend_limit.window_seconds: missing")
}

func TestAPIKeysNameRelayersThatExist(t *testing.T) {
	base := withPolicies("max_value: 1")
	id := load(t, base).Relayers[0].ID
	withKey := func(rest string) string {
		return base + "\napi_keys:\n- {name: shop, key: {type: env, value: K}, " + rest + "}\n"
	}

	apiKeys := load(t, withKey("relayers: ["+id+"], read_only: true, requests_per_second: 5")).APIKeys
	require.Equal(t, []APIKey{{Name: "shop", Key: Secret{SecretEnv, "K"}, Relayers: []string{id}, ReadOnly: true, RequestsPerSecond: 5}}, apiKeys)
	refused(t, withKey("relayers: [nobody]"), `no relayer is named "nobody"`)
	refused(t, withKey("relayers: []"), "needs at least one relayer")
}
