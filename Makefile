PYTHON ?= python3
PYTHON38 ?= $(firstword $(wildcard $(HOME)/.pyenv/versions/3.8*/bin/python) python3.8)
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadgroup
INSTALL := $(BIN)/pip install --no-compile --constraint constraints.txt --editable

# Python compiles what it imports as it goes. Every worker would compile torch again if it kept nothing.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-gpu lint workers

run: $(VENV)/installed
	$(BIN)/abreast train go2-walk

test: $(VENV)/installed-dev
	$(PYTEST) -m "not slow" $(PYTEST_FLAGS)

# Ray, the browser, other engines, CUDA's assembler, and whole training runs.
test-slow: $(VENV)/installed-dev
	$(PYTEST) -m slow $(PYTEST_FLAGS)

test-gpu: $(VENV)/installed-dev
	$(BIN)/pytest tests/gpu --capture no -rs

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Environments for the engines that need their own. Without them, their tests are skipped.
workers:
	$(PYTHON) -m venv $(VENV)/workers/physx
	$(VENV)/workers/physx/bin/pip install --quiet "sapien==3.0.*"
	$(PYTHON38) -m venv $(VENV)/workers/py38
	$(VENV)/workers/py38/bin/pip install --quiet mujoco==3.2.3

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) ".[train,view,export]"
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) ".[dev]"
	touch $@ $(VENV)/installed
