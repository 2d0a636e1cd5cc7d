PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

.PHONY: demo test quick test-all lint packaging docs catalogue pages pins

demo: $(VENV)/installed
	$(BIN)/regulax run experiments/demo.py

# mypy uses one core, so the tests start beside it.
test: $(VENV)/installed-dev
	$(MAKE) --no-print-directory -j 2 lint quick

quick: $(VENV)/installed-dev
	$(PYTEST) -m "not slow"

test-all: lint packaging
	$(PYTEST)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

packaging: $(VENV)/installed-dev
	bash tests/packaging.sh $(BIN)/python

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
