# Each target makes the environment that it needs. PYTHON picks the interpreter, 3.10 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH := torch==2.13.0

.PHONY: bench demo test test-gpu lint

demo: $(VENV)/demo.ready
	$(BIN)/evergraph run examples/digits_towers.py

# Test processes share the cores, so their idle OpenMP threads must sleep.
test: lint test-gpu
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n auto

# On two simulated CUDA devices, and then on a simulated Mac.
SIMULATED := OMP_WAIT_POLICY=passive PYTHONPATH=tools $(BIN)/pytest -q -n auto -p simulated_gpu
test-gpu: $(VENV)/dev.ready
	$(SIMULATED) tests/gpu tests/ops tests/compiler/test_random_graphs.py tests/compiler/test_changing_shapes.py
	$(SIMULATED) tests/cases -k "devices/ or replicas/"
	SIMULATED_GPU=mps EVERGRAPH_DEVICE=mps $(SIMULATED) tests/gpu/test_placement.py tests/ops
	SIMULATED_GPU=mps $(SIMULATED) tests/cases -k devices/

# RIVALS names what to compare with, such as "--tensorflow tf1/bin/python tf2/bin/python".
bench: $(VENV)/demo.ready
	$(BIN)/python benchmarks/compare.py $(RIVALS)
	$(BIN)/python benchmarks/compare.py --program benchmarks/models.py $(RIVALS)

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
