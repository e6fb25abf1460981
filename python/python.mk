PYTHON ?= python3
VENV = $(CURDIR)/.tools/python
IN_PYTHON = cd python && PATH="$(CURDIR)/bin:$$PATH" PYTHONPYCACHEPREFIX="$(VENV)/cache"
# The kept interpreter of a live workspace runs on older Pythons than the package, and sets its path before it imports.
INTERPRETER = internal/machine/live/interpreter.py

.PHONY: lint-python test-python

lint: lint-python
test-integration: test-python

lint-python: .tools/python/ready
	"$(VENV)/bin/ruff" check --no-cache --config python/pyproject.toml python examples bench
	"$(VENV)/bin/ruff" format --no-cache --config python/pyproject.toml --diff python examples bench
	cd python && "$(VENV)/bin/mypy" --strict --cache-dir "$(VENV)/cache/mypy"
	"$(VENV)/bin/ruff" check --no-cache --config python/pyproject.toml --target-version py38 --ignore E402 $(INTERPRETER)
	"$(VENV)/bin/ruff" format --no-cache --config python/pyproject.toml --target-version py38 --diff $(INTERPRETER)
	"$(VENV)/bin/mypy" --strict --cache-dir "$(VENV)/cache/mypy" $(INTERPRETER)

test-python: build .tools/python/ready ## The Python package and `playpen mcp`, with the real frameworks.
	$(IN_PYTHON) "$(VENV)/bin/python" -m pytest -q -p no:cacheprovider $(PYTESTFLAGS)

.tools/python/ready: python/requirements.txt
	$(PYTHON) -m venv --clear "$(VENV)"
	"$(VENV)/bin/python" -m pip install -q --no-deps --no-compile -r $<
	touch $@
