package webhook

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/batonrelay/baton/pkg/batonv1"
	"github.com/batonrelay/baton/services/submitter/internal/oz"
)

// message is one event, ready to post.
type message struct {
	id   string
	body []byte
}

// envelope is OpenZeppelin Relayer's notification.
type envelope struct {
	ID        string    `json:"id"`
	Event     string    `json:"event"`
	Payload   payload   `json:"payload"`
	Timestamp time.Time `json:"timestamp"`
}

type payload struct {
	Type string `json:"payload_type"`
	oz.TransactionResponse
	Sequence uint64 `json:"baton_sequence"`
	Kind     string `json:"baton_event"`
}

// newMessage describes a transaction's latest event. It depends on nothing else,
// so a redelivery is the same message.
func newMessage(tx *batonv1.Transaction) (message, error) {
	var event *batonv1.Event
	if n := len(tx.History); n > 0 {
		event = tx.History[n-1]
	}
	at := event.GetTime().AsTime()
	// The time tells apart events to which a restored store gave one sequence.
	// Receivers remember ids, so no release may derive them differently.
	id := uuid.NewSHA1(uuid.NameSpaceURL, fmt.Appendf(nil, "baton:%s:%d:%d", tx.Id, tx.Sequence, at.UnixNano())).String()
	body, err := json.Marshal(envelope{
		ID: id, Event: "transaction_update", Timestamp: at,
		Payload: payload{
			Type: "transaction", TransactionResponse: oz.Transaction(tx),
			Sequence: tx.Sequence, Kind: strings.TrimPrefix(event.GetKind().String(), "EVENT_KIND_"),
		},
	})
	return message{id: id, body: body}, err
}
