# Each target installs what it needs into .venv. All that it asks of the machine is Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt

.PHONY: demo ui test test-system test-lowest lint constraints

demo: .venv/installed
	$(BIN)/rnnm demo --home data
	@# `dagster dev` reads .env, and so shows the demo's runs in place of an empty instance.
	@test -e .env || echo 'DAGSTER_HOME="$(CURDIR)/data/warehouse/dagster"' > .env

ui: .venv/installed
	$(BIN)/rnnm ui

test: .venv/installed-test
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

# One at a time, since each starts servers or refreshes that use every core.
test-system: .venv/installed-dev
	$(BIN)/pytest -v -m system --durations 5

# The oldest versions that pyproject.toml allows, in an environment of their own.
LOWEST := .venv/lowest
test-lowest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct -e . 'pytest>=8.3' 'hypothesis>=6.120'
	$(LOWEST)/bin/rnnm demo --home $(LOWEST)/demo --campaigns 4 --holdouts 3 --customers 4000
	$(LOWEST)/bin/pytest -q tests/config tests/inputs tests/cli/test_estimate.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Pins every package for every supported Python. To upgrade them all, delete constraints.txt first.
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make constraints' -o constraints.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=/path/to/it" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'uv>=0.9'

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[$*]'
	@touch $@
