package trouble

import (
	"cmp"

	"github.com/batonrelay/baton/pkg/batonv1"
)

// What to do about the troubles that no one transaction has.
const (
	HeldAdvice      = "Requests are accepted, but none is signed. Once the store agrees with the chain, restart without --hold-signing."
	HistoryAdvice   = "The submitter's log says what is wrong with the history database. Live transactions go on, but a request whose request_id cannot be checked is refused."
	NetworkAdvice   = "Restore one of its endpoints. If the outage lasts, the circuit breaker may give requests up."
	StoreFullAdvice = "New requests are refused, and those accepted go on. Baton prunes to make room. If this lasts, raise the limit."
)

// PausedAdvice says how a pause ends.
func PausedAdvice(inConfig bool) string {
	if inConfig {
		return "It refuses new requests. To resume it, remove paused from its configuration."
	}
	return "It refuses new requests, and finishes those that it has. Resume it when you are ready."
}

// UnexplainedAdvice is for a key that has sent what no record explains.
func UnexplainedAdvice(address string) string {
	return "That is expected after a restore. Otherwise something else uses " + address + ", and the key may have leaked."
}

// Hold is the words for a reason that holds transactions up.
type Hold struct {
	// Urgent is true if they cannot go on until someone acts.
	Urgent bool
	// State follows "payouts has 3 transactions".
	State, Advice string
}

// HoldOf returns the words for a reason.
func HoldOf(reason batonv1.Reason) Hold {
	return cmp.Or(holds[reason], Hold{false, "held up", "Open the oldest to see why."})
}

var holds = map[batonv1.Reason]Hold{
	batonv1.Reason_REASON_INSUFFICIENT_FUNDS: {true, "that it cannot pay for", "Send coins to the key, or cancel the request that costs too much."},
	batonv1.Reason_REASON_SIGNER_UNAVAILABLE: {true, "waiting for the signer", "Bring the signer back. Signing then resumes by itself."},
	batonv1.Reason_REASON_POSSIBLE_DUPLICATE: {true, "that may have been paid already", "Compare each with your books, and resolve it. Only one whose transaction is not found yet may go on by itself."},
	batonv1.Reason_REASON_GAS_PRICE_CAP:      {true, "held by the price cap", "If the price is real, raise gas_price_cap or wait. If it is not, replace the endpoint."},
	batonv1.Reason_REASON_NONCE_TOO_FAR:      {true, "beyond a wide nonce gap", "Replace the endpoint that gave too high a nonce. Then run baton relayer repair."},
	batonv1.Reason_REASON_SPEND_LIMIT:        {false, "held by the spend limit", "Wait, or raise spend_limit. If you did not expect this, pause the relayer and read what it sent."},
	batonv1.Reason_REASON_CHAIN_UNAVAILABLE:  {false, "waiting for the chain", "Restore one of the network's endpoints. Baton keeps trying."},
	batonv1.Reason_REASON_NODE_BUSY:          {false, "that the node has no room for", "Baton keeps trying. If this lasts, add an endpoint or lower max_in_flight."},
	batonv1.Reason_REASON_UNDERPRICED:        {false, "priced too low for the node", "Baton raises the fee by itself. Bump the oldest to do so now."},
	batonv1.Reason_REASON_REFUSED_BY_NODE:    {false, "that nodes refuse", "Read the node's words. Do not send it again while it is live, since it may yet land."},
	batonv1.Reason_REASON_SIMULATION_ERROR:   {false, "that cannot be simulated", "Baton keeps trying. If this lasts, check the endpoint or cancel the request."},
}
