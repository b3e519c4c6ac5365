package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const appRole = "role_id: {type: env, value: ROLE}, secret_id: {type: plain, value: hunter2}"

func vaultEntry(id, more string) string {
	return fmt.Sprintf("- {id: %s, type: vault, config: {%s, %s}}\n", id, appRole, more)
}

func kmsEntry(id, settings string) string {
	return fmt.Sprintf("- {id: %s, type: aws_kms, config: {%s}}\n", id, settings)
}

func withSigners(entries ...string) string {
	return networks(root("a", "")) + "signers:\n" + strings.Join(entries, "")
}

func withPool(one, two string) string {
	return withSigners(one, two) + "relayers: [{id: r, network: a, signer_ids: [one, two]}]"
}

func TestRemoteSigners(t *testing.T) {
	cfg := load(t, withSigners(
		vaultEntry("least", "address: 'http://127.0.0.1:1', key_name: k, namespace: null, mount_point: null"),
		vaultEntry("most", "address: 'https://localhost', key_name: /team/k, namespace: ops, mount_point: kv/"),
		kmsEntry("aws", "region: eu-west-1, key_id: alias/k"),
		kmsEntry("near", "region: us-gov-west-1, key_id: k, endpoint: 'http://[::1]:1'")))
	role, secret := Secret{SecretEnv, "ROLE"}, Secret{SecretPlain, "hunter2"}
	assert.Equal(t, []Signer{
		{ID: "least", Vault: &VaultSigner{Address: "http://127.0.0.1:1", RoleID: role, SecretID: secret, MountPoint: "secret", KeyName: "k"}},
		{ID: "most", Vault: &VaultSigner{Address: "https://localhost", Namespace: "ops", RoleID: role, SecretID: secret, MountPoint: "kv", KeyName: "team/k"}},
		{ID: "aws", AWSKMS: &AWSKMSSigner{Region: "eu-west-1", KeyID: "alias/k"}},
		{ID: "near", AWSKMS: &AWSKMSSigner{Region: "us-gov-west-1", KeyID: "k", Endpoint: "http://[::1]:1"}},
	}, cfg.Signers)
	assert.Empty(t, cfg.Warnings)
}

func TestRemoteSignerProblems(t *testing.T) {
	for entry, want := range map[string]string{
		"- {id: s, type: turnkey, config: {x: hunter2}}\n":                        `type "turnkey" are not supported; use local, vault or aws_kms`,
		"- {id: s, type: vault}\n":                                                "config: missing",
		vaultEntry("s", "address: 'http://127.0.0.1:1'"):                          "config.key_name: missing",
		vaultEntry("s", "address: 'http://127.0.0.1:1', key_name: /"):             "config.key_name: must not be empty",
		vaultEntry("s", "address: '127.0.0.1/hunter2', key_name: k"):              "config.address: must be a URL",
		vaultEntry("s", "address: 'http://localhost', key_name: k, token: x"):     "config.token: unknown key",
		kmsEntry("s", "key_id: k"):                                                "config.region: missing",
		kmsEntry("s", "region: EU West, key_id: k"):                               "config.region: must be an AWS region",
		kmsEntry("s", "region: eu-west-1, key_id: ''"):                            "config.key_id: must not be empty",
		kmsEntry("s", "region: eu-west-1, key_id: k, secret_access_key: hunter2"): "config.secret_access_key: unknown key",
	} {
		assert.NotContains(t, refused(t, withSigners(entry), want), "hunter2")
	}
}

func TestARemoteSignerWithoutTLSIsWarnedOf(t *testing.T) {
	cfg := load(t, withSigners(vaultEntry("s", "address: 'http://vault.invalid:8200', key_name: k")))
	require.Len(t, cfg.Warnings, 1)
	assert.Contains(t, cfg.Warnings[0], `signer "s": config.address: is not https`)
}

func TestARemoteKeyIsUsedOncePerChain(t *testing.T) {
	vault := vaultEntry("one", "address: 'http://127.0.0.1:1', key_name: k")
	refused(t, withPool(vault, vaultEntry("two", "address: 'http://127.0.0.1:1/', key_name: k, mount_point: secret")),
		"same Vault secret secret/k at http://127.0.0.1:1")
	refused(t, withPool(kmsEntry("one", "region: eu-west-1, key_id: mrk-1"), kmsEntry("two", "region: us-east-1, key_id: 'arn:aws:kms:us-east-1:1:key/mrk-1'")),
		"same KMS key mrk-1")
	alias := kmsEntry("one", "region: eu-west-1, key_id: alias/k")
	refused(t, withPool(alias, kmsEntry("two", "region: eu-west-1, key_id: alias/k")), "same KMS alias/k in eu-west-1")

	load(t, withPool(alias, kmsEntry("two", "region: us-east-1, key_id: alias/k")))
	load(t, withPool(vault, vaultEntry("two", "address: 'http://127.0.0.1:1', key_name: k, namespace: other")))
}

func TestTheTableNamesRemoteSignersTypes(t *testing.T) {
	cfg := load(t, withPool(vaultEntry("one", "address: 'http://127.0.0.1:1', key_name: k"), kmsEntry("two", "region: eu-west-1, key_id: k")))
	var table strings.Builder
	require.NoError(t, cfg.WriteTable(&table))
	assert.Contains(t, table.String(), "one (vault), two (aws_kms)")
}
