FAULTS ?= 1000
SEED ?= 1

.PHONY: chaos
chaos: ## FAULTS faults drawn from SEED, among real processes. Needs root; see docs/trust.md.
	$(GO) test -trimpath -count=1 -timeout 0 -tags integration -v -run '^TestChaos$$' ./internal/e2e -args -faults $(FAULTS) -seed $(SEED)
