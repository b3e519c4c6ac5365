package keylife

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

// A restored ledger has forgotten the top-ups and retirements since its backup. The chain has not.

// unexplained returns a key's transactions that no record explains, once they are all found.
func (w *ward) unexplained(ctx context.Context, key *relayer.Key) ([]*record.Unexplained, error) {
	of, err := w.Audit(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("compare %s with the chain: %w", key.Address, err)
	}
	if of.Searching() {
		return nil, fmt.Errorf("%w: the transactions of %s that no record explains are still being found", errDoubt, key.Address)
	}
	return slices.Concat(slices.Collect(maps.Values(of.Unexplained))...), nil
}

// ruleOutSweep keeps coins from a key that may be low because it was retired.
func (w *ward) ruleOutSweep(ctx context.Context) error {
	listed := w.key.Relayer.Policies.SweepTo
	if len(listed) == 0 {
		return nil
	}
	notes, err := w.unexplained(ctx, w.key)
	for _, note := range notes {
		if slices.Contains(listed, common.BytesToAddress(note.To)) {
			return fmt.Errorf("%w: it may have been retired, since %#x went to sweep_to and no record explains it; "+
				"retire it again, or run baton relayer repair --forget-unexplained", errDoubt, note.Hash)
		}
	}
	return err
}

// addForgotten takes any transfer from the treasury to the relayer that no record explains for a top-up.
func (w *ward) addForgotten(ctx context.Context, treasury *relayer.Relayer, seen *need) error {
	for _, sender := range treasury.Keys {
		notes, err := w.unexplained(ctx, sender)
		if err != nil {
			return err
		}
		for _, note := range notes {
			if err := w.addUnexplained(ctx, sender.Key, note, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *ward) addUnexplained(ctx context.Context, sender record.Key, note *record.Unexplained, seen *need) error {
	paid := func(key *relayer.Key) bool { return bytes.Equal(note.To, key.Address[:]) }
	if record.Since(note.NoticedAt, time.Now()) >= day || !slices.ContainsFunc(w.key.Relayer.Keys, paid) {
		return nil
	}
	seen.counted.Add(seen.counted, record.Wei(note.Value))
	if !paid(w.key) {
		return nil
	}
	answers, err := nodes(w.key).Holdings(ctx, sender.Address)
	for _, answer := range answers {
		if answer.Nonce <= note.Nonce {
			return fmt.Errorf("%w: the treasury has sent it %#x, which no record explains and no block has yet", errDoubt, note.Hash)
		}
		seen.block = max(seen.block, answer.Block)
	}
	return err
}
