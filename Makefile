PYTHON ?= python3
PYTHON38 ?= $(firstword $(wildcard $(HOME)/.pyenv/versions/3.8*/bin/python) python3.8)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-gpu lint workers

run: $(VENV)/installed
	$(BIN)/abreast train go2-walk

test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadgroup

test-gpu: $(VENV)/installed-dev
	$(BIN)/pytest tests/gpu --capture no -rs

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Environments for the engines that need their own. Without them, their tests are skipped.
workers: $(VENV)/installed
	$(PYTHON) -m venv $(VENV)/workers/physx
	$(VENV)/workers/physx/bin/pip install --no-compile "sapien==3.0.*"
	$(PYTHON38) -m venv $(VENV)/workers/py38
	$(VENV)/workers/py38/bin/pip install --no-compile mujoco==3.2.3

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable ".[train,view,export]"
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
