package evm

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/ethereum/go-ethereum/rpc"
)

// maxWords is how much of a node's or a contract's text is kept.
const maxWords = 256

var (
	// errNull is a null answer. Another endpoint may know better.
	errNull = errors.New("the node does not have it")
	// errPartial is an answer without something that every real one has.
	errPartial = errors.New("the answer is incomplete or is for something else")
)

// verdict is an error that is the node's real answer, so no other endpoint is asked.
type verdict struct{ error }

func (v verdict) Unwrap() error { return v.error }

// scrubbed is an error whose text is safe to log and store.
type scrubbed struct {
	text  string
	cause error
}

func (s scrubbed) Error() string { return s.text }
func (s scrubbed) Unwrap() error { return s.cause }

// newScrubber hides the parts of a URL that may be a credential. Providers
// repeat them in their errors.
func newScrubber(raw string) *strings.Replacer {
	const minSecret = 6
	u, err := url.Parse(raw)
	if err != nil {
		return strings.NewReplacer(raw, "…")
	}
	password, _ := u.User.Password()
	parts := strings.FieldsFunc(u.Path+"/"+u.EscapedPath()+"/"+u.RawQuery, func(r rune) bool { return strings.ContainsRune("/&=", r) })
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	parts = append(parts, u.User.Username(), password)
	if u.User != nil { // as the Authorization header has them
		parts = append(parts, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
	// Longest first, or a part that begins another would leave the rest of it showing.
	slices.SortFunc(parts, func(a, b string) int { return len(b) - len(a) })
	pairs := []string{raw, "…"}
	for _, part := range parts {
		if len(part) >= minSecret {
			pairs = append(pairs, part, "…")
		}
	}
	return strings.NewReplacer(pairs...)
}

func (e *endpoint) scrub(err error) error { return scrub(e.scrubber, err) }

func scrub(scrubber *strings.Replacer, err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the URL
	}
	return scrubbed{text: printable(scrubber.Replace(err.Error())), cause: err}
}

// printable makes text from outside fit for a record, a log and a terminal.
func printable(text string) string {
	var clean strings.Builder
	for _, r := range text {
		if clean.Len() >= maxWords {
			return clean.String() + "…"
		}
		if !unicode.IsPrint(r) {
			r = ' '
		}
		clean.WriteRune(r)
	}
	return strings.TrimSpace(clean.String())
}

// fromNode reports whether err is a JSON-RPC error, as opposed to no answer.
func fromNode(err error) bool {
	_, ok := errors.AsType[rpc.Error](err)
	return ok
}

func mentions(err error, phrases ...string) bool {
	if err == nil {
		return false
	}
	// Scrubbing may have hidden or cut off the words that matter.
	if failure, ok := errors.AsType[rpc.Error](err); ok {
		err = failure
	}
	text := strings.ToLower(err.Error())
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// unsupported reports whether an endpoint lacks a method. Some say so by HTTP status.
func unsupported(err error) bool {
	const methodNotFound = -32601
	if failure, ok := errors.AsType[rpc.Error](err); ok && failure.ErrorCode() == methodNotFound {
		return true
	}
	return mentions(err, "method") && mentions(err, "not found", "not supported", "unsupported", "not available", "not allowed", "does not exist")
}

// rateLimited reports a provider's refusal, which may come inside HTTP 200.
func rateLimited(err error) bool {
	if failure, ok := errors.AsType[rpc.HTTPError](err); ok {
		return failure.StatusCode == http.StatusTooManyRequests
	}
	return mentions(err, "rate limit", "rate-limit", "too many requests", "request limit", "request rate", "compute units", "quota")
}

// lacksState reports that a node has no state for the block that was named.
func lacksState(err error) bool {
	return fromNode(err) && mentions(err, "header not found", "unknown block", "block not found", "missing trie node", "historical state", "pruned", "outofrange")
}

// blames reports whether an error counts against an endpoint's health.
func blames(err error) bool {
	return !errors.Is(err, errNull) && !unsupported(err) && !lacksState(err)
}

// tells ranks failures by how much they say about the chain, as opposed to the
// endpoint, so that a broken endpoint cannot hide a working one's "no".
func tells(err error) int {
	switch {
	case errors.Is(err, errNull), lacksState(err), indexing(err):
		return 3
	case Answered(err):
		return 2
	case fromNode(err):
		return 1
	default:
		return 0
	}
}

// refusesBatch reports whether a smaller batch might do better. Providers show
// their limit by a status, by one error in place of the list, or by a short list.
func refusesBatch(err error, calls []rpc.BatchElem) bool {
	if failure, ok := errors.AsType[rpc.HTTPError](err); ok {
		return failure.StatusCode == http.StatusBadRequest || failure.StatusCode == http.StatusRequestEntityTooLarge || mentions(err, "batch")
	}
	if err != nil {
		_, notAList := errors.AsType[*json.UnmarshalTypeError](err)
		return notAList
	}
	return slices.ContainsFunc(calls, func(call rpc.BatchElem) bool {
		return errors.Is(call.Error, rpc.ErrMissingBatchResponse) ||
			mentions(call.Error, "batch", "response too large") && !mentions(call.Error, "execution reverted")
	})
}
