// Package presigned broadcasts one network's presigned transactions: each as soon as
// it is stored, and again whenever a check finds that it can still land.
//
// One replica at a time runs a network's broadcaster, but nothing depends on that. The
// same bytes run once, however often they are sent.
package presigned

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/batonrelay/baton/internal/chain"
	"github.com/batonrelay/baton/internal/clock"
	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/queue"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store"
	"github.com/batonrelay/baton/services/submitter/internal/relayer"
)

const (
	// parallel is how many first broadcasts are under way at once, and how many later ones.
	parallel = 32
	// sendTimeout leaves room to try a second endpoint after the first has timed out.
	sendTimeout = 25 * time.Second
	// storePause is the wait after a broadcast that could not be recorded.
	storePause = time.Second
)

// Broadcaster works one network.
type Broadcaster struct {
	key      record.Key
	relayers *relayer.Set
	store    *store.Store
	queue    *queue.Queue
	log      *slog.Logger
}

// New returns the broadcaster of a network's key.
func New(key record.Key, relayers *relayer.Set, records *store.Store, messages *queue.Queue, log *slog.Logger) *Broadcaster {
	return &Broadcaster{key: key, relayers: relayers, store: records, queue: messages, log: log}
}

// Run works until ctx ends. A broadcast that it cuts short is made again by whoever follows.
func (b *Broadcaster) Run(ctx context.Context) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	jobs.Go(func() { b.deliver(ctx) })

	orders := make(chan queue.Order)
	defer close(orders)
	for range parallel {
		jobs.Go(func() {
			for order := range orders {
				order.Done(b.rebroadcast(ctx, order.TransactionId))
			}
		})
	}
	b.queue.ReceiveCommands(ctx, b.key, orders)
}

// deliver makes the first broadcasts, oldest first.
func (b *Broadcaster) deliver(ctx context.Context) {
	var sends sync.WaitGroup
	defer sends.Wait()
	done := make(chan string, parallel)
	// Those that are stranded stay taken, and so are passed over.
	taken, sending := make(map[string]bool), 0
	for {
		changed, again := b.store.Live().Changed(b.key), false
		for _, entry := range b.store.Live().Line(b.key).Undelivered(0, len(taken)+parallel-sending) {
			if taken[entry.Id] || sending == parallel {
				continue
			}
			taken[entry.Id] = true
			client, err := b.relayers.CarrierOf(entry.Record)
			if err != nil {
				again = true
				continue
			}
			sending++
			sends.Go(func() {
				if b.broadcast(ctx, client, entry) != nil {
					clock.Sleep(ctx, storePause)
				}
				done <- entry.Id
			})
		}
		if again {
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case id := <-done:
			delete(taken, id)
			sending--
		}
	}
}

func (b *Broadcaster) rebroadcast(ctx context.Context, id string) error {
	entry, err := b.store.Unfinished(ctx, b.key, id)
	if entry.Record == nil {
		return err
	}
	client, err := b.relayers.CarrierOf(entry.Record)
	if err != nil || !lifecycle.RebroadcastDue(entry.Record, client.Window(), time.Now()) {
		return err
	}
	return b.broadcast(ctx, client, entry)
}

func (b *Broadcaster) broadcast(ctx context.Context, client chain.Presigned, entry store.Entry) error {
	raw, err := b.store.Load(ctx, entry.Id, entry.GetPresigned().Raw)
	var reply lifecycle.Reply
	switch {
	case store.Unreadable(err): // it is still followed: its caller has the bytes too
		reply = lifecycle.Reply{Answer: record.Answer_ANSWER_AMBIGUOUS, Words: err.Error()}
	case err != nil:
		if ctx.Err() == nil {
			b.log.Warn("cannot broadcast", "transaction", entry.Id, "error", err)
		}
		return err
	default:
		sending, cancel := context.WithTimeout(ctx, sendTimeout)
		defer cancel()
		reply = client.Send(sending, entry.Record, raw)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	_, err = b.store.Modify(ctx, entry, func(tx *record.Record) (*record.Record, error) { return lifecycle.Relayed(tx, reply, time.Now()), nil })
	if err != nil && ctx.Err() == nil {
		b.log.Warn("cannot record a broadcast", "transaction", entry.Id, "error", err)
	}
	return err
}
