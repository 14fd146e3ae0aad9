PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install learn2learn demo test lint

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

learn2learn: $(VENV)/.learn2learn

# Only `fewshot train --meta` needs it. A plain `pip install` of it fails on Python 3.11 and later.
$(VENV)/.learn2learn: $(VENV)/.installed
	$(BIN)/python -m pip install --upgrade pip setuptools wheel cython gym requests scipy
	$(BIN)/python -m pip install --no-deps --no-build-isolation -C--global-option=build_ext learn2learn==0.2.0
	touch $@

demo: install
	$(BIN)/fewshot demo

test: learn2learn
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
