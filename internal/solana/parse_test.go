package solana

import (
	"encoding/base64"
	"testing"
	"time"

	sdk "github.com/gagliardetto/solana-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/pkg/batonv1"
)

var payer, cosigner = sdk.NewWallet(), sdk.NewWallet()

// memo has two signers, and is changed before they sign.
func memo(t testing.TB, size int, changes ...func(*sdk.Message)) *sdk.Transaction {
	accounts := sdk.AccountMetaSlice{sdk.Meta(cosigner.PublicKey()).SIGNER()}
	tx, err := sdk.NewTransaction([]sdk.Instruction{sdk.NewInstruction(sdk.MemoProgramID, accounts, make([]byte, size))}, sdk.Hash{1}, sdk.TransactionPayer(payer.PublicKey()))
	require.NoError(t, err)
	for _, change := range changes {
		change(&tx.Message)
	}
	message, err := tx.Message.MarshalBinary()
	require.NoError(t, err)
	for _, signer := range []*sdk.Wallet{payer, cosigner} {
		signature, err := signer.PrivateKey.Sign(message)
		require.NoError(t, err)
		tx.Signatures = append(tx.Signatures, signature)
	}
	return tx
}

func version(v sdk.MessageVersion) func(*sdk.Message) {
	return func(m *sdk.Message) { _, _ = m.SetVersion(v) }
}

func bytesOf(t testing.TB, tx *sdk.Transaction) []byte {
	raw, err := tx.MarshalBinary()
	require.NoError(t, err)
	return raw
}

func parse(raw []byte) (lifecycle.Parsed, error) {
	return new(Chain).Parse(raw, &batonv1.SolanaPayload{SkipPreflight: true}, time.Now())
}

func TestEveryVersionIsTakenUpToItsSize(t *testing.T) {
	for v, limit := range map[sdk.MessageVersion]int{sdk.MessageVersionLegacy: 1232, sdk.MessageVersionV0: 1232, sdk.MessageVersionV1: 4096} {
		room := 200 + limit - len(bytesOf(t, memo(t, 200, version(v))))
		tx := memo(t, room, version(v))
		require.Len(t, bytesOf(t, tx), limit)
		parsed, err := parse(bytesOf(t, tx))
		require.NoError(t, err)
		assert.Equal(t, []string{tx.Signatures[0].String(), payer.PublicKey().String(), sdk.Hash{1}.String(), ""},
			[]string{parsed.Hash, parsed.From, parsed.GetSolana().Blockhash, parsed.GetSolana().NonceAccount})
		assert.True(t, parsed.GetSolana().SkipPreflight)

		_, err = parse(bytesOf(t, memo(t, room+1, version(v))))
		assert.ErrorContains(t, err, "Solana takes 1232")
	}
}

func TestWhatIsRefused(t *testing.T) {
	spoiled := func(spoil func(*sdk.Transaction)) []byte {
		tx := memo(t, 1)
		spoil(tx)
		return bytesOf(t, tx)
	}
	whole := bytesOf(t, memo(t, 1))
	base58, _ := base64.RawStdEncoding.DecodeString(sdk.Base58(whole).String()[:320])
	for _, c := range []struct {
		raw  []byte
		want string
	}{
		{[]byte("not a transaction"), "not a Solana transaction"},
		{base58, "base58"},
		{whole[:len(whole)-1], "not a Solana transaction"},
		{append(bytesOf(t, memo(t, 1)), 0), "no part of the transaction"},
		{append([]byte{0}, whole[1+2*64:]...), "it has no signature"},
		{append([]byte{1}, whole[1+64:]...), "not enough signatures"},
		{spoiled(func(tx *sdk.Transaction) { tx.Signatures = nil }), payer.PublicKey().String() + " has not signed"},
		{spoiled(func(tx *sdk.Transaction) { tx.Signatures[1] = sdk.Signature{} }), cosigner.PublicKey().String() + " has not signed"},
		{spoiled(func(tx *sdk.Transaction) { tx.Signatures[1][0]++ }), "invalid signature by " + cosigner.PublicKey().String()},
		{spoiled(func(tx *sdk.Transaction) { tx.Message.RecentBlockhash[0]++ }), "invalid signature"},
		{bytesOf(t, memo(t, 1, func(m *sdk.Message) { m.AccountKeys = append(m.AccountKeys, sdk.MemoProgramID) })), "an account twice"},
		{bytesOf(t, memo(t, 1, func(m *sdk.Message) { m.Instructions[0].ProgramIDIndex = 9 })), "out of bounds"},
	} {
		_, err := parse(c.raw)
		assert.ErrorContains(t, err, c.want)
	}
}

func FuzzParse(f *testing.F) {
	for _, v := range []sdk.MessageVersion{sdk.MessageVersionLegacy, sdk.MessageVersionV0, sdk.MessageVersionV1} {
		f.Add(bytesOf(f, memo(f, 3, version(v))))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if parsed, err := parse(raw); err == nil {
			assert.Equal(t, raw, parsed.Raw.Inline)
		}
	})
}
