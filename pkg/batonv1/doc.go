// Package batonv1 is Baton's gRPC API, generated from proto/baton/v1.
package batonv1
