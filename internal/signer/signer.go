// Package signer holds the keys. The poller must never link it.
//
// Its errors reach logs, records and API clients, so none of them holds a key, a
// passphrase or a credential.
package signer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/batonrelay/baton/internal/config"
)

// openTimeout bounds all the calls that opening a remote signer takes.
const openTimeout = 15 * time.Second

// Signer signs with one key. It is safe for concurrent use.
type Signer interface {
	Address() common.Address
	// Sign returns R, S and the recovery id, with S in the lower half of its range.
	Sign(ctx context.Context, digest common.Hash) ([]byte, error)
}

// Open unlocks a configured signer. A remote one must be reachable, since it
// alone knows the address.
func Open(settings config.Signer) (s Signer, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), openTimeout)
	defer cancel()
	switch {
	case settings.Local != nil:
		s, err = OpenKeystore(settings.Local.Path, settings.Local.Passphrase)
	case settings.Vault != nil:
		s, err = openVault(ctx, settings.Vault)
	case settings.AWSKMS != nil:
		s, err = openKMS(ctx, settings.AWSKMS)
	default:
		err = errors.New("has no type")
	}
	if err != nil {
		return nil, fmt.Errorf("signer %q: %w", settings.ID, err)
	}
	return s, nil
}
