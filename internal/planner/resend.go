package planner

import (
	"log/slog"
	"math"

	"github.com/batonrelay/baton/internal/lifecycle"
)

// resendLine broadcasts a key's transactions again once the pool has dropped its lowest, as a node that
// restarts drops them all. It signs nothing, so it needs no budget. What it fails to write is left to Resubmit.
type resendLine struct {
	from       uint64
	conditions lifecycle.Conditions
}

func (r resendLine) next(s *step) Task {
	if len(s.Last.Stored) > 0 {
		s.log(slog.LevelInfo, "the mempool has dropped the key's lowest nonce; broadcasting those behind it again", "count", len(s.Last.Stored))
	}
	for _, entry := range s.Line.Signed(r.from, math.MaxUint64) {
		if len(s.plan.Write) < maxWrites {
			s.write(entry, lifecycle.ResendBehind(entry.Record, r.conditions, s.rules(), s.now))
			r.from = entry.Nonce() + 1
		}
	}
	if len(s.plan.Write) == 0 {
		return nil
	}
	return r
}
