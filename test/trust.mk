FAULTS ?= 1000
LIVE_FAULTS ?= 200
SEED ?= 1
FUZZTIME ?= 30s
RUNNERS ?= 200
RUNS ?= 10000
HISTORY ?= 100000

E2E = $(GO) test -trimpath -count=1 -timeout 0 -tags integration -v ./test/e2e

.PHONY: chaos test-slow fuzz bench-scale
chaos: ## FAULTS faults in runs and LIVE_FAULTS in live workspaces, drawn from SEED. Needs root; see CONTRIBUTING.md.
	$(E2E) -run '^TestChaos' -args -faults $(FAULTS) -live-faults $(LIVE_FAULTS) -seed $(SEED)

SLOW_TESTS = TestNetbootSurvivesFaults|TestTheWholeLifeOfABuiltMachine|TestOnlyTheKeyThatWasBuiltInLogsIn

test-slow: ## The tests under QEMU that do not fit in CI's time. Needs root, and all that .ci/run installs.
	$(E2E) -tags integration,slow -run '^($(SLOW_TESTS))$$'

fuzz: ## Every fuzz target, each for FUZZTIME.
	@grep -ro --include '*_test.go' '^func Fuzz[A-Za-z0-9]*' internal provisioning signing storage test | while IFS=': ' read -r file _ name; do \
		echo "$$name"; \
		$(GO) test -trimpath -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x "./$${file%/*}" || exit; \
	done

bench-scale: ## RUNS runs on RUNNERS runners, and commands on a ledger of HISTORY runs; see docs/reference/performance.md.
	$(E2E) -run '^TestScale' -args -runners $(RUNNERS) -runs $(RUNS) -history $(HISTORY) -timed
