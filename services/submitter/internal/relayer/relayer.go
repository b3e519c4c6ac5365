// Package relayer is a configured relayer at work: its keys, its chain and its policies.
package relayer

import (
	"fmt"

	"github.com/batonrelay/baton/internal/apierror"
	"github.com/batonrelay/baton/internal/chains"
	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/internal/evm"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/server"
	"github.com/batonrelay/baton/internal/signer"
	"github.com/batonrelay/baton/internal/store"
)

// Relayer sends on one chain from one key or a pool, or relays what callers have signed.
type Relayer struct {
	config.Relayer
	// Presigned is nil on an EVM network. On any other, it alone is set.
	Presigned chains.Presigned

	Rules lifecycle.Rules
	Chain *evm.Chain
	Keys  []*Key
}

// Key is one of a relayer's keys.
type Key struct {
	record.Key
	Relayer  *Relayer
	SignerID string
	Signer   signer.Signer
	Line     store.Line
}

// Set is all the relayers of a submitter.
type Set struct {
	All []*Relayer

	byID  map[string]*Relayer
	byKey map[record.Key]*Key
}

// Open unlocks the keys of every configured relayer.
func Open(env server.Env) (*Set, error) {
	set := &Set{byID: make(map[string]*Relayer), byKey: make(map[record.Key]*Key)}
	signers := make(map[string]signer.Signer) // unlocking takes about a second
	for _, settings := range env.Config.Relayers {
		if err := set.add(env, settings, signers); err != nil {
			return nil, fmt.Errorf("relayer %q: %w", settings.ID, err)
		}
	}
	return set, nil
}

func (s *Set) add(env server.Env, settings config.Relayer, signers map[string]signer.Signer) error {
	chain, err := env.Chains.For(settings)
	if err != nil {
		return err
	}
	r := &Relayer{Relayer: settings}
	switch chain := chain.(type) {
	case chains.Presigned:
		r.Presigned = chain
	case *evm.Chain:
		r.Chain = chain
		if r.Rules, err = lifecycle.NewRules(settings.Network, settings.Policies); err != nil {
			return err
		}
	}
	for _, named := range settings.Signers {
		if signers[named.ID] == nil {
			if signers[named.ID], err = signer.Open(named); err != nil {
				return err
			}
		}
		id := record.Key{ChainID: settings.Network.EVM.ChainID, Address: signers[named.ID].Address()}
		if other := s.byKey[id]; other != nil {
			return fmt.Errorf("relayer %q already uses the key %s on chain %d", other.Relayer.ID, id.Address, id.ChainID)
		}
		s.byKey[id] = &Key{Key: id, Relayer: r, SignerID: named.ID, Signer: signers[named.ID], Line: env.Store.Live().Line(id)}
		r.Keys = append(r.Keys, s.byKey[id])
	}
	s.All, s.byID[r.ID] = append(s.All, r), r
	return nil
}

// Get returns the relayer with an id.
func (s *Set) Get(id string) (*Relayer, error) {
	if r := s.byID[id]; r != nil {
		return r, nil
	}
	return nil, apierror.UnknownRelayer.New("no relayer is called %.64q", id)
}

// KeyOf returns the key that sends a transaction, whichever relayer has it now.
func (s *Set) KeyOf(tx *record.Record) (*Key, error) {
	if key := s.byKey[tx.Key()]; key != nil {
		return key, nil
	} else if tx.Pruned {
		return nil, apierror.CannotChange.New("the transaction is already %s", record.StatusName(tx.Status))
	}
	return nil, apierror.NotConfigured.New("no relayer has the transaction's key, %s on chain %d", tx.Key().Address, tx.Key().ChainID)
}

// CarrierOf returns the chain that takes a presigned transaction: its own relayer's
// or, if that is gone, that of the first on its network.
func (s *Set) CarrierOf(tx *record.Record) (chains.Presigned, error) {
	for _, r := range append([]*Relayer{s.byID[tx.RelayerId]}, s.All...) {
		if r != nil && r.Network.Type == tx.NetworkType && r.Network.Name == tx.Network {
			return r.Presigned, chains.Serves(r.Network, tx)
		}
	}
	return nil, apierror.NotConfigured.New("no relayer uses the %s network %q", tx.NetworkType, tx.Network)
}
