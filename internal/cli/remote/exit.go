package remote

import (
	"fmt"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// The exit codes that tell a script what it may do next. Any other error is 1,
// and 2 is left out because Go exits with it on a panic.
const (
	exitReverted    = 3
	exitNotExecuted = 4
	exitUnknown     = 5
	exitTooLate     = 6
)

type exitError struct {
	error
	code int
}

// ExitCode is what kong exits with.
func (e exitError) ExitCode() int { return e.code }

func exit(code int, format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), code}
}

// outcome is nil for a final transaction that succeeded.
func outcome(tx *batonv1.Transaction) error {
	switch tx.Status {
	case record.Confirmed:
		return nil
	case record.Reverted:
		return exit(exitReverted, "the transaction is %s", statusLine(tx))
	case record.Failed, record.Canceled, record.Expired:
		return exit(exitNotExecuted, "the transaction is %s", statusLine(tx))
	default:
		return exit(exitUnknown, "this release does not know the final status %s", tx.Status)
	}
}
