PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

.PHONY: demo test quick test-all lint packaging slurm lowest docs catalogue pages pins compile-h100 gpu gpu-timings

demo: $(VENV)/installed
	$(BIN)/regulax run experiments/demo.py

# mypy uses one core, so the tests start beside it.
test: $(VENV)/installed-dev
	$(MAKE) --no-print-directory -j 2 lint quick

quick: $(VENV)/installed-dev
	$(PYTEST) -m "not slow"

test-all: lint packaging
	$(PYTEST) -rs
	$(MAKE) --no-print-directory slurm lowest

slurm: $(VENV)/installed-dev
	@if [ "$$(id -u)" = 0 ] && command -v slurmctld > /dev/null; \
	then bash tests/slurm.sh $(BIN)/pytest -rs tests/execution/test_slurm.py; \
	else echo "SKIPPED: the tests of Slurm. They need root, and the packages named in tests/slurm.sh."; fi

# Each version that pyproject.toml gives as a lower bound, in an environment of its own.
lowest:
	$(PYTHON) -m venv $(VENV)-lowest
	grep -oE '"[A-Za-z0-9_-]+>=[0-9.]+' pyproject.toml | tr -d '"' | sed 's/>=/==/' > $(VENV)-lowest/pins
	$(VENV)-lowest/bin/python -m pip install -q -c $(VENV)-lowest/pins -e '.[dev]'
	$(MAKE) --no-print-directory VENV=$(VENV)-lowest -o $(VENV)-lowest/installed-dev quick

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

packaging: $(VENV)/installed-dev
	bash tests/packaging.sh $(BIN)/python

# It needs no GPU, but Python 3.12 or later on Linux, and 3 GB for an environment of its own.
compile-h100:
	$(PYTHON) -m venv $(VENV)-cuda
	$(VENV)-cuda/bin/python -m pip install -q -c constraints.txt -e . 'jax[cuda13]'
	$(VENV)-cuda/bin/python tests/h100.py

# PYTHON must have regulax[dev], JAX for the GPU and PyTorch. $REGULAX_DATA has mnist and scene15.
gpu: export REGULAX_CACHE = runs/gpu/cache
gpu: export XLA_PYTHON_CLIENT_PREALLOCATE = false
gpu:
	$(PYTHON) -c 'import jax; print(jax.devices("gpu")[0].device_kind, jax.__version__)'
	rm -rf runs/gpu
	XLA_FLAGS=--xla_gpu_deterministic_ops=true $(PYTHON) -m pytest -q -n 8 -m "not slow" \
		tests/devices/test_accelerators.py tests/execution/test_strategies.py \
		tests/training/test_accumulation.py tests/models/test_models.py || FAILED=1; \
	$(MAKE) --no-print-directory gpu-timings && test -z "$$FAILED"

gpu-timings:
	$(PYTHON) experiments/benchmarks/host.py
	$(PYTHON) experiments/benchmarks/speed --gpu --repeats 1 --peer-seeds 2 --peers $(PYTHON) \
		--home runs/gpu
	$(PYTHON) experiments/benchmarks/speed/steps.py $(PYTHON) --gpu
	bash -c 'time $(PYTHON) -m regulax ablate scene15 --model scene-cnn --out runs/gpu/scene15'

docs: $(VENV)/installed-dev
	$(BIN)/python docs/write.py

catalogue: docs

pages: $(VENV)/installed
	$(BIN)/python experiments/pages/write.py

pins:
	uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate -o constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/installed
