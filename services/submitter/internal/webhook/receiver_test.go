package webhook

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/pkg/batonv1"
)

var (
	plainKey = strings.Repeat("k", minKeyLength)
	sample   = message{id: "id", body: []byte("{}")}
)

func receiverAt(t *testing.T, server *httptest.Server, key *config.Secret) *receiver {
	t.Cleanup(server.Close)
	r, err := newReceiver(&config.Notification{URL: strings.Replace(server.URL, "//", "//me:hunter2@", 1) + "/hunter2?key=hunter2", SigningKey: key})
	require.NoError(t, err)
	return r
}

func posted(t *testing.T, key *config.Secret) *http.Request {
	requests := make(chan *http.Request, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r
		w.WriteHeader(http.StatusNoContent)
	}))
	require.NoError(t, receiverAt(t, server, key).post(t.Context(), sample))
	return <-requests
}

func TestBothSignaturesVerify(t *testing.T) {
	standard, err := standardwebhooks.NewWebhookRaw([]byte(plainKey))
	require.NoError(t, err)

	header := posted(t, &config.Secret{Type: config.SecretPlain, Value: plainKey}).Header
	require.NoError(t, standard.Verify(sample.body, header))
	// From: printf '{}' | openssl dgst -sha256 -hmac "$key" -binary | base64
	assert.Equal(t, "PuiyMrANOKZRJWl7jKlpAtQy3VWOsUk5/9oHI2R+f4E=", header.Get("X-Signature"))

	encoded := encodedKeyPrefix + base64.StdEncoding.EncodeToString([]byte(plainKey))
	assert.NoError(t, standard.Verify(sample.body, posted(t, &config.Secret{Type: config.SecretPlain, Value: encoded}).Header))
}

func TestWithNoKeyOnlyTheURLAuthenticates(t *testing.T) {
	request := posted(t, nil)
	_, password, _ := request.BasicAuth()
	assert.Equal(t, []string{"hunter2", "/hunter2?key=hunter2", "id"}, []string{password, request.RequestURI, request.Header.Get("Webhook-Id")})
	assert.NotContains(t, request.Header, "X-Signature")
	assert.NotContains(t, request.Header, "Webhook-Signature")
}

func TestBadKeysAreRefusedWithoutBeingShown(t *testing.T) {
	for want, key := range map[string]config.Secret{
		"at least 32":            {Type: config.SecretPlain, Value: "hunter2"},
		"must be base64":         {Type: config.SecretPlain, Value: "whsec_hunter2!" + plainKey},
		"variable that it names": {Type: config.SecretEnv, Value: "hunter2"},
	} {
		_, err := newReceiver(&config.Notification{SigningKey: &key})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestFailuresAreNamedWithoutTheURL(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	closed := httptest.NewServer(nil)
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.RequestURI, http.StatusGone) })
	garbage := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = fmt.Fprintf(conn, "%s\r\n\r\n", r.RequestURI)
		_ = conn.Close()
	})

	servers := map[string]*httptest.Server{
		"HTTP 307, and redirects are not followed": httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect)),
		"HTTP 410":             httptest.NewServer(echo),
		"no valid HTTP answer": httptest.NewServer(garbage),
		"connection refused":   closed,
		"the TLS certificate is untrusted, expired or for another host": httptest.NewTLSServer(echo),
	}
	closed.Close() // last, so that none of the others is given its port
	for want, server := range servers {
		assert.EqualError(t, receiverAt(t, server, nil).post(t.Context(), sample), want)
	}
}

func TestASilentReceiverTimesOut(t *testing.T) {
	r := receiverAt(t, httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})), nil)
	r.client.Timeout = 50 * time.Millisecond
	assert.EqualError(t, r.post(t.Context(), sample), "no answer in time")
}

func TestEventIDsAreTheSameInEveryRelease(t *testing.T) {
	msg, err := newMessage(&batonv1.Transaction{Id: "tx", Sequence: 2, History: []*batonv1.Event{{}, {Time: &timestamppb.Timestamp{Seconds: 1}}}})
	require.NoError(t, err)
	assert.Equal(t, "cabddf4e-bc44-5656-864c-78ba07746bab", msg.id)
}
