.PHONY: bench
bench: build ## Runs and transfers beside SSH, rsync and Podman. Needs root; see docs/performance.md.
	$(GO) run -trimpath ./bench/runs $(BENCHFLAGS)

.PHONY: bench-live
bench-live: build .tools/kernel/ready ## Commands and cells beside SSH and ipykernel. Needs root; see docs/performance.md.
	$(GO) run -trimpath ./bench/runs -only exec,cell,workspaces,commands $(BENCHFLAGS)

.PHONY: bench-relay
bench-relay: build ## A download through the host, and what a secret adds. Needs root; see docs/performance.md.
	$(GO) run -trimpath ./bench/runs -only download,secret $(BENCHFLAGS)

.tools/kernel/ready:
	python3 -m venv --clear .tools/kernel
	.tools/kernel/bin/python -m pip install -q ipykernel
	touch $@

.PHONY: bench-restore
bench-restore: build ## Restore beside bmaptool, partclone and dd. Needs root; see docs/performance.md.
	bash bench/restore.sh

.PHONY: bench-packages
bench-packages: build ## What a wheel set and a container add to a trivial job. Needs root and Podman; see docs/performance.md.
	python3 bench/packages.py

.PHONY: bench-reset
bench-reset: build ## A local VM's reset beside a cold boot; see docs/performance.md.
	bash bench/reset.sh
