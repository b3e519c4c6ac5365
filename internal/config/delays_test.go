package config

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDelayRange(t *testing.T) {
	for key, form := range map[string]string{
		keyInitialDelay:                      keyInitialDelay + ": %s",
		keyRetryDelay:                        keyRetryDelay + ": %s",
		"status_check.initial_delay_seconds": "status_check: {initial_delay_seconds: %s}",
		"status_check.retry_delay_seconds":   "status_check: {retry_delay_seconds: %s}",
	} {
		for _, bad := range []string{"0", "101", "-1", "1.5", "0.5", "4294967297", "18446744073709551617"} {
			refused(t, networks(root("a", fmt.Sprintf(form, bad)), child("b", "a", "")),
				`c.yaml:2: network "a": `+key+": must be a whole number from 1 to 100, not "+bad)
		}
		for _, bad := range []string{`"5"`, "5s", "true", "[1]", "010", ".inf"} {
			refused(t, networks(root("a", fmt.Sprintf(form, bad))), key+": must be a whole number from 1 to 100")
		}
	}
}

func TestDelayResolution(t *testing.T) {
	const derive, initial, retry = keyFromBlocktime + ": true, average_blocktime_ms: ", keyInitialDelay + ": ", keyRetryDelay + ": "
	for name, tc := range map[string]struct {
		parent, child  string
		initial, retry uint32 // a retry of 0 stands for nil
	}{
		"unset":                   {"", "", 8, 0},
		"lowest":                  {"", initial + "1, " + retry + "1", 1, 1},
		"highest":                 {"", initial + "100, " + retry + "100", 100, 100},
		"inherited":               {initial + "2, " + retry + "3", "", 2, 3},
		"null inherits":           {retry + "3", retry + "null", 8, 3},
		"nested over flat":        {initial + "2, " + retry + "3", "status_check: {retry_delay_seconds: 5}", 2, 5},
		"flat over nested":        {"status_check: {initial_delay_seconds: 2, retry_delay_seconds: 3}", initial + "4", 4, 3},
		"spellings agree":         {"", retry + "3, status_check: {retry_delay_seconds: 3}", 8, 3},
		"derived, rounded up":     {"", derive + "2001", 3, 3},
		"derived, exact":          {"", derive + "2000", 2, 2},
		"derived, at least 1":     {"", derive + "250", 1, 1},
		"derived, at most 100":    {"", derive + "600000", 100, 100},
		"derived from own blocks": {derive + "12000", "average_blocktime_ms: 2000", 2, 2},
		"inherited beats derived": {retry + "5", derive + "2000", 2, 5},
		"derived is not passed":   {derive + "2000", keyFromBlocktime + ": false", 8, 0},
	} {
		t.Run(name, func(t *testing.T) {
			n := load(t, networks(child("b", "a", tc.child), root("a", tc.parent))).Networks[0]
			require.NoError(t, n.Check())
			assert.Equal(t, tc.initial, n.EVM.InitialDelaySeconds)
			if tc.retry == 0 {
				assert.Nil(t, n.EVM.RetryDelaySeconds)
			} else {
				assert.Equal(t, &tc.retry, n.EVM.RetryDelaySeconds)
			}
		})
	}
}

func TestDelayProblems(t *testing.T) {
	for settings, want := range map[string]string{
		keyRetryDelay + ": 2, status_check: {retry_delay_seconds: 3}":     "is 2, but status_check.retry_delay_seconds is 3",
		keyInitialDelay + ": 2, status_check: {initial_delay_seconds: 3}": "is 2, but status_check.initial_delay_seconds is 3",
		keyFromBlocktime + ": true":                                       keyFromBlocktime + ": needs average_blocktime_ms",
		keyFromBlocktime + ": true, average_blocktime_ms: soon":           "average_blocktime_ms: must be a whole number",
	} {
		refused(t, networks(root("a", settings), child("b", "a", "")), want)
	}
}

func TestInitialDelayWarning(t *testing.T) {
	for settings, warnings := range map[string]int{
		"":                    0,
		keyRetryDelay + ": 1": 1,
		keyRetryDelay + ": 2": 1,
		keyRetryDelay + ": 3": 0,
		keyRetryDelay + ": 1, " + keyInitialDelay + ": 2": 0,
	} {
		assert.Len(t, load(t, networks(root("a", settings))).Warnings, warnings, settings)
	}
}
