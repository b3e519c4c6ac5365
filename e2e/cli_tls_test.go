package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/e2e/rig"
)

// selfSignedPEM writes one file with a loopback certificate and its key, to serve
// as authority, server and client. It has a byte order mark, as some editors leave.
func selfSignedPEM(t *testing.T) string {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "test"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	path := filepath.Join(t.TempDir(), "both.pem")
	require.NoError(t, os.WriteFile(path, append([]byte("\ufeff"), text...), 0o600))
	return path
}

func TestCLIShowsItsKeyAndCertificate(t *testing.T) {
	s := start(t, rig.Options{Env: []string{"BATON_API_KEY=" + rand.Text() + rand.Text()}})
	file, server := selfSignedPEM(t), s.Submitters[0]
	require.Zero(t, server.Stop())
	server.Args = append(server.Args, "--tls-cert", file, "--tls-key", file, "--tls-client-ca", file)
	server.Start()

	secure := []string{"--server-ca", file, "--client-cert", file, "--client-key", file}
	assert.Contains(t, invokeBaton(s, "relayer list --retry-for 80s", secure...).exits(0).stdout(), s.Key.Address.Hex())
	assert.Contains(t, invokeBaton(s, "relayer list --api-key wrong", secure...).exits(1).stderr(), "UNAUTHENTICATED")
	assert.Contains(t, invokeBaton(s, "relayer list --retry-for 0s --server-tls").exits(1).stderr(), "unknown authority")
	invokeBaton(s, "relayer list --retry-for 0s --server-ca", file).exits(1)
}
