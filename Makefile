# Each target first creates its virtual environment and installs what it needs, if that is still to do.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup
OLDEST_PYTHON ?= python3.10
FLOORS ?= .venv-floors

.PHONY: run test test-slow lint docs floors

run: $(VENV)/.runnable
	$(BIN)/python -m cl_lightning $(ARGS)

test: $(VENV)/.installed
	$(PYTEST) -m "not slow" $(ARGS)

# Every learner's promises, several processes, real data, the tutorials, the notebooks and the wheel.
test-slow: $(VENV)/.installed
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Writes the generated pages, and builds the site in site/. A broken link fails the build.
docs: $(VENV)/.installed
	$(BIN)/python docs/_tools/reference.py
	$(BIN)/mkdocs build --strict

# The tests, on the oldest Python and the lowest version of each package that pyproject.toml allows.
floors: $(FLOORS)/.installed
	$(FLOORS)/bin/python -m pytest $(ARGS)

$(VENV)/.runnable: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@ $(VENV)/.runnable

$(FLOORS)/.installed: pyproject.toml
	$(OLDEST_PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/python -m pip install uv
	$(FLOORS)/bin/uv pip install --python $(FLOORS)/bin/python --resolution lowest-direct --upgrade --editable ".[dev]"
	touch $@
