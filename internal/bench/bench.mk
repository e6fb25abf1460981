.PHONY: bench
bench: build ## Runs and transfers beside SSH, rsync and Podman. Needs root; see docs/performance.md.
	$(GO) run -trimpath ./internal/bench $(BENCHFLAGS)
