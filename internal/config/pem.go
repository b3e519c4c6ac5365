package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
)

// ReadAuthorities reads the certificates in a PEM file.
func ReadAuthorities(path string) (*x509.CertPool, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}

// ReadKeyPair reads a certificate and its key from PEM files. Its errors leave
// out the key's path, where someone may have put the key itself.
func ReadKeyPair(certPath, keyPath string) (none tls.Certificate, _ error) {
	chain, err := ReadText(certPath)
	if err != nil {
		return none, fmt.Errorf("%s: %w", certPath, err)
	}
	key, err := ReadText(keyPath)
	if err != nil {
		return none, fmt.Errorf("the key: %w", err)
	}
	return tls.X509KeyPair(chain, key)
}
