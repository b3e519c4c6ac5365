package lifecycle

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// A store that is restored has forgotten what was signed since its backup. So a
// transaction from our key that no record explains may be one of our own requests.

const (
	// ErrInDoubt refuses a change to a request that may have been executed.
	ErrInDoubt Refusal = "the request may have been executed before the store was restored; resolve it first"
	// ErrNotInDoubt refuses to resolve any other.
	ErrNotInDoubt Refusal = "the request does not wait as a POSSIBLE_DUPLICATE"
)

// Evidence is what is known of one key's nonces that no record explains.
type Evidence struct {
	Key   record.Key
	Audit *record.Audit
	// Unexplained holds the transactions found so far, by their Call.
	Unexplained map[string][]*record.Unexplained
	// Nonces holds theirs.
	Nonces map[uint64]bool
	// Restored is true if the store has lately been restored from a backup.
	Restored bool
}

// Searching reports whether transactions that the store may have forgotten are still to be found.
func (of Evidence) Searching() bool {
	return slices.ContainsFunc(of.Audit.GetUnsearched(), of.mayBeForgotten)
}

// mayBeForgotten leaves out the past of a key that is new to the store, and nonces that no block has.
func (of Evidence) mayBeForgotten(span *record.NonceSpan) bool {
	return (span.From > 0 || of.Restored) && !span.Missing
}

// NewUnexplained returns the note to keep of a transaction, or nil if no request could match it.
func NewUnexplained(key record.Key, nonce uint64, spender *Spender, noticedAt time.Time) *record.Unexplained {
	call := spender.Call
	if call == nil || call.noop(key) {
		return nil // an authorization, or a no-op
	}
	extras := call.AuthorizationIDs()
	for _, hash := range call.BlobHashes {
		extras = append(extras, hash.Bytes())
	}
	return &record.Unexplained{
		Nonce: nonce, Hash: spender.Hash.Bytes(), Call: digest(call.To, call.Value, crypto.Keccak256(call.Data), extras),
		To: call.To, Value: call.Value, NoticedAt: timestamppb.New(noticedAt),
	}
}

func (c Call) noop(key record.Key) bool {
	return bytes.Equal(c.To, key.Address[:]) && len(c.Value)+len(c.Authorizations) == 0 && (len(c.Data) == 0 || string(c.Data) == PrivateNoopData)
}

func digest(to, value, dataSum []byte, extras [][]byte) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%x %x %x %x", to, value, dataSum, extras))
	return sum[:]
}

// Lookalike is an unexplained transaction that makes the call of a request.
type Lookalike struct {
	*record.Unexplained
	Key record.Key
	// Version is the payload that it matches.
	Version uint32
}

// FindLookalike returns the first, or nil.
func FindLookalike(tx *record.Record, evidence []Evidence) *Lookalike {
	for _, of := range evidence {
		if len(of.Unexplained) == 0 {
			continue
		}
		for i, p := range slices.Backward(tx.GetEvm().Payloads) {
			call := digest(p.To, p.Value, p.Data.Sum(), slices.Concat(p.Authorizations, p.BlobHashes))
			if matches := of.Unexplained[string(call)]; len(matches) > 0 {
				return &Lookalike{matches[0], of.Key, uint32(i + 1)}
			}
		}
	}
	return nil
}

// Screen returns why an unsigned request may have been executed already, or nil.
// Such a request is neither signed nor given up.
func Screen(tx *record.Record, evidence []Evidence) *Obstacle {
	if tx.GetEvm().SendAnyway {
		return nil
	}
	if found := FindLookalike(tx, evidence); found != nil {
		return &Obstacle{Cause: record.ParkingCause_PARKING_CAUSE_LOOKALIKE, Lookalike: found.Hash, Message: fmt.Sprintf(
			"%#x, at nonce %d of %s, makes the same call and no record explains it; say whether that was this request with baton tx resolve",
			found.Hash, found.Nonce, found.Key.Address)}
	}
	for _, of := range evidence {
		if message := cmp.Or(unsearched(tx, of), overtaken(tx, of)); message != "" {
			return &Obstacle{Cause: record.ParkingCause_PARKING_CAUSE_UNSEARCHED, Message: message}
		}
	}
	return nil
}

// MayHaveRun says why an unsigned request may not be ended as never executed, or returns "".
// That goes further than Screen: it waits for the search even if the request has no request_id.
func MayHaveRun(tx *record.Record, evidence []Evidence) string {
	if obstacle := Screen(tx, evidence); obstacle != nil {
		return obstacle.Message
	}
	for _, of := range evidence {
		switch {
		case tx.GetEvm().SendAnyway:
		case of.Audit.GetUncheckedAt() != nil && tx.RequestId != "":
			return "it may repeat one from before a restart, and the key's nonce has not been read since"
		case of.Searching():
			return fmt.Sprintf("the transactions of %s that no record explains are still being found", of.Key.Address)
		}
	}
	return ""
}

func unsearched(tx *record.Record, of Evidence) string {
	accepted := tx.CreatedAt.AsTime()
	if at := of.Audit.GetUncheckedAt(); at != nil && accepted.Before(at.AsTime()) {
		return "it is from before a restart, and the key's nonce has not been read since"
	}
	for _, span := range of.Audit.GetUnsearched() {
		// It cannot have run before it was accepted.
		tooEarly := span.UsedBefore != nil && span.UsedBefore.AsTime().Before(accepted.Add(-ClockMargin))
		// But a repeat was first accepted at a time that the store has forgotten.
		mayRepeat := tx.RequestId != "" && of.mayBeForgotten(span) && !span.Listed
		if accepted.Before(span.NoticedAt.AsTime()) && !tooEarly || mayRepeat {
			return fmt.Sprintf("%s has used nonces from %d that no record explains, and their transactions are not found yet", of.Key.Address, span.From)
		}
	}
	return ""
}

// overtaken says why an update may be older than one that the store has forgotten sending.
func overtaken(tx *record.Record, of Evidence) string {
	if tx.SupersedeKey == "" {
		return ""
	}
	for _, notes := range of.Unexplained {
		for _, note := range notes {
			if bytes.Equal(note.To, tx.LatestPayload().To) && tx.CreatedAt.AsTime().Before(note.NoticedAt.AsTime()) {
				return fmt.Sprintf("%s has made a call to the same address that no record explains, and that may be a newer update", of.Key.Address)
			}
		}
	}
	return ""
}

// InDoubt reports whether a request is parked because it may have been executed.
func InDoubt(tx *record.Record) bool {
	cause := tx.GetEvm().GetParking().GetCause()
	return cause == record.ParkingCause_PARKING_CAUSE_LOOKALIKE || cause == record.ParkingCause_PARKING_CAUSE_UNSEARCHED
}

// ResolveExecuted ends a request on an operator's word that a lookalike was its
// execution. That must be at final depth. Claimed is true if a record owns its nonce.
func ResolveExecuted(tx *record.Record, found *Lookalike, claimed bool, in *record.Inclusion, now time.Time) *record.Record {
	nonce := &found.Nonce
	if claimed {
		nonce = nil
	}
	in.PayloadVersion = found.Version
	return adopt(tx, found.Key.Address, nonce, in, now)
}

// ResolveUnexecuted sends or cancels a request on an operator's word that it has not
// been executed. Saying so twice changes nothing.
func ResolveUnexecuted(tx *record.Record, send bool, now time.Time) (*record.Record, error) {
	switch {
	case send && tx.GetEvm().GetSendAnyway(), !send && tx.Status == record.Canceled:
		return nil, nil
	case !InDoubt(tx):
		return nil, ErrNotInDoubt
	case !send:
		return cancel(tx.Clone(), now), nil
	}
	// The key's worker takes it out of parking, in its turn.
	next := unblock(tx.Clone())
	next.GetEvm().SendAnyway, next.GetEvm().Parking = true, new(record.Parking)
	return emit(next, batonv1.EventKind_EVENT_KIND_RELEASED, "an operator said to send it", now), nil
}

// Adopt ends an unsigned request whose call one of its relayer's keys has already made, in a
// transaction that is at final depth. It returns nil for any other call.
//
// That happens when the store is restored from a backup that is behind the
// chain, and has forgotten signing it.
func Adopt(tx *record.Record, from common.Address, nonce uint64, call Call, in *record.Inclusion, now time.Time) *record.Record {
	if tx.Signed() || tx.Final() {
		return nil
	}
	in.PayloadVersion = VersionOf(tx, &call)
	if in.PayloadVersion == 0 {
		return nil
	}
	return adopt(tx, from, &nonce, in, now)
}

// adopt takes no nonce if another record owns it.
func adopt(tx *record.Record, from common.Address, nonce *uint64, in *record.Inclusion, now time.Time) *record.Record {
	next := tx.Clone()
	in.SeenAt = timestamppb.New(now)
	next.GetEvm().Nonce, next.GetEvm().Inclusion, next.MinedAt = nonce, in, in.SeenAt
	next.GetEvm().From = from.Bytes()
	outcome := executed(next, in)
	if in.Success {
		outcome.Message = "executed before the store was restored"
	}
	return finish(next, outcome, now)
}

// Explains reports whether a transaction is one of a record's attempts, or makes its call.
func Explains(tx *record.Record, spender *Spender) bool {
	return Attribute(&record.Inclusion{Hash: spender.Hash.Bytes()}, tx) || VersionOf(tx, spender.Call) != 0
}

// VersionOf returns the latest version of a payload that makes a call, or 0.
func VersionOf(tx *record.Record, call *Call) (version uint32) {
	for i, payload := range tx.GetEvm().Payloads {
		if call != nil && bytes.Equal(call.To, payload.To) && bytes.Equal(call.Value, payload.Value) && payload.Data.Holds(call.Data) &&
			slices.EqualFunc(call.AuthorizationIDs(), payload.Authorizations, bytes.Equal) &&
			slices.EqualFunc(call.BlobHashes, payload.BlobHashes, func(a common.Hash, b []byte) bool { return bytes.Equal(a[:], b) }) {
			version = uint32(i + 1)
		}
	}
	return version
}
