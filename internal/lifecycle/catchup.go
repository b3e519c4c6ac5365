package lifecycle

import (
	"cmp"
	"time"
)

const (
	// A head that stands still for quietBlocks, and for minQuiet, is on a chain that makes blocks only on demand.
	quietBlocks = 3
	minQuiet    = 5 * time.Second
	// slowBlockTime, which is Ethereum's, stands in for a network's average_blocktime_ms.
	slowBlockTime = 12 * time.Second
	// maxReadGap is the most of the time between two reads that counts as waiting. The rest was an outage.
	maxReadGap = 5 * time.Second
)

// CatchUp is the wait for the endpoints to show all that a rolled-back store has forgotten sending.
//
// A forgotten transaction that was not in the mempool had been mined by then. An endpoint that lags
// does not count it yet. So only a count from a block that is newer than the mempool's read is complete.
type CatchUp struct {
	// poolReadAt is when the mempool was first read, and readAt when it last was.
	poolReadAt, readAt time.Time
	waited             time.Duration
	// newest is the time of the newest head in the last read, and movedAt when that last changed.
	newest, movedAt time.Time
}

// Waits takes counts that were read after the mempool, and says what they must still wait for, or returns "".
// Silent is true if an endpoint gave none.
func (c *CatchUp) Waits(counts Counts, silent bool, rules Rules, now time.Time) string {
	c.waited += min(now.Sub(cmp.Or(c.readAt, now)), maxReadGap)
	c.poolReadAt, c.readAt = cmp.Or(c.poolReadAt, now), now
	_, high := counts.Range()
	if c.movedAt.IsZero() || !high.At.Equal(c.newest) {
		c.newest, c.movedAt = high.At, now
	}
	fresh := high.At.After(c.poolReadAt)
	quiet := now.Sub(c.movedAt) >= max(minQuiet, quietBlocks*cmp.Or(rules.BlockTime, slowBlockTime))
	switch {
	case c.waited >= restartPatience:
		return ""
	case !fresh && !quiet:
		return "a block from after " + c.poolReadAt.UTC().Format(time.RFC3339)
	case silent && (!fresh || c.waited < countPatience): // the head that stands still may be a stuck node's
		return "every endpoint to answer"
	default:
		return ""
	}
}
