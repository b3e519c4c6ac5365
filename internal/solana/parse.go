package solana

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	sdk "github.com/gagliardetto/solana-go"
	"google.golang.org/protobuf/proto"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// maxSize is what a packet holds. Only a version 1 transaction may be longer.
const maxSize = 1232

// Parse checks a transaction's form, its size and every signature.
func (*Chain) Parse(raw []byte, payload proto.Message, _ time.Time) (lifecycle.Parsed, error) {
	tx, err := decode(raw)
	if err != nil {
		return lifecycle.Parsed{}, err
	}
	if i := slices.IndexFunc(tx.Signatures, sdk.Signature.IsZero); i >= 0 {
		return lifecycle.Parsed{}, fmt.Errorf("%s has not signed it, and Baton does not sign or sponsor on Solana", tx.Message.AccountKeys[i])
	}
	if err := tx.VerifySignatures(); err != nil {
		return lifecycle.Parsed{}, err
	}
	message, err := tx.Message.MarshalBinary()
	if err != nil {
		return lifecycle.Parsed{}, err
	}

	terms := &record.SolanaTerms{Blockhash: tx.Message.RecentBlockhash.String()}
	if given, ok := payload.(*batonv1.SolanaPayload); ok {
		terms.SkipPreflight = given.GetSkipPreflight()
	}
	if account, ok := tx.GetNonceAccount(); ok {
		terms.NonceAccount = account.String()
	} else if tx.UsesDurableNonce() {
		return lifecycle.Parsed{}, errors.New("its nonce account must be among the message's own keys, not in a lookup table")
	}
	// A cluster runs a message once, however it is signed.
	identity := sha256.Sum256(message)
	return lifecycle.Parsed{Presigned: &record.Presigned{
		Raw: record.NewBlob(raw), Hash: tx.Signatures[0].String(), Identity: identity[:], From: tx.Message.AccountKeys[0].String(),
		Terms: &record.Presigned_Solana{Solana: terms},
	}}, nil
}

func decode(raw []byte) (*sdk.Transaction, error) {
	tooLong := fmt.Errorf("it has %d bytes, and Solana takes %d, or %d in version 1", len(raw), maxSize, sdk.MaxTransactionSizeV1)
	if len(raw) > sdk.MaxTransactionSizeV1 {
		return nil, tooLong
	}
	tx, err := sdk.TransactionFromBytes(raw)
	switch {
	case err != nil:
		return nil, fmt.Errorf("it is not a Solana transaction, or is in base58 where base64 is wanted: %w", err)
	case len(raw) > maxSize && tx.Message.GetVersion() != sdk.MessageVersionV1:
		return nil, tooLong
	case len(tx.Signatures) == 0:
		return nil, errors.New("it has no signature, and Baton does not sign or sponsor on Solana")
	case tx.Message.HasDuplicates():
		return nil, errors.New("it lists an account twice")
	}
	if err := tx.Sanitize(); err != nil {
		return nil, err
	}
	// What is verified is the message encoded again, so that must be what is sent.
	if again, err := tx.MarshalBinary(); err != nil || !bytes.Equal(again, raw) {
		return nil, errors.New("it has bytes that are no part of the transaction")
	}
	return tx, nil
}
