package signer

import (
	"context"
	"crypto/ecdsa"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// ParseKey reads a private key in hex, with or without 0x and space around it.
func ParseKey(text string) (*ecdsa.PrivateKey, error) {
	raw, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "0x"))
	if err != nil || len(raw) != 32 {
		return nil, errors.New("not a private key: it must be 64 hex digits, with or without 0x")
	}
	key, err := crypto.ToECDSA(raw)
	if err != nil {
		return nil, errors.New("not a private key: it is outside the range of secp256k1")
	}
	return key, nil
}

// inMemory signs with a key that this process holds.
type inMemory struct {
	key     *ecdsa.PrivateKey
	address common.Address
}

func hold(key *ecdsa.PrivateKey) inMemory {
	return inMemory{key: key, address: crypto.PubkeyToAddress(key.PublicKey)}
}

func (m inMemory) Address() common.Address { return m.address }

func (m inMemory) Sign(_ context.Context, digest common.Hash) ([]byte, error) {
	return crypto.Sign(digest[:], m.key)
}
