package oz

import (
	"strings"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

var speedNames = map[batonv1.Speed]string{
	batonv1.Speed_SPEED_SAFE_LOW: "safeLow",
	batonv1.Speed_SPEED_AVERAGE:  "average",
	batonv1.Speed_SPEED_FAST:     "fast",
	batonv1.Speed_SPEED_FASTEST:  "fastest",
}

// statusName reads REVERTED as "failed", as OpenZeppelin Relayer reports a revert.
// Its clients know no other word for it, and would poll for ever.
func statusName(status batonv1.TransactionStatus) string {
	if status == record.Reverted {
		status = record.Failed
	}
	return strings.ToLower(record.StatusName(status))
}

// Statuses returns those of Baton's statuses that read as name, in any case.
func Statuses(name string) (statuses []batonv1.TransactionStatus) {
	for number := range batonv1.TransactionStatus_name {
		if status := batonv1.TransactionStatus(number); number != 0 && strings.EqualFold(statusName(status), name) {
			statuses = append(statuses, status)
		}
	}
	return statuses
}
