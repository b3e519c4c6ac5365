# Everything that a target needs is installed into bin/, from pinned versions.

BIN := $(CURDIR)/bin
PACKAGES := ./... ./e2e/...
# make lint runs vet, which is slow on an empty cache.
TEST := go test -vet=off
# The black-box tests mostly wait for blocks and timers, so many run at once.
E2E := $(TEST) ./e2e -parallel 16 -timeout 15m -count 1
# Those that take the longest, or need a client that is slow to install.
SLOW := Chaos|Cluster|MutualTLS|MoreKeys|LastingLie|UntilTheChain|OwnRateLimit|Backup|EveryRelease|InTheDocs|TypeScript
SLOW := $(SLOW)|Recipe|TestPay|WalletLibraries|WalletsRetry|ParentsBatch|BoundedInRate|NeverBeMined|ThousandsOfWaiting|OutliveADead
SLOW := $(SLOW)|Blobs|Rollback|NeverBeRead
# These put an operator's task under load, so few run at once.
DAY_TWO := DayTwo
# These need Redis or RabbitMQ.
BROKERED := ChaosOn
# Those that have the most going on at once inside Baton. Under the race detector,
# loading the KZG tables for blobs takes about as long as a test will wait.
RACY := AcrossReplicas|Batch|Burst|Watch|FollowHeads|Crowded|Cancel|Reorg|Gap|Sweep|Tombstone|SIGTERM|Freeze|Trace|Limited|Webhook|REST|Solana|Stellar
TS := examples/typescript/node_modules/.package-lock.json
CONSOLE := services/submitter/internal/console
# Programs that come from conda-forge.
CONDA := etcd=3.4.16 kubernetes-client=1.34.3 kubernetes-server=1.34.3 kustomize=5.8.1 openssl=3 postgresql=18.6 prometheus=2.34.0 vault=2.0.1
CONDA_PROGRAMS := $(addprefix bin/,etcd kube-apiserver kubectl kustomize openssl postgres prometheus vault)
# The check queues have an environment of their own, since they bring Erlang and a newer Node.
CONDA_BROKERS := nodejs=22 rabbitmq-server=4.2.5 redis-server=8.8.0
BROKER_PROGRAMS := $(addprefix bin/,epmd rabbitmq-server redis-server)
SQS := e2e/sqsnode/node_modules/.package-lock.json
BROKERS := $(BROKER_PROGRAMS) $(SQS) bin/pubsubnode

.PHONY: build test unit e2e test-slow test-queues test-integrations test-upgrade test-console race lint proto proto-check bench chaos mutations resolve weigh clean

build:
	go build -o $(BIN)/ ./cmd/...

# npm downloads while Go compiles.
test:
	$(MAKE) -j 2 unit bin/anvil
	$(MAKE) e2e

unit:
	$(TEST) -parallel 8 ./...

e2e: build bin/nats-server bin/anvil
	$(E2E) -skip '$(SLOW)|$(DAY_TWO)'

test-slow: build bin/nats-server bin/anvil bin/grpcurl bin/nats $(TS)
	$(TEST) ./services/submitter/internal/simulation -run TestSimulation -seeds 300
	$(E2E) -run '$(SLOW)' -skip '$(DAY_TWO)|$(BROKERED)'
	$(E2E) -run '$(DAY_TWO)' -parallel 5 -timeout 25m

test-queues: build bin/nats-server $(BROKERS)
	$(TEST) ./e2e/queues -parallel 96 -run Conformance -timeout 15m -count 1
	$(TEST) ./e2e/queues -parallel 8 -skip Conformance -timeout 15m -count 1
	$(E2E) -run '$(BROKERED)'

test-integrations: build bin/nats-server $(CONDA_PROGRAMS)
	$(TEST) ./e2e/integration -parallel 4 -timeout 15m -count 1

# It builds the last release, and so needs git's history.
test-upgrade: build bin/previous/baton-submitter bin/nats-server $(CONDA_PROGRAMS)
	$(TEST) -tags upgrade ./e2e/integration -run TestUpgrade -v -timeout 30m -count 1

# It needs Chromium: on the PATH as chromium, or wherever CHROMIUM says.
test-console: build bin/nats-server bin/anvil
	$(TEST) ./e2e/console -parallel 3 -timeout 15m -count 1

race: bin/nats-server bin/anvil
	$(TEST) -race -short -parallel 8 ./...
	go build -race -o $(BIN)/race/ ./cmd/...
	$(E2E) -parallel 4 -run '$(RACY)' -skip 'Blobs|$(DAY_TWO)' -bin $(BIN)/race

lint: bin/golangci-lint bin/anvil $(TS)
	go vet $(PACKAGES)
	bin/golangci-lint run $(PACKAGES)
	for module in tools/weigh; do \
		(cd $$module && export GOWORK=off && go vet ./... && $(BIN)/golangci-lint run ./...) || exit 1; \
	done
	cd e2e && npm run lint
	cd examples/typescript && npm run lint
	e2e/node_modules/.bin/eslint --config e2e/console/page.eslint.config.mjs $(CONSOLE)/web
	for project in $(CONSOLE) e2e/console; do examples/typescript/node_modules/.bin/tsc --project $$project || exit 1; done

proto: bin/buf bin/protoc-gen-go
	bin/buf format -w proto
	bin/buf generate

proto-check: bin/buf bin/protoc-gen-go
	bin/buf lint
	bin/buf format --diff --exit-code proto
	out=$$(mktemp -d) && trap 'rm -rf $$out' EXIT && bin/buf generate --output $$out && \
	cd $$out && for file in $$(find . -name '*.go'); do diff -u $(CURDIR)/$$file $$file || exit 1; done

bench: bin/nats-server bin/gethnode bin/postgres $(BROKERS)
	CGO_ENABLED=0 go build -o $(BIN)/release/ ./cmd/...
	go test ./e2e/bench -run '^$$' -bench '$(or $(ONLY),.)' -benchtime 1x -timeout 90m -bin $(BIN)/release -page $(CURDIR)/docs/performance.md

chaos: build bin/nats-server bin/gethnode $(if $(QUEUE),$(BROKERS))
	go test ./e2e -run '^TestChaos$(if $(QUEUE),On$(QUEUE))$$' -count 1 -v -timeout 20m -chaos.full $(if $(SEED),-chaos.seed $(SEED))

mutations:
	$(TEST) -tags mutations ./services/submitter/internal/simulation -run TestMutations -count 1 -v -timeout 30m

# A warm cache hides a module that can no longer be downloaded.
resolve:
	export GOMODCACHE=$$(mktemp -d) && trap 'go clean -modcache' EXIT && \
	for module in . e2e tools/*; do \
		(cd $$module && export GOWORK=off && go mod download && go list -deps -test ./... tool >/dev/null) || exit 1; \
	done && \
	go list -deps -test $(PACKAGES) >/dev/null

weigh: build bin/weigh
	bin/weigh bin/baton bin/baton-submitter bin/baton-poller

clean:
	rm -rf bin dist e2e/node_modules e2e/sqsnode/node_modules examples/typescript/node_modules examples/typescript/generated

include dist.mk previous.mk

# Each tool has a module of its own, outside the workspace, so that its
# dependencies do not raise Baton's. What tools/clients shares with Baton is kept
# at Baton's version, so that it is compiled once.
install = cd $(<D) && GOWORK=off GOBIN=$(BIN) go install $(1) && touch $(CURDIR)/$@

bin/buf: tools/buf/go.mod
	$(call install,tool)
bin/protoc-gen-go: tools/protogen/go.mod
	$(call install,tool)
bin/golangci-lint: tools/lint/go.mod
	$(call install,tool)
bin/grpcurl: tools/clients/go.mod
	$(call install,github.com/fullstorydev/grpcurl/cmd/grpcurl)
bin/nats: tools/clients/go.mod
	$(call install,github.com/nats-io/natscli/nats)
bin/weigh: tools/weigh/go.mod tools/weigh/main.go
	$(call install,.)
bin/gethnode: e2e/go.mod $(wildcard e2e/gethnode/*.go internal/dev/devchain/*.go)
	go build -o $@ ./e2e/gethnode && touch $@
bin/pubsubnode: e2e/go.mod e2e/pubsubnode/main.go
	go build -o $@ ./e2e/pubsubnode && touch $@
bin/nats-server: e2e/go.mod
	go build -o $@ github.com/nats-io/nats-server/v2 && touch $@

bin/anvil: e2e/package-lock.json
	cd e2e && npm ci --ignore-scripts --no-audit --no-fund
	mkdir -p bin && install -m 755 e2e/node_modules/@foundry-rs/anvil-*/bin/anvil $@ && install -m 755 e2e/node_modules/@foundry-rs/cast-*/bin/cast bin/cast

$(TS) $(SQS): %/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

# A stamp is named after the versions, so that only a change of them reinstalls.
stamp = installed-$(shell echo $(1) | tr ' =' '_-')
CONDA_STAMP := bin/conda/$(call stamp,$(CONDA))
BROKERS_STAMP := bin/brokers/$(call stamp,$(CONDA_BROKERS))

$(CONDA_STAMP): WANTED := $(CONDA)
$(BROKERS_STAMP): WANTED := $(CONDA_BROKERS)
$(CONDA_STAMP) $(BROKERS_STAMP):
	@command -v micromamba >/dev/null || { echo "Install micromamba first: it fetches $(WANTED) from conda-forge." >&2; exit 1; }
	rm -rf $(@D)
	micromamba create -y -q -p $(CURDIR)/$(@D) --override-channels -c conda-forge $(WANTED)
	touch $@
$(CONDA_PROGRAMS): $(CONDA_STAMP)
	ln -sf conda/bin/$(@F) $@ && touch -c $@
$(BROKER_PROGRAMS): $(BROKERS_STAMP)
	ln -sf brokers/bin/$(@F) $@ && touch -c $@
