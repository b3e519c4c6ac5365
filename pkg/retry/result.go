package retry

import "errors"

// ErrNotYetFinal matches every [NotYetFinal] under [errors.Is].
var ErrNotYetFinal = errors.New("not yet final")

// NotYetFinal is the result of a check that worked and found the transaction
// still under way. It is a wait, not a failure.
type NotYetFinal struct {
	WaitingFor string
}

func (e NotYetFinal) Error() string { return "not yet final: waiting for " + e.WaitingFor }

// Is reports whether target is [ErrNotYetFinal].
func (NotYetFinal) Is(target error) bool { return target == ErrNotYetFinal }

// Abort is the result of a check that no retry can help.
type Abort struct {
	Err error
}

func (e Abort) Error() string { return describe(e.Err, "aborted") }
func (e Abort) Unwrap() error { return e.Err }

// Failure is the result of a failed check that knows its place in a run of failures.
type Failure struct {
	Err error
	// Preceding is how many checks in a row failed before this one.
	Preceding int
}

func (e Failure) Error() string { return describe(e.Err, "failed") }
func (e Failure) Unwrap() error { return e.Err }

func describe(cause error, otherwise string) string {
	if cause == nil {
		return otherwise
	}
	return cause.Error()
}
