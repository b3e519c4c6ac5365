package config

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReveal(t *testing.T) {
	t.Setenv("BATON_TEST_SET", "from env")
	file := func(text string) Secret { return Secret{SecretFile, write(t, filepath.Join(t.TempDir(), "s"), text)} }
	for secret, want := range map[Secret]string{
		{SecretPlain, " p "}: " p ", {SecretEnv, "BATON_TEST_SET"}: "from env",
		file("a"): "a", file("a\n"): "a", file("a\r\n"): "a", file("a \n\n"): "a \n",
	} {
		got, err := secret.Reveal()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for secret, want := range map[Secret]string{
		{SecretEnv, "BATON_TEST_UNSET"}: "BATON_TEST_UNSET is not set", {SecretFile, "absent"}: "file that it names: no such file", {SecretEnv, "hunter2"}: "variable that it names", {}: "type must be",
	} {
		_, err := secret.Reveal()
		assert.ErrorContains(t, err, want)
	}
}

func TestSecretNeverPrints(t *testing.T) {
	s := LocalSigner{Passphrase: Secret{SecretPlain, "hunter2"}}
	var out strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		fmt.Fprintf(&out, verb, s)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "signer", s, "secret", s.Passphrase)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "signer", s, "secret", s.Passphrase)
	require.NoError(t, json.NewEncoder(&out).Encode(s))
	assert.NotContains(t, out.String(), "hunter2")
}

func withPassphrase(passphrase string) string {
	return "networks: []\nsigners:\n- id: k\n  type: local\n  config:\n    path: k\n    passphrase: " + passphrase + "\n"
}

func TestPlainSecretIsVerbatim(t *testing.T) {
	for written, want := range map[string]string{"007": "007", "1.50": "1.50", `""`: "", `" a\tb"`: " a\tb", "!!str true": "true"} {
		assert.Equal(t, want, load(t, withPassphrase("{type: plain, value: "+written+"}")).Signers[0].Local.Passphrase.Value)
	}
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	texts := mapped([]string{
		"hunter2", "*hunter2", "!hunter2", "|hunter2", ">hunter2", "@hunter2", `"hunter2`, `"\hunter2"`, "hunter2: x: y",
		"{type: hunter2, value: x}", "{type: plain, value: a,hunter2}", "{type: plain, value=hunter2}",
		"{type: plain, value: [hunter2]}", "{type: env, value: A=hunter2}", "{type: plain, value: hunter2",
	}, withPassphrase)
	for _, url := range []string{"'ftp://u:hunter2@127.0.0.1/hunter2'", "'http://u:hunter2/@127.0.0.1'", "'127.0.0.1/hunter2'", "{'http://127.0.0.1/hunter2': 1}"} {
		texts = append(texts, networks(root("a", ""), child("b", "a", "rpc_urls: ["+url+"]")))
	}
	for _, text := range texts {
		_, err := Load(write(t, filepath.Join(t.TempDir(), "c.yaml"), text))
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "unter2")
	}
}

func TestRedact(t *testing.T) {
	for url, want := range map[string]string{
		"http://127.0.0.1:8545":     "http://127.0.0.1:8545",
		"http://[::1]:8545/":        "http://[::1]:8545",
		"https://u:key@localhost":   "https://localhost/[redacted]",
		"wss://localhost/v2/key":    "wss://localhost/[redacted]",
		"https://localhost?k=key":   "https://localhost/[redacted]",
		"https://localhost#key":     "https://localhost/[redacted]",
		"https://key:1/2@localhost": "https://[redacted]",
		"localhost/key":             "[redacted]",
		"http://%zz/key":            "[redacted]",
	} {
		assert.Equal(t, want, Redact(url))
	}
}
