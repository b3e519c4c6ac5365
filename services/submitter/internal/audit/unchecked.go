package audit

import (
	"cmp"
	"context"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

// MarkUnchecked notes, for each key with requests waiting, that the store may just have
// been restored. Until the key is checked, no timer and no cancel ends those requests.
func MarkUnchecked(ctx context.Context, records *store.Store, started time.Time) error {
	marked := make(map[record.Key]bool)
	for _, entry := range records.Live().All() {
		if entry.Status == record.Pending && entry.GetEvm() != nil && !marked[entry.Key()] {
			marked[entry.Key()] = true
			if err := records.EditAudit(ctx, entry.Key(), func(edit *store.AuditEdit) { edit.Audit.UncheckedAt = timestamppb.New(started) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// MarkForRepeat comes before a relayer's first request in this process, which may repeat one that
// a restored store has forgotten. It marks each key that has signed, or may have before a restore, and is not checked yet.
func MarkForRepeat(ctx context.Context, records *store.Store, r *relayer.Relayer) error {
	_, err := r.Marked.Get(ctx, math.MaxInt64, func(ctx context.Context) (bool, error) {
		hidden, errHidden := records.HiddenSends(ctx, r.Rules)
		restored, errRestored := records.LatelyRestored(ctx)
		err := cmp.Or(errHidden, errRestored)
		for _, key := range r.Keys {
			err = cmp.Or(err, records.EditAudit(ctx, key.Key, func(edit *store.AuditEdit) {
				edit.Audit.Siblings = nil
				for _, other := range key.Pool()[1:] {
					edit.Audit.Siblings = append(edit.Audit.Siblings, other.Address.Bytes())
				}
				if (edit.Next > 0 || restored || hidden != "") && !key.Checked.Load() {
					edit.Audit.UncheckedAt = cmp.Or(edit.Audit.UncheckedAt, timestamppb.Now())
				}
			}))
		}
		return true, err
	})
	return err
}

func (a *Auditor) markChecked(ctx context.Context, key *relayer.Key) error {
	key.Checked.Store(true)
	return a.store.EditAudit(ctx, key.Key, func(edit *store.AuditEdit) { edit.Audit.UncheckedAt = nil })
}
