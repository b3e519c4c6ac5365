package signer

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
)

// unreachable returns the part of an HTTP client's error that is safe to show, or
// nil if it knows of none. The whole error quotes the URL, and may quote a reply.
func unreachable(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errNoAnswer
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return cause
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return cause
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the connection was closed")
	}
	for _, cause := range []error{context.Canceled, http.ErrSchemeMismatch} {
		if errors.Is(err, cause) {
			return cause
		}
	}
	return nil
}

var (
	errNoAnswer   = errors.New("no answer in time")
	errUnreadable = errors.New("the request failed, or its answer could not be read")
)
