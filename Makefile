PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-full bench lint

## Watch a Leduc poker strategy become hard to exploit. ARGS adds settings, as in ARGS="seed=1".
demo: $(VENV)/.installed
	$(BIN)/sparring train leduc-psro stop.seconds=120 stop.episodes=40_000_000 $(ARGS)

## Lint, types, imports, and every kind of test.
test: lint
	$(BIN)/pytest -n auto --dist worksteal -m "not full" $(ARGS)

## The same, with the full cross-products.
test-full: lint
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

## Race other frameworks, and write the tables in docs/performance.md. It takes about an hour.
bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.race $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Sparring needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	@touch $@ $(VENV)/.installed
