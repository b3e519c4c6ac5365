// Package e2e tests Baton's binaries from outside. Run it with `make e2e`, which
// builds them and installs the other programs that it uses.
package e2e
