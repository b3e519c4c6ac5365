package signer

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

var (
	curveOrder = crypto.S256().Params().N
	halfOrder  = new(big.Int).Rsh(curveOrder, 1)
)

// addressFromDER reads a SubjectPublicKeyInfo. crypto/x509 does not know secp256k1.
func addressFromDER(der []byte) (common.Address, error) {
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Point     asn1.BitString
	}
	if rest, err := asn1.Unmarshal(der, &info); err != nil || len(rest) > 0 {
		return common.Address{}, errors.New("the public key is not valid DER")
	}
	public, err := crypto.UnmarshalPubkey(info.Point.Bytes)
	if err != nil {
		return common.Address{}, errors.New("the public key is not a point on secp256k1")
	}
	return crypto.PubkeyToAddress(*public), nil
}

// signatureFromDER returns R, S and the recovery id. DER carries no recovery id,
// so both are tried, which also proves that the signature is by address.
func signatureFromDER(der []byte, digest common.Hash, address common.Address) ([]byte, error) {
	var pair struct{ R, S *big.Int }
	if rest, err := asn1.Unmarshal(der, &pair); err != nil || len(rest) > 0 || !crypto.ValidateSignatureValues(0, pair.R, pair.S, false) {
		return nil, errors.New("the signature is not a valid ECDSA signature in DER")
	}
	// S and its negation both verify, and EIP-2 allows only the lower.
	if pair.S.Cmp(halfOrder) > 0 {
		pair.S.Sub(curveOrder, pair.S)
	}
	signature := make([]byte, crypto.SignatureLength)
	pair.R.FillBytes(signature[:32])
	pair.S.FillBytes(signature[32:64])
	for id := range byte(2) {
		signature[crypto.RecoveryIDOffset] = id
		if public, err := crypto.SigToPub(digest[:], signature); err == nil && crypto.PubkeyToAddress(*public) == address {
			return signature, nil
		}
	}
	return nil, errors.New("the signature is not by " + address.Hex())
}
