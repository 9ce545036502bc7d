PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run demo test test-agents test-cluster test-model bench chaos

run: $(INSTALLED) .env
	@$(BIN)/ralphbot serve --env-file .env

demo: $(INSTALLED)
	@$(BIN)/ralphbot demo

test: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2

test-agents: $(INSTALLED)
	tests/programs/with-real-programs

test-cluster: $(INSTALLED)
	tests/cluster/with-temporal $(BIN)/pytest -q -n 2 --cluster -m both_hosts tests/scenarios tests/schedules
	tests/cluster/with-temporal $(BIN)/pytest -q -n 3 -m cluster tests/cluster

test-model: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[voice]'
	$(BIN)/pytest -m model -s

# `make bench ROWS="iteration launch"` runs only those.
bench: $(INSTALLED) .venv/ralphify/bin/ralph
	@$(BIN)/python -m benchmarks $(ROWS)

.venv/ralphify/bin/ralph: | $(INSTALLED)
	@$(BIN)/python -m venv .venv/ralphify
	@.venv/ralphify/bin/pip install --quiet --disable-pip-version-check ralphify==0.3.0

# New inputs for the parsers, and then a hunt for slow ones.
.PHONY: fuzz
fuzz: $(INSTALLED)
	FUZZ_EXAMPLES=2000 $(BIN)/pytest tests/operating/test_fuzz.py
	$(BIN)/python -m benchmarks.parsers

# `make chaos CHAOS="--seed 7"` rolls other dice, and `CHAOS=--short` is the form that CI runs.
chaos: $(INSTALLED)
	@$(BIN)/python -m tests.chaos $(CHAOS)

# It will hold keys, so only its owner may read it.
.env:
	@umask 077 && cp .env.example $@

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo 'ralphbot needs Python 3.11 or later: name one, as in make PYTHON=python3.13' >&2; exit 2; }
	@echo 'Setting up .venv (about a minute the first time)' >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@
