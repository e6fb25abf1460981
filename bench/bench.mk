# docs/reference/performance.md has the figures, and how each is measured.

.PHONY: bench
bench: build .tools/kernel/ready .tools/python/ready ## Runs, cells and transfers beside their peers. Needs root.
	$(GO) run -trimpath ./bench/runs $(BENCHFLAGS)

.PHONY: bench-large
bench-large: build .tools/python/ready ## The rows that have a size, at ten times that or at their limit. Needs root.
	$(GO) run -trimpath ./bench/runs -only crowded,fetch,return,changed -files 100000 -size 10240 -rounds 1 $(BENCHFLAGS)

.tools/kernel/ready:
	python3 -m venv --clear .tools/kernel
	.tools/kernel/bin/python -m pip install -q ipykernel
	touch $@

.PHONY: bench-restore
bench-restore: build ## Restore beside bmaptool, partclone and dd. Needs root.
	bash bench/restore.sh

.PHONY: bench-packages
bench-packages: build ## What a wheel set and a container add to a trivial job. Needs root and Podman.
	python3 bench/packages.py

.PHONY: bench-reset
bench-reset: build ## A local VM's reset beside a cold boot.
	bash bench/reset.sh
