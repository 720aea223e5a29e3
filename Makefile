PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TESTS ?= tests

.PHONY: run test lint demo test-agents test-windows bench fuzz soak

run: $(VENV)/.run
	$(BIN)/agent-bridge run

# An async test on a synchronous case would pass without running; the warning filter makes that an error.
test: $(VENV)/.test
	PYTHONWARNINGS=error::RuntimeWarning $(BIN)/python -m twisted.trial -j2 $(TESTS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --platform linux
	$(BIN)/mypy --platform darwin
	$(BIN)/mypy --platform win32
	$(BIN)/lint-imports

demo: $(VENV)/.run
	$(BIN)/python examples/demo.py

test-agents: $(VENV)/.test
	$(BIN)/python -m tests.real_agents $(ARGS)

test-windows: $(VENV)/.test
	VENV=$(VENV) .ci/check-windows $(ARGS)

bench: $(VENV)/.run
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: $(VENV)/.test
	$(BIN)/python -m tests.fuzz $(ARGS)

soak: $(VENV)/.test
	$(BIN)/python -m tests.soak $(ARGS)

$(VENV)/.run: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.run
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
