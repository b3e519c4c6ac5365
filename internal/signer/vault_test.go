package signer_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/internal/signer"
)

// These tests cover the answers that a real Vault cannot be made to give, and
// namespaces, which only its paid editions have. e2e/integration has a real one.

const (
	loginRoute  = "POST /v1/auth/approle/login"
	secretRoute = "GET /v1/kv/data/team/key"
)

type routes = map[string]http.HandlerFunc

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func secretWith(fields string) http.HandlerFunc {
	return answer(200, `{"data": {"data": {`+fields+`}}}`)
}

func startVault(t *testing.T, changes routes) *httptest.Server {
	all := routes{loginRoute: answer(200, `{"auth": {"client_token": "planted-token"}}`), secretRoute: secretWith(`"value": "` + testKey + `"`)}
	maps.Copy(all, changes)
	mux := http.NewServeMux()
	for route, handler := range all {
		mux.Handle(route, handler)
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

func openVault(address string) (signer.Signer, error) {
	return signer.Open(config.Signer{ID: "main", Vault: &config.VaultSigner{
		Address: address, Namespace: "ops", MountPoint: "kv", KeyName: "team/key",
		RoleID: config.Secret{Type: config.SecretPlain, Value: "planted-role"}, SecretID: config.Secret{Type: config.SecretPlain, Value: "planted-secret\r\n"},
	}})
}

func TestVaultIsAskedInTheNamespace(t *testing.T) {
	server := startVault(t, routes{
		loginRoute: func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			assert.JSONEq(t, `{"role_id": "planted-role", "secret_id": "planted-secret"}`, string(body))
			assert.Equal(t, "ops", r.Header.Get("X-Vault-Namespace"))
			answer(200, `{"auth": {"client_token": "t"}}`)(w, r)
		},
		secretRoute: func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "ops", r.Header.Get("X-Vault-Namespace"))
			secretWith(`"value": "0x`+testKey+`\n"`)(w, r)
		},
	})
	s, err := openVault(server.URL + "/")
	require.NoError(t, err)
	assert.Equal(t, testAddress, s.Address())
}

func TestVaultErrorsGiveTheCauseAndNoSecret(t *testing.T) {
	for want, changes := range map[string]routes{
		`HTTP 400: "no [redacted]; nor [redacted]"`: {loginRoute: answer(400, `{"errors": ["no planted-secret", "nor planted-role"]}`)},
		"HTTP 502 Bad Gateway":                      {loginRoute: answer(502, "<html>planted-secret")},
		"the answer holds no token":                 {loginRoute: answer(200, `{"auth": null}`)},
		`HTTP 403: "bad token [redacted]"`:          {secretRoute: answer(403, `{"errors": ["bad token\n\tplanted-token"]}`)},
		"is not Vault's JSON":                       {secretRoute: answer(200, testKey)},
		`no text in a field named "value"`:          {secretRoute: secretWith(`"` + testKey + `": 1`)},
		`"value" is not a private key`:              {secretRoute: secretWith(`"value": "` + testKey + `00"`)},
	} {
		_, err := openVault(startVault(t, changes).URL)
		require.ErrorContains(t, err, want)
		assert.NotRegexp(t, "planted|"+testKey[:16], err.Error())
	}

	server := startVault(t, nil)
	server.Close()
	_, err := openVault(fmt.Sprintf("http://user:planted@%s/planted?planted", server.Listener.Addr()))
	require.ErrorContains(t, err, "connection refused")
	assert.NotContains(t, err.Error(), "planted")
}

func TestVaultCredentialsFollowNoRedirect(t *testing.T) {
	var reached atomic.Bool
	other := startVault(t, routes{loginRoute: func(http.ResponseWriter, *http.Request) { reached.Store(true) }})
	redirect := http.RedirectHandler(other.URL+"/v1/auth/approle/login", http.StatusTemporaryRedirect)
	_, err := openVault(startVault(t, routes{loginRoute: redirect.ServeHTTP}).URL)
	assert.ErrorContains(t, err, "HTTP 307")
	assert.False(t, reached.Load())
}

func TestVaultsCertificateIsVerified(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	_, err := openVault(server.URL)
	assert.ErrorContains(t, err, "failed to verify certificate")
}
