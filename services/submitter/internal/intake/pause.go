package intake

import (
	"context"
	"time"

	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

// pauseAge is how long a replica goes by its last look at a relayer's pause.
const pauseAge = 100 * time.Millisecond

// Paused reports whether a relayer refuses new requests.
func (in *Intake) Paused(ctx context.Context, r *relayer.Relayer) (bool, error) {
	return in.paused.At(r.ID).Get(ctx, pauseAge, func(ctx context.Context) (bool, error) {
		return in.store.Paused(ctx, r.ID, r.Paused)
	})
}

// SetPaused returns once every replica knows.
func (in *Intake) SetPaused(ctx context.Context, r *relayer.Relayer, paused bool) error {
	if err := in.store.SetPaused(ctx, r.ID, paused); err != nil {
		return err
	}
	in.log.Info("an operator paused or resumed a relayer", "relayer", r.ID, "paused", paused)
	time.Sleep(2 * pauseAge)
	return nil
}
