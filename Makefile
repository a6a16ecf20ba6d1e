GOLANGCI_VERSION := 2.12.2
CACHE := $(or $(CDC_TEST_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cdc-lab)
GOLANGCI ?= $(CACHE)/golangci-lint-$(GOLANGCI_VERSION)/bin/golangci-lint

GORELEASER_VERSION := 2.11.2
GORELEASER ?= $(CACHE)/goreleaser-$(GORELEASER_VERSION)/bin/goreleaser

# Narrow any target with, for example, PKG=./connectors/mysql/...
PKG ?= ./...

export CGO_ENABLED := 0
# One build cache serves every checkout.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath
# The linter caches findings by content but under absolute paths, so checkouts cannot share its cache.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint
# Keep cloud clients from probing metadata services.
export AWS_EC2_METADATA_DISABLED := true
export SNOWFLAKE_DISABLE_PLATFORM_DETECTION := true

.PHONY: build test test-full test-versions test-containers test-race test-release chaos soak snapshot lint

build:
	go build -o cdc ./cmd/cdc

test:
	go test -timeout 20m $(PKG)

test-full:
	go test -tags full -timeout 3h $(PKG)

# The connectors against the oldest and newest servers they support. MYSQL:POSTGRES pairs.
VERSIONS ?= 5.7:12 8.0:14 9:16 mariadb:17
# These tests' own SQL needs MySQL 8's syntax, types or defaults, or Postgres 13.
ONE_VERSION := TestBehaviors|TestCases|TestManual|TestPurge|TestRandomChanges|TestReconcileForeign|TestRenamesDoNotUnmask|TestShardsMerge|TestStoredState
test-versions:
	@failed=; for pair in $(VERSIONS); do \
	  echo "== MySQL $${pair%:*}, Postgres $${pair#*:}"; \
	  CDC_TEST_MYSQL=$${pair%:*} CDC_TEST_POSTGRES=$${pair#*:} go test -timeout 1h -skip '^($(ONE_VERSION))$$' ./connectors/... || failed="$$failed $$pair"; \
	done; test -z "$$failed" || { echo "failed:$$failed"; exit 1; }

test-race:
	CGO_ENABLED=1 GOFLAGS="$(GOFLAGS) -race" go test -timeout 1h $(PKG)

FAULTS ?= 1000
SEED ?= 1
chaos:
	go test -tags full -count 1 -v -timeout 3h -parallel 5 ./connectors/conformance -run '^TestFaults$$' -faults $(FAULTS) -seed $(SEED)

SOAK ?= 30m
soak:
	go test -tags full -count 1 -v -timeout 0 -parallel 2 ./connectors/conformance -run '^TestSoak$$' -soak $(SOAK)

test-containers:
	testdata/podman/run

snapshot: $(GORELEASER)
	RELEASE_DOWNLOADS=file://$(CURDIR)/dist $(GORELEASER) release --snapshot --clean --skip docker --timeout 1h

test-release: snapshot
	go test -tags full -count 1 -timeout 1h ./connectors/conformance -run '^TestRelease$$' -dist $(CURDIR)/dist

lint: $(GOLANGCI)
	go vet $(PKG)
	go vet -tags full,engine $(PKG)
	$(GOLANGCI) run $(PKG)
	.ci/lint-other $(CACHE)

$(GOLANGCI):
	micromamba create --quiet --yes --prefix $(CACHE)/golangci-lint-$(GOLANGCI_VERSION) --channel conda-forge --no-deps golangci-lint=$(GOLANGCI_VERSION)

$(GORELEASER):
	micromamba create --quiet --yes --prefix $(CACHE)/goreleaser-$(GORELEASER_VERSION) --channel conda-forge --no-deps goreleaser=$(GORELEASER_VERSION)
