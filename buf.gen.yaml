version: v2
inputs:
  - directory: proto
plugins:
  - local: bin/protoc-gen-go
    out: .
    opt: module=github.com/batonrelay/baton
  - local: bin/protoc-gen-go-grpc
    out: .
    opt: module=github.com/batonrelay/baton
