package evm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/common/lru"

	"github.com/batonrelay/baton/internal/jsonrpc"
	"github.com/batonrelay/baton/internal/lifecycle"
)

const (
	// Where a node keeps no state, blocks are read one by one: scanStep of them
	// in each scanInterval, for a key.
	scanStep     = 16
	scanInterval = 2 * time.Second
	// spenderMemory is how many of a key's transactions are remembered.
	spenderMemory = 4096
)

// spenders is what searches have found of one key's transactions.
type spenders struct {
	turn  chan struct{} // one search at a time, since it often answers the next
	found lru.BasicLRU[uint64, spent]
	// cursor is the next block of the scan, or zero if none is under way.
	cursor uint64
	// passed is the lowest nonce in the blocks that the scan has read.
	passed    uint64
	scannedAt time.Time
}

type spent struct {
	lifecycle.Spender
	block blockID
}

// Spender looks for the transaction that used a nonce. It narrows down the block
// by the key's nonce at past heights and, where the node has no state that old,
// reads the blocks before, a few at each call.
func (v *View) Spender(ctx context.Context, address common.Address, nonce uint64) (*lifecycle.Spender, error) {
	value, _ := v.chain.spenders.LoadOrStore(address, &spenders{turn: make(chan struct{}, 1), found: lru.NewBasicLRU[uint64, spent](spenderMemory)})
	s := value.(*spenders)
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(2 * jsonrpc.HedgeAfter):
		return nil, nil // waiting in line is no failure of the chain
	}

	if known, ok := s.found.Get(nonce); ok && v.holds(ctx, known.block) {
		return &known.Spender, nil
	}
	s.found.Remove(nonce)
	number, exact, err := v.locate(ctx, address, nonce)
	if err == nil && exact {
		_, err = s.read(ctx, v, number, address, true)
	} else if err == nil {
		err = s.scan(ctx, v, number, address, nonce)
	}
	if known, ok := s.found.Get(nonce); ok {
		return &known.Spender, nil
	}
	if errors.Is(err, jsonrpc.ErrNull) {
		err = nil
	}
	return nil, err
}

// locate returns the block that used a nonce or, if not exact, the oldest block
// at which the node can tell that it was used.
func (v *View) locate(ctx context.Context, address common.Address, nonce uint64) (number uint64, exact bool, _ error) {
	used, unused, bounded := v.Head(), uint64(0), false
	for stride := uint64(1); used-unused > 1; stride *= 2 {
		probe := unused + (used-unused)/2
		if !bounded { // most are recent, and recent state is all that most nodes keep
			probe = used - min(stride, used-1)
		}
		count, err := v.chain.NonceAt(ctx, address, hexutil.EncodeUint64(probe))
		switch {
		case jsonrpc.Answered(err):
			return used, false, nil
		case err != nil:
			return 0, false, err
		case count > nonce:
			used = probe
		default:
			unused, bounded = probe, true
		}
	}
	return used, true, nil
}

// scan goes on backward from where it stopped, and starts again from newest once
// it has passed the nonce without finding it.
func (s *spenders) scan(ctx context.Context, v *View, newest uint64, address common.Address, nonce uint64) error {
	if time.Since(s.scannedAt) < scanInterval {
		return nil
	}
	s.scannedAt = time.Now()
	if s.cursor == 0 || s.cursor > newest || nonce >= s.passed {
		s.cursor, s.passed = newest, math.MaxUint64
	}
	for step := 0; step < scanStep && s.cursor > 0; step++ {
		nonces, err := s.read(ctx, v, s.cursor, address, false)
		if err != nil {
			return err
		}
		if s.cursor--; len(nonces) > 0 {
			s.passed = nonces[0]
		}
		if nonce >= s.passed {
			return nil
		}
	}
	return nil
}

// read remembers a key's transactions in a block, and returns their nonces.
func (s *spenders) read(ctx context.Context, v *View, number uint64, address common.Address, moved bool) (nonces []uint64, _ error) {
	b, err := jsonrpc.Call[block](ctx, v.chain.pool, "eth_getBlockByNumber", hexutil.Uint64(number), true)
	if err != nil {
		return nil, err
	}
	for _, tx := range b.Transactions {
		if tx.From != address {
			continue
		}
		if tx.Nonce == nil || tx.call() == nil {
			return nil, fmt.Errorf("transaction %s: %w", tx.Hash, jsonrpc.ErrPartial)
		}
		nonces = append(nonces, uint64(*tx.Nonce))
		s.found.Add(uint64(*tx.Nonce), spent{lifecycle.Spender{Hash: tx.Hash, Call: tx.call()}, b.blockID})
	}
	if moved {
		return nonces, s.readAuthorizations(ctx, v, &b, address, nonces)
	}
	return nonces, nil
}

// readAuthorizations remembers the nonces that EIP-7702 authorizations used. A
// block also holds those that were skipped as invalid, so one counts only if the
// key's nonce passed it in this block and no transaction of the key's explains that.
func (s *spenders) readAuthorizations(ctx context.Context, v *View, b *block, address common.Address, explained []uint64) error {
	for _, tx := range b.Transactions {
		for _, nonce := range tx.authorizes(address) {
			before, err := v.chain.NonceAt(ctx, address, hexutil.EncodeUint64(b.number()-1))
			after, errAfter := v.chain.NonceAt(ctx, address, hexutil.EncodeUint64(b.number()))
			if err := errors.Join(err, errAfter); err != nil {
				return err
			}
			if before <= nonce && nonce < after && !slices.Contains(explained, nonce) {
				s.found.Add(nonce, spent{lifecycle.Spender{Hash: tx.Hash}, b.blockID})
			}
		}
	}
	return nil
}
