package planner

import (
	"cmp"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
	"github.com/batonrelay/baton/internal/store/live"
)

const gwei = 1_000_000_000

var key = record.Key{ChainID: 1, Address: common.Address{0xba}}

// history feeds the planner a script, and says in a line what each plan does.
// Gas costs 21 gwei at most, so a request of 1,000 gas costs 21,000 gwei.
type history struct {
	t     *testing.T
	now   time.Time
	state State
	task  Task
	last  Outcome
	index *live.Index

	// These are what the planner is told.
	mined, counter   uint64
	balance, spent   int64 // gwei
	tokens           map[common.Address]*big.Int
	baseFee          int64
	audit            *record.Audit
	unexplained      map[string][]*record.Unexplained
	owners           map[uint64]*record.Record
	replies          map[uint64]lifecycle.Reply
	chainErr, gasErr error
	signerErr        error
	// asked counts the questions, by type.
	asked  map[string]int
	logged []string
}

func newHistory(t *testing.T, task Task) *history {
	rules := lifecycle.Rules{EIP1559: true, RefusedFor: time.Minute}
	return &history{
		t: t, now: time.Unix(1_800_000_000, 0), task: task, index: live.NewIndex(), state: State{Key: key, Rules: rules, MaxInFlight: 100},
		balance: 1e9, baseFee: 10, audit: new(record.Audit), owners: map[uint64]*record.Record{}, asked: map[string]int{},
	}
}

func wei(gweis int64) *big.Int { return new(big.Int).Mul(big.NewInt(gweis), big.NewInt(gwei)) }

func (h *history) store(from live.Entry, to *record.Record) live.Entry {
	to.Position = from.Position()
	entry := live.Entry{Record: to, Revision: h.index.Position() + 1}
	require.NoError(h.t, h.index.Follow(to.Id, entry.Revision, func() (live.Entry, error) { return entry, nil }))
	return entry
}

// accept stores requests, whose data is their name.
func (h *history) accept(names string, edits ...func(*lifecycle.Request)) {
	for name := range strings.FieldsSeq(names) {
		request := lifecycle.Request{ID: name, Payload: &record.Payload{To: []byte{1}, Data: record.NewBytes([]byte(name)), GasLimit: 1000}}
		for _, edit := range edits {
			edit(&request)
		}
		h.store(live.Entry{}, lifecycle.Accept(request, key, h.state.Rules, h.now))
	}
}

// signed accepts requests and signs them, and then turns to another task.
func (h *history) signed(names string) {
	task := h.task
	h.accept(names)
	h.task = Assign{}
	h.step()
	h.task, h.last = task, Outcome{}
}

func (h *history) answer(question Question) (any, error) {
	h.asked[fmt.Sprintf("%T", question)]++
	switch q := question.(type) {
	case AskHead:
		return Head{Number: uint64(h.now.Unix()), BaseFee: wei(h.baseFee)}, Unreachable(h.chainErr)
	case AskNonce:
		return h.mined, nil
	case AskBalance:
		return wei(h.balance), nil
	case AskSpent:
		return lifecycle.Funds{Spent: wei(h.spent), Tokens: h.tokens}, nil
	case AskMarket:
		return lifecycle.Market{BaseFee: wei(h.baseFee), Tips: [4]*big.Int{wei(1), wei(1), wei(1), wei(1)}}, nil
	case AskGas:
		if q.Tx != nil && h.gasErr != nil {
			return Simulation{}, h.gasErr
		}
		return Simulation{Gas: 1000}, nil
	case AskAudit:
		return lifecycle.Counts{{Mined: h.mined, Pooled: h.mined}}, nil
	case AskCounter:
		return &record.NonceCounter{Next: h.counter}, nil
	case AskEvidence, AskScreening:
		return []lifecycle.Evidence{{Key: key, Audit: h.audit, Unexplained: h.unexplained}}, nil
	case AskOwner:
		return Owner{Record: h.owners[q.Nonce], Nonce: q.Nonce, Claimed: h.owners[q.Nonce] != nil}, nil
	case AskRecord:
		entry, _ := h.index.Get(q.ID)
		return entry, nil
	default:
		return nil, nil
	}
}

func (h *history) plan() (plan Plan) {
	seen := Seen{Line: h.index.Line(key), Last: h.last, Answers: map[Question]Answer{}}
	for {
		before := h.state
		h.state, plan = Next(before, h.task, seen, h.now)
		state, again := Next(before, h.task, seen, h.now)
		require.Equal(h.t, []any{h.state, plan}, []any{state, again}, "the same inputs give the same step")
		if len(plan.Ask) == 0 {
			return plan
		}
		for _, question := range plan.Ask {
			if _, known := seen.Answers[question]; !known {
				value, err := h.answer(question)
				seen.Answers[question] = Answer{value, err}
			}
		}
	}
}

// step carries out one plan, and describes it.
func (h *history) step() string {
	plan, did := h.plan(), []string(nil)
	h.task, h.last = plan.Next, Outcome{}
	for _, note := range plan.Log {
		h.logged = append(h.logged, fmt.Sprint(note.Message, note.Attrs))
	}
	if plan.Rewind != nil {
		h.counter, did = plan.Rewind.To, append(did, fmt.Sprint("rewind to ", plan.Rewind.To))
	}
	for _, d := range plan.Sign {
		did = append(did, fmt.Sprintf("sign %s at %d for %d", cmp.Or(d.Tx.Id, "a no-op"), d.Nonce, new(big.Int).Div(d.Attempt.Price.Fee(), wei(1))))
		if h.last.Err = h.signerErr; h.signerErr == nil {
			d.Attempt.Hash = fmt.Append(nil, d.Nonce, d.Attempt.Price.Fee())
			h.tokens = lifecycle.Funds{Tokens: h.tokens}.After(d.Cost).Tokens
			tx := lifecycle.Signed(d.Tx, d.Nonce, d.Attempt, h.now)
			tx.Id = cmp.Or(tx.Id, fmt.Sprint("filler", d.Nonce))
			h.last.Stored, h.counter = append(h.last.Stored, h.store(d.From, tx)), max(h.counter, d.Nonce+1)
		}
	}
	for _, w := range plan.Write {
		h.last.Stored = append(h.last.Stored, h.store(w.From, w.To))
		did = append(did, strings.TrimSuffix(fmt.Sprint(w.To.Id, " ", record.StatusName(w.To.Status), " ", w.To.Reason.String()[len("REASON_"):]), " UNSPECIFIED"))
	}
	for _, offer := range plan.Send {
		reply := cmp.Or(h.replies[offer.Tx.Nonce()], lifecycle.Reply{Answer: record.Answer_ANSWER_ACCEPTED})
		h.last.Replies, did = append(h.last.Replies, Reply{Offer: offer, Reply: reply}), append(did, "send "+offer.Tx.Id)
	}
	for range plan.Resubmit {
		did = append(did, "then Resubmit")
	}
	for _, job := range plan.Then {
		did = append(did, strings.Replace(fmt.Sprintf("then %T", job.Task), "planner.", "", 1))
	}
	switch {
	case plan.Next == nil:
		did = append(did, strings.TrimSuffix(fmt.Sprint("end ", plan.Err), " <nil>"))
	case plan.Wait == idleWait:
		did = append(did, "idle")
	case plan.Wait > 0:
		h.now, did = h.now.Add(plan.Wait), append(did, fmt.Sprint("wait ", plan.Wait))
	}
	return strings.Join(did, ", ")
}

// expect holds the next plans to a script.
func (h *history) expect(plans ...string) {
	h.t.Helper()
	for _, want := range plans {
		require.Equal(h.t, want, h.step())
	}
}
