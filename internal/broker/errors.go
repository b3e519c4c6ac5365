package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

var (
	// ErrConflict means that a compare-and-set did not apply. A cluster also says
	// so with no rival writer, so read again before concluding anything.
	ErrConflict = errors.New("write conflict")
	// ErrFull means that JetStream has no room for a write.
	ErrFull = errors.New("the store is full")
	// ErrUnavailable means that JetStream gave no usable answer. A write may
	// still have been applied.
	ErrUnavailable = errors.New("the store is unavailable")
)

// Codes of the JetStream API.
const (
	codeAccountResources   = 10002
	codeServerResources    = 10023
	codeStorageResources   = 10047
	codeWrongLastSequence  = 10071
	codeStoreFailed        = 10077
	codeWrongLastInCluster = 10164
)

// Classify wraps an error from JetStream in one of this package's errors.
func Classify(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		switch api.ErrorCode {
		case codeWrongLastSequence, codeWrongLastInCluster:
			return ErrConflict
		case codeAccountResources, codeServerResources, codeStorageResources:
			return fmt.Errorf("%w: %w", ErrFull, err)
		case codeStoreFailed:
			if strings.Contains(api.Description, "exceeded") || strings.Contains(api.Description, "no space") {
				return fmt.Errorf("%w: %w", ErrFull, err)
			}
		default:
		}
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
