PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: browser opengl demo test test-full test-install test-suites bench bench-gpu docs lint

## Solve liar's dice, a game written for PettingZoo, with default settings. ARGS adds settings, as in ARGS="env.sides=4".
demo: $(VENV)/.installed
	$(BIN)/sparring train env=examples/dice.py:Dice stop.seconds=45 $(ARGS)

## Lint, types, imports, and every kind of test.
test: lint browser
	$(BIN)/pytest -n auto --dist worksteal -m "not full" $(ARGS)

## The same, with the full cross-products.
test-full: lint browser
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

## Install a wheel, and a git URL, with all that they need, outside this folder; then the lowest versions allowed. PYTHON picks the interpreter.
test-install: $(VENV)/.installed-dev
	INSTALL_FOR=$(PYTHON) $(BIN)/pytest tests/test_installed.py --timeout 3600

## Install each outside suite, check it, train on it and play the result. SUITES picks some, as in SUITES="lbf smax".
SUITES ?= $(patsubst tests/suites/test_%.py,%,$(wildcard tests/suites/test_*.py))
test-suites: $(addprefix test-suite-,$(SUITES))

test-suite-%: .suites/%/.installed
	.suites/$*/bin/python -m pytest tests/suites/test_$*.py $(ARGS)

# A suite's environment lies over the project's, so it holds only what differs. A script replaces its extra.
.PRECIOUS: .suites/%/.installed
.suites/%/.installed: $(VENV)/.installed-dev
	$(BIN)/python -m venv .suites/$*
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(.suites/$*/bin/python -c 'import site; print(site.getsitepackages()[0])')/project.pth"
	if [ -e scripts/install-$*.sh ]; then PYTHON=$(CURDIR)/.suites/$*/bin/python scripts/install-$*.sh; \
	else .suites/$*/bin/pip install --quiet -e ".[$*]"; fi
	@touch $@

## Write the reference from the declarations, and build the manual in build/manual.
docs: $(VENV)/.installed-dev
	$(BIN)/python -m scripts.reference
	$(BIN)/mkdocs build

## Race other frameworks, and write the tables in docs/performance.md. It takes about an hour.
## ARGS=defaults measures the default settings instead, for docs/auto.md. That takes about two hours.
bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.race $(ARGS)

## On a CUDA GPU: race JaxMARL, time a league and the picture update, and run the CUDA tests. It needs no network.
## Beforehand, run `make .venv/.installed-dev` and `.venv/bin/python -m benchmarks.devices install`.
bench-gpu:
	$(BIN)/python -m benchmarks.devices $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests open reports in Chromium: the one on the PATH, else Debian's if it may be installed, else Playwright's own.
browser: $(VENV)/.installed-dev
	@command -v chromium >/dev/null || scripts/debian.sh chromium || true
	@command -v chromium >/dev/null || $(BIN)/playwright install chromium

# MuJoCo draws without a display through these.
test-suite-dexhands test-suite-mamujoco: opengl
opengl:
	@scripts/debian.sh libegl1 libgl1-mesa-dri libosmesa6

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Sparring needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	@touch $@ $(VENV)/.installed
