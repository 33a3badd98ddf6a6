# Every target sets up its own environment in .venv, and needs only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint sweep interop screen conform gpu gpu-compile peers fuzz planted bench bench-programs bench-interfaces bench-peers bench-gradients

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

# The tests in a real window and a real browser. They need Xvfb, xdotool and chromium.
screen: .venv/screen.installed
	$(BIN)/python -m pytest -q tests/screen

conform: .venv/dev.installed
	for backend in ref numpy jax lowering:backend; do PYTHONPATH=tests $(BIN)/taijax conform --backend $$backend || exit; done

# On an NVIDIA GPU: the card's name, the conformance suite, and each workload beside Taichi's CUDA backend.
gpu: .venv/cuda.installed .venv/bench.installed
	nvidia-smi --query-gpu=name,driver_version --format=csv
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/taijax conform --backend jax --arch cuda
	$(BIN)/python benchmarks/compare.py --arch cuda --size large --size gpu --json .venv/gpu.json

# With no GPU: XLA compiles each launch of the conformance suite for an H100.
gpu-compile: .venv/cuda.installed
	JAX_PLATFORMS=cpu PYTHONPATH=tests $(BIN)/taijax conform --backend lowering:compiling --timeout 200

# The oracle on real Taichi and Quadrants: their scores, and `diff` on programs that they get right and wrong.
peers: .venv/bench.installed .venv/dev.installed
	$(BIN)/taijax conform --module taichi --xfail conformance/peers/taichi.txt
	$(BIN)/taijax conform --module quadrants --xfail conformance/peers/quadrants.txt
	$(BIN)/python -m pytest -q tests/peers

fuzz: .venv/dev.installed
	$(BIN)/taijax fuzz --count 10000

# Plants faults in the vectoriser, one at a time, and checks that the oracle finds each.
planted: .venv/dev.installed
	$(BIN)/python tests/planted_faults.py

COMPARE := $(BIN)/python benchmarks/compare.py --peer taichi --peer quadrants

# Times each workload beside the faster of Taichi and Quadrants, compares the answers, and draws the speed-ups.
bench: .venv/bench.installed
	$(COMPARE) --json .venv/speed.json
	$(BIN)/python benchmarks/plot.py .venv/speed.json --out docs/speed.svg

# The same for small whole programs.
bench-programs: .venv/bench.installed
	$(COMPARE) --suite benchmarks/programs.py

# One computation through each interface, PyTorch's among them.
bench-interfaces: .venv/bench.installed .venv/interop.installed
	$(COMPARE) --suite benchmarks/interfaces.py

# Five workloads beside their ports to plain JAX, Numba and Warp.
bench-peers: .venv/bench.installed
	$(COMPARE) --peer jax --peer numba --peer warp

# Times Tapes beside Taichi's, then gradients against their forward runs, and measures a long rollout's memory.
bench-gradients: .venv/bench.installed
	$(BIN)/python benchmarks/compare.py --suite benchmarks/gradients.py
	$(BIN)/python benchmarks/gradients.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
