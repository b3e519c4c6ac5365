package config

import "strings"

// Signer says where a key is. Loading a configuration never opens it.
type Signer struct {
	ID    string
	Local *LocalSigner
}

// LocalSigner is a keystore v3 file.
type LocalSigner struct {
	// Path is absolute: a relative one is resolved when the file is loaded.
	Path       string
	Passphrase Secret
}

func (l *loader) readSigners(list value) []Signer {
	var signers []Signer
	for _, v := range l.signers.objects(list) {
		v, id := v.identify("signer", "id")
		s := Signer{ID: id}
		var typ string
		var settings value
		v.fields(keys{"id": handled, "type": into(&typ, value.signerType), "config": keep(&settings)}, "id", "type", "config")
		if typ == "local" && settings.given() {
			s.Local = l.localSigner(settings)
		}
		l.signers.add(v, id, "", s)
		signers = append(signers, s)
	}
	return signers
}

func (v value) signerType() string {
	typ := v.name()
	if typ != "" && typ != "local" {
		v.failf(`signers of type %q are not supported yet; use "local", a keystore v3 file`, typ)
	}
	return typ
}

func (l *loader) localSigner(v value) *LocalSigner {
	s := &LocalSigner{}
	v.fields(keys{"path": into(&s.Path, l.path), "passphrase": into(&s.Passphrase, l.secret)}, "path", "passphrase")
	return s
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
