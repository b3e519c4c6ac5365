// Package integration tests Baton with programs from outside Go and npm:
// kustomize, Prometheus and Vault. `make test-integrations` installs them.
package integration
