package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// operator follows the procedure in docs/backup.md, with the NATS CLI.
type operator struct {
	*rig.Stack
	t        *testing.T
	folder   string
	requests map[string]*batonv1.SendTransactionRequest
}

func newOperator(t *testing.T, options rig.Options) *operator {
	options.NATS, options.Policies = 1, rig.Keys{"max_in_flight": 1}
	return &operator{start(t, options), t, filepath.Join(t.TempDir(), "backup"), make(map[string]*batonv1.SendTransactionRequest)}
}

// pay sends a named request, or repeats it.
func (o *operator) pay(name string) *transaction {
	if o.requests[name] == nil {
		o.requests[name] = rig.Request(name, rig.Payment())
	}
	return o.Submit(o.requests[name])
}

func (o *operator) nats(format string, args ...any) {
	shell(o.t, "nats --server "+o.NATSURL+" "+fmt.Sprintf(format, args...))
}

func (o *operator) backUp() { o.nats("stream backup BATON_RECORDS %s --no-progress", o.folder) }

func (o *operator) restoreHeld() {
	services := []*rig.Service{o.Submitters[0], o.Pollers[0]}
	for _, service := range services {
		require.Zero(o.t, service.Stop())
	}
	for stream := range strings.FieldsSeq("BATON_RECORDS BATON_CHECKS BATON_COMMANDS") {
		o.nats("stream rm --force %s", stream)
	}
	o.nats("stream restore %s --no-progress", o.folder)
	for _, service := range services {
		service.Args = append(service.Args, "--hold-signing")
		service.Start()
		service.AwaitReady()
	}
}

func (o *operator) reconcile() (executed, unmatched []string) {
	response, err := o.RepairNonces(o.Ctx(), &batonv1.RepairNoncesRequest{RelayerId: rig.Relayer})
	require.NoError(o.t, err)
	for _, report := range response.Repairs {
		assert.Zero(o.t, report.Unsettled)
		executed, unmatched = append(executed, report.ExecutedIds...), append(unmatched, report.UnmatchedHashes...)
	}
	return executed, unmatched
}

func (o *operator) release() {
	for _, service := range []*rig.Service{o.Submitters[0], o.Pollers[0]} {
		service.Args = service.Args[:len(service.Args)-1]
		service.Restart()
	}
}

func TestARestoreThatIsBehindTheChainPaysNobodyTwice(t *testing.T) {
	o := newOperator(t, rig.Options{})
	o.MineUntil(o.pay("finished"), confirmed)
	o.Await(o.pay("signed"), submitted)
	o.pay("unsigned")
	o.backUp()
	feed, err := o.WatchTransactions(o.Ctx(), new(batonv1.WatchTransactionsRequest))
	require.NoError(t, err)
	_, err = feed.Header()
	require.NoError(t, err)
	for _, name := range []string{"signed", "unsigned", "after the backup"} {
		o.MineUntil(o.pay(name), confirmed)
	}
	event, err := feed.Recv()
	require.NoError(t, err)

	o.restoreHeld()
	require.Equal(t, pending, o.pay("unsigned").Status)
	executed, unmatched := o.reconcile()
	assert.Equal(t, []string{o.pay("unsigned").Id}, executed)
	assert.Len(t, unmatched, 1, "the store has never heard of the last")

	replayed, unpaid := o.pay("after the backup"), o.pay("new")
	executed, unmatched = o.reconcile()
	assert.Equal(t, []string{replayed.Id}, executed)
	assert.Empty(t, unmatched)
	assert.Equal(t, pending, o.Now(unpaid).Status)

	o.release()
	for name := range o.requests {
		assert.Equal(t, 1, o.Paid(o.MineUntil(o.pay(name), confirmed)), name)
	}
	assert.EqualValues(t, len(o.requests), o.Chain.Nonce(o.Key.Address))

	feed, err = o.WatchTransactions(o.Ctx(), &batonv1.WatchTransactionsRequest{ResumeToken: event.ResumeToken})
	require.NoError(t, err)
	_, err = feed.Recv()
	refused(t, err, codes.OutOfRange, "RESUME_TOKEN_EXPIRED")
}

func TestARestoreThatHasForgottenAReplacement(t *testing.T) {
	o := newOperator(t, rig.Options{})
	tx, behind, version := o.Await(o.pay("replaced"), submitted), o.pay("behind it"), rig.Payment()
	o.backUp()
	_, err := replace(o.Stack, tx, version)
	require.NoError(t, err)
	paid := o.MineUntil(o.AwaitAttempt(tx, 2), confirmed)
	o.MineUntil(behind, confirmed)

	o.restoreHeld()
	checked, err := o.CheckNow(o.Ctx(), &batonv1.CheckNowRequest{Id: tx.Id})
	require.NoError(t, err)
	assert.Contains(t, checked.Message, "--hold-signing", "it looks like a stranger's, and must not be FAILED")
	_, err = o.CancelTransaction(o.Ctx(), &batonv1.CancelTransactionRequest{Id: behind.Id})
	assert.ErrorContains(t, err, "already CONFIRMED", "CANCELED would let its caller pay again")

	_, unmatched := o.reconcile()
	assert.Equal(t, []string{paid.Hash}, unmatched)
	_, err = replace(o.Stack, tx, version)
	require.NoError(t, err)
	assert.Equal(t, paid.Hash, o.Await(tx, confirmed).Hash)
	assert.Equal(t, canceled, cancel(o.Stack, o.pay("never paid")).Status)
}

func TestARestoreMatchesARepeatThatWasGivenAnotherKeyOfThePool(t *testing.T) {
	o := newOperator(t, rig.Options{Signers: 2})
	first := o.Await(o.pay("first"), submitted)
	second := o.Await(o.pay("second"), submitted)
	o.MineUntil(first, confirmed)
	o.MineUntil(second, confirmed)
	o.backUp()
	o.Await(o.pay("on the first key"), submitted)
	paid := o.MineUntil(o.pay("on the second"), confirmed)

	o.restoreHeld()
	require.NotEqual(t, paid.GetEvm().From, o.pay("on the second").GetEvm().From)
	executed, _ := o.reconcile()
	assert.Equal(t, []string{paid.Id}, executed)
	assert.Equal(t, paid.GetEvm().From, o.Now(paid).GetEvm().From)
}
