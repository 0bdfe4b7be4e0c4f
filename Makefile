# `make` opens the workspace and `make test` runs the tests. Each installs what it needs first.
PYTHON ?= python3
BIN := .venv/bin
# Even an editable install copies the extension.
INSTALLED := pyproject.toml $(shell find labextension -type f)

.PHONY: lab demo doctor test lint format benchmarks

lab: .venv/installed
	$(BIN)/opencli-nb $(ARGS)

demo: .venv/installed
	$(BIN)/opencli-nb --demo $(ARGS)

doctor: .venv/installed
	$(BIN)/opencli-nb doctor

test: .venv/installed-dev .venv/ipykernel6
	browser=$$(sh .ci/test-tools $(BIN)) && CHROMIUM="$$browser" $(BIN)/pytest -n 2 $(ARGS)

lint: .venv/installed-dev node_modules/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry opencli_nb
	npm run --silent check

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

benchmarks: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	  echo "opencli-nb needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh .ci/system-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/installed: $(INSTALLED) | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: $(INSTALLED) | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/installed

# The kernel tests run on both major versions.
.venv/ipykernel6: | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --no-deps --target $@ 'ipykernel<7' nest-asyncio

node_modules/installed: package.json
	npm install --no-audit --no-fund
	touch $@
