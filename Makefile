PYTHON ?= python3
JOBS ?= 1
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/product
	@$(BIN)/genlearn demo

# Each worker has a core to itself, and finds the kernels compiled.
test: export OMP_NUM_THREADS = 1
test: export OPENBLAS_NUM_THREADS = 1
test: export POLARS_MAX_THREADS = 1
test: .venv/tools
	$(BIN)/python -m tests.compile_kernels
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/tools
	$(BIN)/python -m benchmarks --jobs $(JOBS) $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/tools: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@ .venv/product
