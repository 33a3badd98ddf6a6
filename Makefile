# Every target sets up its own environment in .venv, and needs only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint sweep interop bench bench-gradients

demo: .venv/demo.installed
	$(BIN)/python examples/material_points.py

test: .venv/dev.installed
	$(BIN)/python -m pytest -q -n auto

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The differential tests on hundreds of fresh random cases.
sweep: .venv/dev.installed
	HYPOTHESIS_PROFILE=sweep $(BIN)/python -m pytest -q -n auto tests/test_generated_*.py tests/test_ops.py tests/test_real_funcs.py

# The tests with PyTorch and Paddle, which are large downloads.
interop: .venv/interop.installed
	$(BIN)/python -m pytest -q -W default tests/interop

# Times each workload beside Taichi, and compares the answers.
bench: .venv/bench.installed
	$(BIN)/python benchmarks/compare.py

# Times Tapes beside Taichi's, then gradients against their forward runs, and measures a long rollout's memory.
bench-gradients: .venv/bench.installed
	$(BIN)/python benchmarks/compare.py --suite benchmarks/gradients.py
	$(BIN)/python benchmarks/gradients.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
