package intake

import (
	"sync"

	"github.com/batonrelay/baton/internal/apierror"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

// backlog counts the requests that have a key but no record yet, so that a burst
// neither overshoots max_queued nor lands on one key of a pool.
type backlog struct {
	live *store.Live

	mu       *sync.Mutex
	arriving map[*relayer.Key]int
}

func newBacklog(live *store.Live) backlog {
	return backlog{live: live, mu: new(sync.Mutex), arriving: make(map[*relayer.Key]int)}
}

// reserve gives a request its key and a place.
func (b backlog) reserve(r *relayer.Relayer, orderingKey string) (*relayer.Key, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	queued := b.live.RelayerLoad(r.ID).Queued
	for _, key := range r.Keys {
		queued += b.arriving[key]
	}
	if queued >= r.Policies.MaxQueued {
		return nil, apierror.BacklogFull.New("policy max_queued: relayer %q has %d requests waiting to be signed; retry in %s",
			r.ID, r.Policies.MaxQueued, apierror.BacklogFull.RetryAfter).With("policy", "max_queued")
	}
	key := r.Choose(orderingKey, func(key *relayer.Key) int { return b.arriving[key] })
	b.arriving[key]++
	return key, nil
}

func (b backlog) release(key *relayer.Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.arriving[key]--
}
