package lifecycle_test

import (
	"cmp"
	"errors"
	"slices"

	"github.com/batonrelay/baton/internal/record"
)

var errConflict = errors.New("written since it was read")

// store holds the records and the key's counter, with compare-and-set writes. A
// record is never changed in place, so its pointer serves as its revision.
type store struct {
	w       *world
	records map[string]*record.Record
	ids     []string // in the order of creation
	// owners maps a nonce to the id that claimed it.
	owners  map[uint64]string
	counter uint64

	writes, conflicts int
	// written, if set, is told of each write.
	written func(from, to *record.Record)
}

func newStore(w *world) *store {
	return &store{w: w, records: map[string]*record.Record{}, owners: map[uint64]string{}}
}

func (s *store) get(id string) *record.Record {
	s.w.step("get")
	return s.records[id]
}

// write stores to in place of from. With a nil to it changes nothing.
func (s *store) write(from, to *record.Record) (*record.Record, error) {
	if to == nil {
		return from, nil
	}
	s.w.step("write")
	return s.commit(from, to)
}

// assign stores a newly signed record and moves the counter past it, or does neither.
func (s *store) assign(counter uint64, from, to *record.Record) error {
	s.w.step("assign")
	if s.counter != counter {
		return errConflict
	}
	_, err := s.commit(from, to)
	if err == nil {
		s.counter = to.Nonce() + 1
	}
	return err
}

func (s *store) advance(next uint64) {
	s.w.step("advance")
	s.counter = max(s.counter, next)
}

func (s *store) commit(from, to *record.Record) (*record.Record, error) {
	claims := to.Signed() && !from.Signed()
	if s.records[to.Id] != from || claims && s.owners[to.Nonce()] != "" {
		s.conflicts++
		return from, errConflict
	}
	if s.w.tracef != nil && to.Sequence != from.GetSequence() {
		event := to.History[len(to.History)-1]
		s.w.trace("%s %s %s %s", to.Id, record.StatusName(to.Status), event.Kind, event.Message)
	}
	s.w.auditWrite(from, to)
	if claims {
		s.owners[to.Nonce()] = to.Id
	}
	if from == nil {
		s.ids = append(s.ids, to.Id)
	}
	s.records[to.Id] = to
	if s.writes++; s.written != nil {
		s.written(from, to)
	}
	s.w.submitter.wake()
	return to, nil
}

// modify applies a rule until the write goes through.
func (s *store) modify(tx *record.Record, rule func(*record.Record) (*record.Record, error)) (*record.Record, error) {
	for {
		next, err := rule(tx)
		if err != nil {
			return tx, err
		}
		if tx, err = s.write(tx, next); err == nil {
			return tx, nil
		}
		tx = s.get(tx.Id)
	}
}

// live returns the unfinished records that match, in the order of creation.
func (s *store) live(match func(*record.Record) bool) (txs []*record.Record) {
	for _, id := range s.ids {
		if tx := s.records[id]; !tx.Final() && (match == nil || match(tx)) {
			txs = append(txs, tx)
		}
	}
	return txs
}

func (s *store) undelivered() []*record.Record {
	txs := s.live((*record.Record).Undelivered)
	slices.SortFunc(txs, func(a, b *record.Record) int { return cmp.Compare(a.Nonce(), b.Nonce()) })
	return txs
}

func (s *store) lowest(_ record.Key, from uint64) (uint64, bool) {
	for nonce := from; nonce < s.counter; nonce++ {
		if tx := s.records[s.owners[nonce]]; tx != nil && !tx.Final() && tx.GetEvm().Inclusion == nil {
			return nonce, true
		}
	}
	return 0, false
}
