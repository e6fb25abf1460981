GO ?= go
export CGO_ENABLED = 0

# Without its generator of man pages, the library for flags lets every command start sooner.
BUILDFLAGS = -trimpath -tags urfave_cli_no_docs

LINT_VERSION = v2.12.2
LINT = .tools/golangci-lint-$(LINT_VERSION)

.PHONY: build run test test-all test-integration lint clean

# The host hands a runner to each machine that joins. playpen-runner serves for its own platform.
OTHER_PLATFORMS = $(filter-out $(shell $(GO) env GOOS)-$(shell $(GO) env GOARCH),linux-amd64 linux-arm64)

build: ## The four programs, and runners for other machines, in bin/.
	$(GO) build $(BUILDFLAGS) -o bin/playpen ./cmd/playpen
	$(GO) build $(BUILDFLAGS) -o bin/playpen-serve ./cmd/serve
	$(GO) build $(BUILDFLAGS) -o bin/playpen-runner ./cmd/runner
	$(GO) build $(BUILDFLAGS) -o bin/playpen-reimage ./cmd/reimage
	for arch in $(OTHER_PLATFORMS:linux-%=%); do \
		GOOS=linux GOARCH=$$arch $(GO) build $(BUILDFLAGS) -o bin/playpen-runner-linux-$$arch ./cmd/runner || exit; \
	done

run: build ## The whole loop on this machine.
	@sh examples/demo.sh

# The end-to-end tests build the programs themselves, which Go's test cache cannot see.
test: ## Needs nothing but Go.
	$(GO) test -trimpath -count=1 $(TESTFLAGS) ./...

test-all: test test-integration ## Also what needs root or other programs; .ci/run installs those.

INTEGRATION_TESTS = $(shell grep -rlE --include='*_test.go' '^//go:build.*integration$$' cmd internal provisioning signing storage test | \
	xargs sed -nE 's/^func ((Test|Fuzz)[A-Za-z0-9_]*).*/\1/p' | paste -sd '|' -)

test-integration: ## What test-all adds to test.
	$(GO) test -trimpath -count=1 -timeout 45m -parallel 3 -tags integration $(TESTFLAGS) -run '^($(INTEGRATION_TESTS))$$' ./...

# The linter's cache holds absolute paths, so a cache that two checkouts share reports one's files in the other.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/lint-cache
lint: $(LINT) ## Style, the direction of imports, and that every platform builds.
	$(GO) vet -trimpath ./...
	GOFLAGS="$$($(GO) env GOFLAGS) -trimpath" $(LINT) run
	$(GO) mod tidy -diff
	GOOS=darwin GOARCH=arm64 $(GO) build -trimpath ./...
	GOOS=linux GOARCH=arm64 $(GO) build -trimpath ./...

.tools/golangci-lint-$(LINT_VERSION):
	GOBIN="$(CURDIR)/.tools" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv .tools/golangci-lint $@

clean:
	rm -rf bin dist .demo

.PHONY: reference
reference: ## Write docs/reference/commands.md from the programs' --help.
	$(GO) test -trimpath -count=1 ./test/e2e -run '^TestCommandReferenceIsCurrent$$' -write-reference

include bench/bench.mk
include python/python.mk
include test/trust.mk
include test/fixtures.mk
include packaging/packaging.mk
