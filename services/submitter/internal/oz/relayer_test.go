package oz_test

import (
	"encoding/json"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/services/submitter/internal/oz"
)

func TestARelayerShowsItsSettingsButNoURL(t *testing.T) {
	text, err := json.Marshal(oz.Relayer(&batonv1.Relayer{Id: "main", Keys: []*batonv1.RelayerKey{{SignerId: "key"}}}, config.Relayer{
		Notification:  &config.Notification{ID: "hook", URL: "http://127.0.0.1/secret"},
		CustomRPCURLs: []config.Endpoint{{URL: "http://127.0.0.1/secret"}},
		Policies:      config.Policies{MinBalance: big.NewInt(1<<53 + 1), WhitelistReceivers: []common.Address{{19: 1}}},
	}))
	require.NoError(t, err)
	assert.Contains(t, string(text), `"notification_id":"hook"`)
	assert.Contains(t, string(text), `"min_balance":9007199254740993,"whitelist_receivers":["0x0000000000000000000000000000000000000001"]`)
	assert.NotContains(t, string(text), "secret")
}
