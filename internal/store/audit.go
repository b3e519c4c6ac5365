package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/broker/wire"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
)

// MaxUnexplained is the most transactions that one EditAudit stores.
const MaxUnexplained = broker.MaxCommit / 2

// AuditEdit is a key's audit and counter, open for change.
type AuditEdit struct {
	Audit *record.Audit
	// Next is the counter.
	Next uint64
	// Found holds transactions to store as unexplained.
	Found []*record.Unexplained
}

// EditAudit applies edit until the write goes through. Apart from signing, nothing
// else moves a key's counter, so no nonce is passed over without a note.
func (s *Store) EditAudit(ctx context.Context, key record.Key, edit func(*AuditEdit)) error {
	for conflicts := 0; ; conflicts++ {
		err := s.editAudit(ctx, key, edit)
		if !errors.Is(err, broker.ErrConflict) || conflicts == maxConflicts {
			return err
		}
	}
}

func (s *Store) editAudit(ctx context.Context, key record.Key, edit func(*AuditEdit)) error {
	before := new(record.Audit)
	revision, err := s.readOrEmpty(ctx, auditSubject(key), before)
	if err != nil {
		return err
	}
	counter, err := s.Counter(ctx, key)
	if err != nil {
		return err
	}
	after := AuditEdit{Audit: proto.CloneOf(before), Next: counter.Next}
	edit(&after)
	if len(after.Found) > 0 {
		after.Audit.Version++
	} else if proto.Equal(before, after.Audit) && after.Next == counter.Next {
		return nil
	}

	// A backup may end inside a commit, so each part comes before the one that relies on it.
	var msgs []*nats.Msg
	for _, found := range after.Found {
		msg, err := wire.Encode(unexplainedSubject(key, found.Nonce), found)
		if err != nil {
			return err
		}
		msgs = append(msgs, msg)
	}
	msg, err := wire.Encode(auditSubject(key), after.Audit)
	if err != nil {
		return err
	}
	msgs = append(msgs, broker.Expect(msg, revision))
	if after.Next != counter.Next {
		if msg, err = counter.Moved(after.Next).message(); err != nil {
			return err
		}
		msgs = append(msgs, msg)
	}
	_, err = s.stream.Commit(ctx, 0, msgs...)()
	return err
}

// unexplainedIndex is a key's unexplained transactions at one version of its audit.
type unexplainedIndex struct {
	version uint64
	byCall  map[string][]*record.Unexplained
	nonces  map[uint64]bool
}

// Evidence reads what is known of a key's nonces that no record explains. It must not be changed.
func (s *Store) Evidence(ctx context.Context, key record.Key) (lifecycle.Evidence, error) {
	audit := new(record.Audit)
	restored, err := s.LatelyRestored(ctx)
	evidence := lifecycle.Evidence{Key: key, Audit: audit, Restored: restored}
	if err != nil {
		return evidence, err
	}
	revision, err := s.readOrEmpty(ctx, auditSubject(key), audit)
	if err != nil || audit.Version == 0 {
		return evidence, err
	}
	if known, ok := s.unexplained.Load(key); ok && known.(*unexplainedIndex).version == audit.Version {
		evidence.Unexplained, evidence.Nonces = known.(*unexplainedIndex).byCall, known.(*unexplainedIndex).nonces
		return evidence, nil
	}

	byCall, nonces := make(map[string][]*record.Unexplained), make(map[uint64]bool)
	err = s.stream.Scan(ctx, broker.Span{Filter: unexplainedFilter(key), UpTo: revision}, func(msg *broker.Message) error {
		found := new(record.Unexplained)
		if err := wire.Decode(msg.Data, found); err != nil {
			return err
		}
		byCall[string(found.Call)] = append(byCall[string(found.Call)], found)
		nonces[found.Nonce] = true
		return nil
	})
	if err != nil {
		return evidence, err
	}
	for call, found := range byCall { // two replicas may have found the same
		slices.SortFunc(found, func(a, b *record.Unexplained) int { return cmp.Compare(a.Nonce, b.Nonce) })
		byCall[call] = slices.CompactFunc(found, func(a, b *record.Unexplained) bool { return bytes.Equal(a.Hash, b.Hash) })
	}
	s.unexplained.Store(key, &unexplainedIndex{audit.Version, byCall, nonces})
	evidence.Unexplained, evidence.Nonces = byCall, nonces
	return evidence, nil
}

// EvidenceOf reads the Evidence of several keys.
func (s *Store) EvidenceOf(ctx context.Context, keys []record.Key) ([]lifecycle.Evidence, error) {
	all := make([]lifecycle.Evidence, len(keys))
	for i, key := range keys {
		var err error
		if all[i], err = s.Evidence(ctx, key); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Explain removes an unexplained transaction that a record now has.
func (s *Store) Explain(ctx context.Context, key record.Key, nonce uint64) error {
	if err := s.stream.Purge(ctx, unexplainedSubject(key, nonce), 0); err != nil {
		return err
	}
	return s.EditAudit(ctx, key, func(edit *AuditEdit) { edit.Audit.Version++ })
}

// ForgetUnexplained removes all of a key's unexplained transactions, and ends the search for more.
func (s *Store) ForgetUnexplained(ctx context.Context, key record.Key) error {
	if err := s.stream.Purge(ctx, unexplainedFilter(key), 0); err != nil {
		return err
	}
	return s.EditAudit(ctx, key, func(edit *AuditEdit) {
		edit.Audit.Version++
		edit.Audit.Unsearched = nil
	})
}

// Began returns the time of the store's oldest write, or the present if it has none.
func (s *Store) Began(ctx context.Context) (time.Time, error) {
	state, err := s.stream.State(ctx, "")
	if state.Msgs == 0 {
		return time.Now(), err
	}
	return state.FirstTime, err
}
