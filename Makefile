PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
# The right build of torch depends on the machine, and torch limits setuptools itself.
LEFT_TO_PLATFORM := torch torchvision setuptools
LEARN2LEARN_NEEDS := wheel cython gym requests

.PHONY: install learn2learn constraints demo test lint

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) --editable ".[dev]"
	touch $@

learn2learn: $(VENV)/.learn2learn

# Only `fewshot train --meta` needs it. A plain `pip install` of it fails on Python 3.11 and later.
$(VENV)/.learn2learn: $(VENV)/.installed
	$(PIP_INSTALL) --upgrade pip setuptools $(LEARN2LEARN_NEEDS)
	$(PIP_INSTALL) --no-deps --no-build-isolation -C--global-option=build_ext learn2learn==0.2.0
	touch $@

# Pins the newest versions that setup.cfg allows. Run `make test` before you commit them.
constraints:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --upgrade uv
	printf '%s\n' $(LEFT_TO_PLATFORM) > $(VENV)/unpinned.txt
	printf '%s\n' $(LEARN2LEARN_NEEDS) | $(BIN)/uv pip compile setup.cfg - --all-extras --excludes $(VENV)/unpinned.txt \
		--universal --python-version 3.10 --upgrade --no-annotate --custom-compile-command "make constraints" \
		--quiet --output-file constraints.txt

demo: install
	$(BIN)/fewshot demo

test: learn2learn
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
