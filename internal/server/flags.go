package server

import (
	"io"
	"log/slog"
	"os"

	"github.com/alecthomas/kong"
)

// Flags are those of every command that runs a service.
type Flags struct {
	GRPCAddr string `name:"grpc-addr" default:"${grpc_addr}" placeholder:"HOST:PORT" help:"Where to serve gRPC (default: ${default})."`
	HTTPAddr string `name:"http-addr" default:"${http_addr}" placeholder:"HOST:PORT" help:"Where to serve /healthz, /readyz and /metrics (default: ${default})."`

	HoldSigning bool `help:"Accept requests, but neither sign nor end the unsigned, so that a restored store can be reconciled with the chain."`

	LogLevel  slog.Level `default:"info" placeholder:"LEVEL" help:"debug, info, warn or error (default: ${default})."`
	LogFormat string     `default:"text" enum:"text,json" help:"text or json."`
}

// NATSFlags say how to reach an external NATS.
type NATSFlags struct {
	NATSURL      string `name:"nats-url" default:"${nats_url}" placeholder:"URL" help:"${nats_help}"`
	NATSReplicas int    `name:"nats-replicas" default:"1" enum:"1,3,5" help:"Copies of each stream: 1, 3 or 5."`
}

// Logger returns the logger that the flags ask for.
func (f Flags) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// Options are what every command's parser shares: each flag is also a BATON_* variable.
func Options() []kong.Option {
	return []kong.Option{
		kong.DefaultEnvars("BATON"),
		kong.Writers(os.Stdout, os.Stderr),
		kong.Vars{
			"grpc_addr": "127.0.0.1:50051",
			"http_addr": "127.0.0.1:8080",
			"nats_url":  "nats://127.0.0.1:4222",
			"nats_help": "NATS servers, separated by commas (default: nats://127.0.0.1:4222).",
		},
	}
}
