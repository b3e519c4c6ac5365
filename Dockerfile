# One target for each command:
#   docker build --target submitter -t baton-submitter:dev .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH
# Without cgo the commands are static, and cross-compile with no C toolchain.
ENV CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/...
RUN mkdir /data

FROM scratch AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY LICENSE NOTICE /usr/share/doc/baton/
ENV PATH=/usr/local/bin
# Kubernetes can verify runAsNonRoot only against a number.
USER 65532:65532

FROM base AS submitter
COPY --from=build /out/baton-submitter /usr/local/bin/
ENTRYPOINT ["baton-submitter"]

FROM base AS poller
COPY --from=build /out/baton-poller /usr/local/bin/
ENTRYPOINT ["baton-poller"]

FROM base AS baton
COPY --from=build /out/baton /usr/local/bin/
# A new volume takes the owner of the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /data /data
ENTRYPOINT ["baton"]
