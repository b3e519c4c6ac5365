package config

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"strings"
)

// Signer says where a key is, in exactly one of its pointers. Loading a
// configuration never opens it.
type Signer struct {
	ID     string
	Local  *LocalSigner
	Vault  *VaultSigner
	AWSKMS *AWSKMSSigner
}

// LocalSigner is a keystore v3 file.
type LocalSigner struct {
	// Path is absolute: a relative one is resolved when the file is loaded.
	Path       string
	Passphrase Secret
}

// VaultSigner is a private key in Vault's KV version 2 engine, behind an AppRole.
type VaultSigner struct {
	// Address may hold a credential: show Redact(Address).
	Address          string
	Namespace        string
	RoleID, SecretID Secret
	// MountPoint and KeyName have no slash at either end.
	MountPoint, KeyName string
}

// AWSKMSSigner is a secp256k1 key that never leaves AWS KMS.
type AWSKMSSigner struct {
	Region string
	// KeyID is a key's id, an alias, or the ARN of either.
	KeyID string
	// Endpoint is empty to leave the choice to the AWS SDK.
	Endpoint string
}

// maxKeyIDBytes is KMS's own limit.
const maxKeyIDBytes = 2048

var awsRegion = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

func (l *loader) readSigners(list value) []Signer {
	var signers []Signer
	for _, v := range l.signers.objects(list) {
		v, id := v.identify("signer", "id")
		s := Signer{ID: id}
		var typ, settings value
		v.fields(keys{"id": handled, "type": keep(&typ), "config": keep(&settings)}, "id", "type", "config")
		if typ.given() {
			if read := l.signerReader(&s, typ); settings.given() {
				read(settings)
			}
		}
		l.signers.add(v, id, "", s)
		signers = append(signers, s)
	}
	return signers
}

// signerReader returns the reader of the config key for a type of signer.
func (l *loader) signerReader(s *Signer, typ value) func(value) {
	switch name := typ.name(); name {
	case "local":
		return into(&s.Local, l.localSigner)
	case "vault":
		return into(&s.Vault, l.vaultSigner)
	case "aws_kms":
		return into(&s.AWSKMS, value.awsKMSSigner)
	case "": // reported by name
	default:
		typ.failf("signers of type %q are not supported; use local, vault or aws_kms", name)
	}
	return handled
}

func (l *loader) localSigner(v value) *LocalSigner {
	s := &LocalSigner{}
	v.fields(keys{"path": into(&s.Path, l.path), "passphrase": into(&s.Passphrase, l.secret)}, "path", "passphrase")
	return s
}

func (l *loader) vaultSigner(v value) *VaultSigner {
	s := &VaultSigner{}
	v.fields(keys{
		"address":     into(&s.Address, value.signerURL),
		"namespace":   into(&s.Namespace, value.label),
		"role_id":     into(&s.RoleID, l.secret),
		"secret_id":   into(&s.SecretID, l.secret),
		"mount_point": into(&s.MountPoint, value.vaultPath),
		"key_name":    into(&s.KeyName, value.vaultPath),
	}, "address", "role_id", "secret_id", "key_name")
	s.MountPoint = cmp.Or(s.MountPoint, "secret")
	return s
}

func (v value) vaultPath() string {
	written := v.word(maxPathBytes)
	path := strings.Trim(written, "/")
	if written != "" && path == "" {
		v.failf("must not be empty")
	}
	return path
}

func (v value) awsKMSSigner() *AWSKMSSigner {
	s := &AWSKMSSigner{}
	v.fields(keys{
		"region":   into(&s.Region, value.region),
		"key_id":   func(v value) { s.KeyID = v.word(maxKeyIDBytes) },
		"endpoint": into(&s.Endpoint, value.signerURL),
	}, "region", "key_id")
	return s
}

func (v value) region() string {
	region := v.name()
	if region != "" && !awsRegion.MatchString(region) {
		v.failf("must be an AWS region, such as eu-west-1")
	}
	return region
}

func (v value) signerURL() string {
	raw := v.httpURL()
	if u, err := url.Parse(raw); err == nil && u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		v.warnf("is not https, so credentials cross the network in the clear")
	}
	return raw
}

func (l *loader) secret(v value) Secret {
	var s Secret
	if !v.is(kindObject, `an object such as {"type": "env", "value": "KEYSTORE_PASSPHRASE"}`) {
		return s
	}
	var content value
	v.private = true
	v.fields(keys{"type": into(&s.Type, oneOf(SecretEnv, SecretPlain, SecretFile)), "value": keep(&content)}, "type", "value")
	if !content.given() {
		return s
	}
	switch s.Type {
	case SecretEnv:
		s.Value = content.variableName()
	case SecretFile:
		s.Value = l.path(content)
	default:
		s.Value = content.verbatim()
	}
	return s
}

func (v value) variableName() string {
	name := v.word(maxLabelBytes)
	if strings.ContainsAny(name, "$={} ") {
		v.failf("must be the bare name of an environment variable, such as KEYSTORE_PASSPHRASE")
	}
	return name
}
