PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run demo test test-slow test-tools test-agents test-cluster test-model bench bench-proof chaos

run: $(INSTALLED) .env
	@$(BIN)/ralphbot serve --env-file .env

demo: $(INSTALLED)
	@$(BIN)/ralphbot demo

test: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 3 -m 'not (slow or agents or model or cluster)'

test-slow: $(INSTALLED)
	$(BIN)/pytest -q -n 3 -m 'slow and not (agents or model or cluster)'

# The runners and linters that some tests need. These versions run on Debian 12's Node 18.
NODE_TOOLS := @atproto/api@0.18.0 @octokit/openapi@24.0.0 ava@6.4.1 eslint@8.57.1 jest@29.7.0 mocha@11.7.5 pnpm@9.15.9 prettier@3.6.2 vite@6.4.1 vitest@3.2.4
PYTHON_TOOLS := black==25.1.0 django==5.2.7
GITEA := gitea=1.25.5

test-tools: $(INSTALLED)
	@test "$$(cat .test-tools/versions 2>/dev/null)" = '$(NODE_TOOLS) $(PYTHON_TOOLS)' || { \
		rm -rf .test-tools && mkdir .test-tools \
		&& npm install --prefix .test-tools --no-package-lock --no-audit --no-fund --ignore-scripts $(NODE_TOOLS) \
		&& $(BIN)/python -m pip install --quiet --disable-pip-version-check --target .test-tools/python $(PYTHON_TOOLS) \
		&& echo '$(NODE_TOOLS) $(PYTHON_TOOLS)' >.test-tools/versions; }
	@command -v gitea >/dev/null || test -x .test-tools/gitea/bin/gitea || { \
		installer=$$(command -v micromamba || command -v mamba || command -v conda) \
		&& "$$installer" create --quiet --yes --prefix "$$PWD/.test-tools/gitea" --channel conda-forge $(GITEA) \
		|| echo 'The tests on Gitea need `gitea` on PATH, or micromamba to fetch it.' >&2; }

test-agents: $(INSTALLED)
	tests/core/agents/programs/with-real-programs

test-cluster: $(INSTALLED)
	tests/bot/cluster/with-temporal $(BIN)/pytest -q -n 2 --cluster -m both_hosts tests/scenarios
	tests/bot/cluster/with-temporal $(BIN)/pytest -q -n 3 -m cluster tests/bot/cluster

test-model: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[voice]'
	$(BIN)/pytest -m model -s

# `make bench ROWS="iteration launch"` runs only those.
bench: $(INSTALLED) .venv/ralphify/bin/ralph
	@$(BIN)/python -m benchmarks $(ROWS)

.venv/ralphify/bin/ralph: | $(INSTALLED)
	@$(BIN)/python -m venv .venv/ralphify
	@.venv/ralphify/bin/pip install --quiet --disable-pip-version-check ralphify==0.3.0

# `make bench-proof PROOF="--language node --each 1"` runs a sample, and `PROOF=--help` lists the options.
bench-proof: $(INSTALLED)
	@$(BIN)/python -m benchmarks.proof $(PROOF)

# New inputs for the parsers, and then a hunt for slow ones.
.PHONY: fuzz
fuzz: $(INSTALLED)
	FUZZ_EXAMPLES=2000 $(BIN)/pytest tests/test_fuzz.py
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
