// Package signer holds the keys. The poller must never link it.
package signer

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/accounts/keystore"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/batonrelay/baton/internal/config"
)

// Signer signs with one key.
type Signer interface {
	Address() common.Address
	// Sign returns R, S and the recovery id, with S in the lower half of its range.
	Sign(ctx context.Context, digest common.Hash) ([]byte, error)
}

// Open unlocks a configured signer.
func Open(settings config.Signer) (Signer, error) {
	key, err := unlock(settings.Local)
	if err != nil {
		return nil, fmt.Errorf("signer %q: %w", settings.ID, err)
	}
	return local{key: key, address: crypto.PubkeyToAddress(key.PublicKey)}, nil
}

func unlock(settings *config.LocalSigner) (*ecdsa.PrivateKey, error) {
	passphrase, err := settings.Passphrase.Reveal()
	if err != nil {
		return nil, fmt.Errorf("passphrase: %w", err)
	}
	data, err := config.ReadText(settings.Path)
	if err != nil {
		return nil, fmt.Errorf("keystore %s: %w", settings.Path, err)
	}
	switch key, err := decrypt(data, passphrase); {
	case errors.Is(err, keystore.ErrDecrypt):
		return nil, fmt.Errorf("keystore %s: the passphrase is wrong", settings.Path)
	case err != nil:
		// The cause is left out: it may quote the file, which may be a bare key.
		return nil, fmt.Errorf("keystore %s: not a keystore v3 file", settings.Path)
	default:
		return key.PrivateKey, nil
	}
}

// decrypt survives a keystore with parameters missing, on which go-ethereum panics.
func decrypt(data []byte, passphrase string) (key *keystore.Key, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("malformed")
		}
	}()
	return keystore.DecryptKey(data, passphrase)
}

type local struct {
	key     *ecdsa.PrivateKey
	address common.Address
}

func (l local) Address() common.Address { return l.address }

func (l local) Sign(_ context.Context, digest common.Hash) ([]byte, error) {
	return crypto.Sign(digest[:], l.key)
}
