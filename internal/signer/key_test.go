package signer_test

import (
	"os"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/crypto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/signer"
)

func TestParseKey(t *testing.T) {
	for _, text := range []string{testKey, "0x" + testKey, "0X" + strings.ToUpper(testKey), " \t0x" + testKey + "\r\n\r\n", testKey + "\u00a0"} {
		key, err := signer.ParseKey(text)
		require.NoError(t, err, text)
		assert.Equal(t, testAddress, crypto.PubkeyToAddress(key.PublicKey))
	}
	for _, text := range []string{"", "0x", testKey[2:], testKey[1:], testKey + "00", testKey + "\n" + testKey, "z" + testKey[1:], testAddress.Hex()} {
		_, err := signer.ParseKey(text)
		assert.EqualError(t, err, "not a private key: it must be 64 hex digits, with or without 0x", text)
	}
	for _, digit := range []string{"0", "f"} {
		_, err := signer.ParseKey(strings.Repeat(digit, 64))
		assert.ErrorContains(t, err, "outside the range")
	}
}

func TestCreateKeystoreNeverReplacesAFile(t *testing.T) {
	key, err := signer.ParseKey(testKey)
	require.NoError(t, err)
	path := write(t, "the only copy")
	require.ErrorIs(t, signer.CreateKeystore(path, key, "p"), os.ErrExist)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "the only copy", string(data))
}
