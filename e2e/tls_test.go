package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// identity is a certificate for loopback that is its own authority.
type identity struct {
	cert, key string
	pair      tls.Certificate
	pool      *x509.CertPool
}

func newIdentity(t *testing.T, dir string) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	id := identity{cert: filepath.Join(dir, "tls.crt"), key: filepath.Join(dir, "tls.key"), pool: x509.NewCertPool()}
	require.NoError(t, os.WriteFile(id.cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	require.NoError(t, os.WriteFile(id.key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	id.pair, err = tls.LoadX509KeyPair(id.cert, id.key)
	require.NoError(t, err)
	id.pool.AddCert(id.pair.Leaf)
	return id
}

func TestTLSWithClientCertificatesThatAreReloaded(t *testing.T) {
	s := start(t, rig.Options{})
	serverDir, clientDir, baton := t.TempDir(), t.TempDir(), s.Submitters[0]
	server, client := newIdentity(t, serverDir), newIdentity(t, clientDir)
	require.Zero(t, baton.Stop())
	baton.Args = append(baton.Args, "--tls-cert", server.cert, "--tls-key", server.key, "--tls-client-ca", client.cert)
	baton.Start()

	works := func(server identity, clients ...tls.Certificate) bool {
		conn, err := grpc.NewClient(baton.GRPCAddr, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: server.pool, Certificates: clients})))
		require.NoError(t, err)
		defer func() { _ = conn.Close() }()
		_, err = batonv1.NewRelayerServiceClient(conn).ListRelayers(s.Ctx(), new(batonv1.ListRelayersRequest))
		return err == nil
	}
	rig.Until(t, "TLS", func() bool { return works(server, client.pair) })
	assert.False(t, works(server), "with no certificate")
	assert.False(t, works(server, server.pair), "with another authority's")
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := s.ListRelayers(ctx, new(batonv1.ListRelayersRequest))
	assert.Error(t, err, "with no TLS")

	probe := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: server.pool}}}
	response, err := probe.Get("https://" + baton.HTTPAddr + "/readyz")
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, http.StatusOK, response.StatusCode)

	require.NoError(t, os.WriteFile(server.key, []byte("half written"), 0o600))
	rig.Until(t, "a reload to fail", func() bool {
		require.True(t, works(server, client.pair))
		return strings.Contains(baton.Log(), "cannot reload")
	})
	renewed, newClient := newIdentity(t, serverDir), newIdentity(t, clientDir)
	rig.Until(t, "the new files", func() bool { return works(renewed, newClient.pair) })
	assert.False(t, works(renewed, client.pair))
}

// natsAccounts returns the settings of a server in operator mode, and a credentials file for it.
func natsAccounts(t *testing.T, dir string) (settings, creds string) {
	must := func(text string, err error) string {
		require.NoError(t, err)
		return text
	}
	operator, _ := nkeys.CreateOperator()
	system, _ := nkeys.CreateAccount()
	account, _ := nkeys.CreateAccount()
	user, _ := nkeys.CreateUser()
	claims := jwt.NewAccountClaims(must(account.PublicKey()))
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1, MaxAckPending: -1}

	seed, _ := user.Seed()
	file, err := jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account)), seed)
	require.NoError(t, err)
	creds = filepath.Join(dir, "baton.creds")
	require.NoError(t, os.WriteFile(creds, file, 0o600))
	return fmt.Sprintf("operator: %s\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {\n%[2]s: %s\n%s: %s\n}\n",
		must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator)),
		must(system.PublicKey()), must(jwt.NewAccountClaims(must(system.PublicKey())).Encode(operator)),
		claims.Subject, must(claims.Encode(operator))), creds
}

func TestNATSWithCredentialsAndMutualTLS(t *testing.T) {
	s := start(t, rig.Options{NATS: 1})
	dir, nats, services := t.TempDir(), s.NATS[0], []*rig.Service{s.Submitters[0], s.Pollers[0]}
	server, client := newIdentity(t, dir), newIdentity(t, t.TempDir())
	accounts, creds := natsAccounts(t, dir)
	settings, err := os.ReadFile(nats.Args[1])
	require.NoError(t, err)
	settings = fmt.Appendf(settings, "%stls { cert_file: %q, key_file: %q, ca_file: %q, verify: true }\n", accounts, server.cert, server.key, client.cert)
	require.NoError(t, os.WriteFile(nats.Args[1], settings, 0o600))
	nats.Stop()
	nats.Start()

	authority, err := os.ReadFile(server.cert)
	require.NoError(t, err)
	marked := filepath.Join(dir, "marked.pem")
	require.NoError(t, os.WriteFile(marked, append([]byte("\ufeff"), authority...), 0o600))
	for _, service := range services {
		require.Zero(t, service.Stop())
		service.Args = append(service.Args, "--nats-creds", creds, "--nats-tls-ca", marked, "--nats-tls-cert", client.cert, "--nats-tls-key", client.key)
		service.Start()
		service.AwaitReady()
	}
	s.MineUntil(s.Send(rig.Payment()), confirmed)
}
