FAULTS ?= 1000
LIVE_FAULTS ?= 200
SEED ?= 1
FUZZTIME ?= 30s
RUNNERS ?= 200
RUNS ?= 10000
HISTORY ?= 100000

E2E = $(GO) test -trimpath -count=1 -timeout 0 -tags integration -v ./test/e2e

.PHONY: chaos netboot fuzz bench-scale
chaos: ## FAULTS faults in runs and LIVE_FAULTS in live workspaces, drawn from SEED. Needs root; see docs/trust.md.
	$(E2E) -run '^TestChaos' -args -faults $(FAULTS) -live-faults $(LIVE_FAULTS) -seed $(SEED)

netboot: ## Resets a QEMU laptop over its LAN through power cuts and other faults. Needs root; see docs/laptop.md.
	$(E2E) -tags integration,netboot -run '^TestNetbootSurvivesFaults$$'

fuzz: ## Every fuzz target, each for FUZZTIME.
	@grep -ro --include '*_test.go' '^func Fuzz[A-Za-z0-9]*' internal provisioning signing storage test | while IFS=': ' read -r file _ name; do \
		echo "$$name"; \
		$(GO) test -trimpath -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x "./$${file%/*}" || exit; \
	done

bench-scale: ## RUNS runs on RUNNERS runners, and commands on a ledger of HISTORY runs; see docs/performance.md.
	$(E2E) -run '^TestScale' -args -runners $(RUNNERS) -runs $(RUNS) -history $(HISTORY) -timed
