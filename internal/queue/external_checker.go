package queue

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/batonrelay/baton/internal/batch"
	"github.com/batonrelay/baton/internal/broker"
	"github.com/batonrelay/baton/internal/clock"
	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/pkg/retry"
)

// answerTimeout bounds one batch of answers. Those that miss it come back after a Lease.
const answerTimeout = 15 * time.Second

// externalChecker serves one network's checks from an external queue.
type externalChecker struct {
	Checker
	q      *Queue
	name   string
	roster *roster
	// busy holds a token for each check that is running.
	busy chan struct{}
}

func (q *Queue) runExternal(ctx context.Context, c Checker) {
	e := &externalChecker{Checker: c, q: q, name: Name(q.external.Prefix, c.NetworkType, c.Network), busy: make(chan struct{}, checkWorkers)}
	e.roster = q.external.roster(e.name)

	var jobs sync.WaitGroup
	defer jobs.Wait()
	sharing, stopSharing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSharing() // after the last answers
	jobs.Go(func() { q.shareSightings(sharing, e.Checker, e.roster) })
	jobs.Go(func() { e.sweep(ctx) })
	_ = broker.Persist(ctx, q.log, "receive checks from "+e.name, func() error {
		began := time.Now()
		err := e.receive(ctx)
		if ctx.Err() != nil {
			return err
		}
		e.roster.deafen(time.Now())
		if q.external.refusedWithin(time.Since(began)) != nil {
			// The checks whose answers were refused are back in the queue, with no delay.
			clock.Sleep(ctx, config.Backoff(c.NetworkType).Start)
		}
		return q.external.noteRefusal(q.external.count("receive", err))
	})
}

// receive runs checks until the subscription fails or ctx ends, and then finishes those in hand.
func (e *externalChecker) receive(ctx context.Context) error {
	opening, cancel := context.WithTimeout(ctx, broker.Timeout)
	subscription, err := e.q.external.Subscribe(opening, e.name)
	cancel()
	if err != nil {
		return err
	}
	defer subscription.Close()
	replies := &batch.Queue[Reply]{Size: math.MaxInt, Due: afterGathering[Reply], Send: func(replies []Reply) { e.send(subscription, replies) }}
	defer replies.Wait()
	var running sync.WaitGroup
	defer running.Wait()

	return subscription.Receive(ctx, func(deliveries ...Delivery) {
		e.roster.listen(time.Now())
		for _, d := range deliveries {
			e.busy <- struct{}{}
			running.Go(func() {
				defer func() { <-e.busy }()
				replies.Add(e.reply(ctx, d))
			})
		}
	})
}

func (e *externalChecker) reply(ctx context.Context, d Delivery) Reply {
	if ctx.Err() != nil {
		return Reply{Delivery: d} // for another poller
	}
	check, unreadable := decodeCheck(d.Body)
	if unreadable != nil {
		return e.decide(d, Outcome{Attempt: d.Attempt, Result: unreadable}, nil)
	}

	id, now := check.TransactionId, time.Now()
	attempt, known, surplus := e.roster.delivered(check, d, now)
	if surplus {
		e.q.log.Debug("dropped a second check of a transaction", "transaction", id, "queue", e.name)
		return Reply{Delivery: d, Done: true}
	}
	if wait := check.initialWait(now); d.Undelayed && !known && wait > 0 {
		e.roster.expect(id, expectation{copy: d.Copy, due: now.Add(wait)}, now)
		return Reply{Delivery: d, Delay: wait}
	}

	e.roster.expect(id, expectation{copy: d.Copy, nextAttempt: attempt + 1, due: now.Add(Lease)}, now)
	result := e.run(ctx, check)
	reply := e.decide(d, Outcome{TransactionID: id, Attempt: attempt, Result: result}, check)
	switch now := time.Now(); {
	case result == nil:
		e.roster.forget(id)
	case reply.Done: // the sweep brings it back, but not at once
		e.roster.forget(id)
		e.roster.expect(id, expectation{due: now}, now)
	default:
		e.roster.expect(id, expectation{copy: d.Copy, nextAttempt: attempt + 1, due: now.Add(reply.Delay)}, now)
	}
	return reply
}

func (e *externalChecker) decide(d Delivery, o Outcome, check *StatusCheck) Reply {
	o.Answer = e.policy(check, o.Result).Answer(o.Result, o.Attempt, rand.Float64())
	e.Report(o)
	return Reply{Delivery: d, Done: o.Answer.Action != retry.Nak, Delay: o.Answer.Delay}
}

func (e *externalChecker) send(subscription Subscription, replies []Reply) {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	if err := e.q.external.count("answer", subscription.Answer(ctx, replies)); e.q.external.noteRefusal(err) != nil {
		e.q.external.complaints.Do(func() { e.q.log.Warn("cannot answer checks, which will come late", "queue", e.name, "error", err) })
	}
}
