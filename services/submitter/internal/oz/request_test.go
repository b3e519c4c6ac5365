package oz_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/services/submitter/internal/oz"
)

func request(t *testing.T, body string) (r oz.TransactionRequest) {
	require.NoError(t, json.Unmarshal([]byte(body), &r))
	return r
}

func TestAmountsAreReadExactly(t *testing.T) {
	const most = "115792089237316195423570985008687907853269984665640564039457584007913129639935"
	for written, want := range map[string]string{
		`0`: "0", `9007199254740993`: "9007199254740993", most: most, `"` + most + `"`: most, `"010"`: "10",
		`"0x1e5"`: "485", `"0x` + strings.Repeat("f", 64) + `"`: most,
		`1e+21`: "1000000000000000000000", `1.000000000000000001E18`: "1000000000000000001", `5.0`: "5",
	} {
		payload, _, err := request(t, `{"value": `+written+`, "gas_price": `+written+`}`).Translate()
		require.NoError(t, err, written)
		assert.Equal(t, []string{want, want}, []string{payload.Value, payload.GasPrice}, written)
	}
}

func TestWhatIsNoAmountIsRefused(t *testing.T) {
	for _, written := range []string{
		`null`, `-1`, `0.5`, `1e-1`, `1e999999999`, `true`, `[1]`, `""`, `"0x"`, `"1/1"`, `"0b1"`, `"1_000"`, `"1 ether"`, `"1\n"`,
	} {
		_, _, err := request(t, `{"value": `+written+`}`).Translate()
		assert.ErrorContains(t, err, "value: ", written)
	}
}

func TestEachFieldIsTranslated(t *testing.T) {
	payload, validUntil, err := request(t, `{
		"to": "0xto", "value": 1, "data": "0x02", "gas_limit": 3, "speed": "safeLow", "gas_price": null,
		"max_fee_per_gas": 5, "max_priority_fee_per_gas": 4, "valid_until": "2030-01-31T13:00:07+01:00", "unknown": 1
	}`).Translate()
	require.NoError(t, err)
	assert.Equal(t, &batonv1.EvmPayload{
		To: "0xto", Value: "1", Data: "0x02", GasLimit: 3, Speed: batonv1.Speed_SPEED_SAFE_LOW, MaxFeePerGas: "5", MaxPriorityFeePerGas: "4",
	}, payload)
	assert.Equal(t, at(7).AsTime(), validUntil.AsTime())

	for _, field := range []string{"speed", "valid_until", "gas_price", "max_fee_per_gas", "max_priority_fee_per_gas"} {
		_, _, err := request(t, `{"value": 0, "`+field+`": "soon"}`).Translate()
		assert.ErrorContains(t, err, field+": ")
	}
}
