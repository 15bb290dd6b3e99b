# Each target makes the environment that it needs. PYTHON picks the interpreter, 3.10 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH := torch==2.13.0

.PHONY: demo test lint

demo: $(VENV)/demo.ready
	$(BIN)/evergraph run examples/digits_towers.py

# Test processes share the cores, so their idle OpenMP threads must sleep.
test: lint
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n auto

lint: $(VENV)/dev.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check -q .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/torch.ready:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q $(TORCH)
	touch $@

$(VENV)/%.ready: $(VENV)/torch.ready pyproject.toml
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
