package broker

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/batonrelay/baton/internal/clock"
)

const (
	// stallPatience is how long a scan waits for a message that the leader has.
	stallPatience = 2 * time.Second
	// endPatience is how long a scan with an end waits before it asks. Its caller is waiting too.
	endPatience = 100 * time.Millisecond
)

// progress is how far a scan has come.
type progress struct {
	handled  atomic.Uint64 // a stream sequence
	handling atomic.Bool
}

// watchdog asks the leader about a scan that has gone quiet. Heartbeats show none of these:
//
//   - The rest of the span was purged after the last delivery. It returns ErrCaughtUp.
//   - The last delivery was lost, or the replica has stopped copying. It returns errStalled.
func (s *Stream) watchdog(ctx context.Context, sp Span, p *progress) error {
	interval := stallPatience
	if sp.UpTo != 0 {
		interval = endPatience
	}
	var owedAt time.Time
	for had := uint64(0); clock.Sleep(ctx, interval); {
		if has := p.handled.Load(); has != had || p.handling.Load() {
			had, owedAt, sp.After = has, time.Time{}, max(sp.After, has)
			continue
		}
		var owed bool
		switch owed, sp.After = s.owes(ctx, sp); {
		case sp.UpTo != 0 && sp.After >= sp.UpTo:
			return ErrCaughtUp
		case !owed:
			owedAt = time.Time{}
		case owedAt.IsZero():
			owedAt = time.Now()
		case time.Since(owedAt) >= stallPatience:
			return errStalled
		}
	}
	return nil
}

// owes reports whether the leader is known to have a message under the span's filter, after its start.
// It also returns where the next search can start, so that none goes over the same stretch again.
func (s *Stream) owes(ctx context.Context, sp Span) (_ bool, after uint64) {
	state, err := s.State(ctx, "")
	if err != nil || state.LastSeq <= sp.After {
		return false, sp.After
	}
	switch next, err := s.Next(ctx, sp.Filter, sp.After); {
	case errors.Is(err, ErrNotFound):
		return false, state.LastSeq
	case err != nil:
		return false, sp.After
	default:
		return true, next.Sequence - 1
	}
}
