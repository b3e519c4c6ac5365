package queue

import (
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// nakTick is the beat on which naks are sent. Every delayed nak pushes the
// consumer's one redelivery timer 10 ms out, so a steady trickle of them stalls
// all redelivery. Sent together they leave gaps, and since the beat is the wall
// clock's, the gaps of several pollers line up.
const nakTick = 100 * time.Millisecond

// naks holds delayed naks until the next beat.
type naks struct {
	mu      sync.Mutex
	waiting []nak

	quit, done chan struct{}
}

type nak struct {
	msg jetstream.Msg
	due time.Time
}

func startNaks() *naks {
	n := &naks{quit: make(chan struct{}), done: make(chan struct{})}
	go n.run()
	return n
}

// add has msg delivered again after delay, which includes its wait for the beat.
func (n *naks) add(msg jetstream.Msg, delay time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.waiting = append(n.waiting, nak{msg: msg, due: time.Now().Add(max(delay, 0))})
}

// stop sends the naks that are waiting.
func (n *naks) stop() {
	close(n.quit)
	<-n.done
}

func (n *naks) run() {
	defer close(n.done)
	defer n.flush()
	for {
		select {
		case <-n.quit:
			return
		case <-time.After(time.Until(time.Now().Truncate(nakTick).Add(nakTick))):
			n.flush()
		}
	}
}

func (n *naks) flush() {
	n.mu.Lock()
	waiting := n.waiting
	n.waiting = nil
	n.mu.Unlock()
	for _, nak := range waiting {
		_ = nak.msg.NakWithDelay(time.Until(nak.due)) // a lost nak comes back after ackWait
	}
}
