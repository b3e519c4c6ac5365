package evm

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/lifecycle"
	"github.com/batonrelay/baton/internal/record"
)

const sendRaw = "eth_sendRawTransaction"

// withPrivate returns a chain and its one public endpoint, which takes everything.
func withPrivate(t *testing.T, relays ...*provider) (*Chain, *provider) {
	public, network := answering(t, "0x7"), testNetwork()
	public.answer(sendRaw, common.Hash{1})
	for _, relay := range relays {
		network.EVM.PrivateRPCURLs = append(network.EVM.PrivateRPCURLs, relay.first())
	}
	return dial(t, network, public.first()), public
}

func TestNoAnswerOfAPrivateEndpointLeadsToAPublicOne(t *testing.T) {
	t.Parallel()
	says := func(words string) func(*provider) { return func(p *provider) { p.answer(sendRaw, refusal(words)) } }
	for name, tc := range map[string]struct {
		spoil func(*provider)
		want  record.Answer
	}{
		"down":          {func(p *provider) { p.intercept(respond(http.StatusBadGateway, "")) }, record.Answer_ANSWER_AMBIGUOUS},
		"another chain": {func(p *provider) { p.answer("eth_chainId", "0x5") }, record.Answer_ANSWER_AMBIGUOUS},
		"no chain id":   {func(p *provider) { p.answer("eth_chainId", refusal("no")) }, record.Answer_ANSWER_ACCEPTED},
		"rejects":       {says("intrinsic gas too low"), record.Answer_ANSWER_REJECTED},
		"out of turn":   {says("invalid nonce"), record.Answer_ANSWER_BUSY},
		"broken":        {says("internal server error"), record.Answer_ANSWER_AMBIGUOUS},
		"has it":        {says("already known"), record.Answer_ANSWER_ACCEPTED},
	} {
		relays := []*provider{newProvider(t, nil), newProvider(t, nil)}
		for _, relay := range relays {
			relay.answer(sendRaw, common.Hash{1})
			tc.spoil(relay)
		}
		chain, public := withPrivate(t, relays...)
		replies := chain.Send(t.Context(), slices.Repeat([]Offer{{Raw: []byte{1}, Refused: true, Stuck: true}}, 2))
		require.Len(t, replies, 2)
		assert.Equal(t, tc.want, replies[1].Answer, name)
		assert.False(t, replies[1].Refused, name)
		assert.Zero(t, public.httpRequests(), name)

		assert.Equal(t, record.Answer_ANSWER_ACCEPTED, chain.Send(t.Context(), []Offer{{Raw: []byte{1}, Public: true}})[0].Answer, name)
		assert.Equal(t, 1, public.count(sendRaw), name)
	}
}

func TestWhatAPrivateEndpointHoldsCountsAsPooled(t *testing.T) {
	t.Parallel()
	for claim, want := range map[any]uint64{"0x9": 9, "0x2": 7, "0x3b9aca01": 7, "many": 7} {
		relay := newProvider(t, nil)
		relay.answer(getNonce, claim)
		chain, public := withPrivate(t, answering(t, "0x7"), relay)
		public.answer("eth_getBlockByNumber", map[string]any{"number": "0x1", "hash": common.Hash{1}, "timestamp": "0x64"})
		counts, err := chain.Counts(t.Context(), common.Address{1})
		require.NoError(t, err)
		assert.Equal(t, lifecycle.Counts{{Mined: 7, Pooled: want, At: time.Unix(100, 0)}}, counts, claim)
		assert.Empty(t, chain.Private.Endpoints()[1].LastError, "it need not know")
	}
}
