PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests' many subprocesses share bytecode, and two workers leave no core for BLAS's threads.
PYTEST := PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile
# The other supported Python. The `netcdf` and `peers` extras have no build for it.
OTHER_PYTHON ?= python3.15
OTHER_VENV := $(VENV)-other

# The parts of `make check-full` that run the tests marked `full`. Each takes under 30 minutes.
PATHS.statistical := tests/statistical
PATHS.taggers := tests/models/taggers
PATHS.models := tests/models tests/diagnostics
OPTIONS.models := --ignore=$(PATHS.taggers)
PATHS.devices := tests/inference tests/gpu_check tests/integration
PATHS.manual := tests/test_manual.py
OPTIONS.manual := --dist load  # its tests are in one file
NAMED_PARTS := statistical taggers models devices manual
PATHS.product := $(addprefix --ignore=,$(foreach part,$(NAMED_PARTS),$(PATHS.$(part))))
FULL_PARTS := $(addprefix check-full-,$(NAMED_PARTS) product)

.PHONY: demo test lint check-install check-other-python check-full $(FULL_PARTS)

demo: $(VENV)/.has-demo
	$(BIN)/slu-prob demo

test: $(VENV)/.has-test
	$(PYTEST)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install: $(VENV)/.has-lint
	bash .ci/check-install $(BIN)/python $(OTHER_PYTHON)

check-other-python:
	$(MAKE) test PYTHON=$(OTHER_PYTHON) VENV=$(OTHER_VENV)

check-full: lint check-install test check-other-python $(FULL_PARTS)

$(FULL_PARTS): check-full-%: $(VENV)/.has-peers $(VENV)/bin/lmplz
	$(MAKE) $(OTHER_VENV)/.has-test PYTHON=$(OTHER_PYTHON) VENV=$(OTHER_VENV)
	SLU_PROB_OTHER_PYTHON=$(OTHER_VENV)/bin/python $(PYTEST) -m full -rsf $(OPTIONS.$*) $(PATHS.$*)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(BIN)/lmplz: | $(BIN)/python
	experiments/install-kenlm $(VENV)

EXTRAS.test := [test]
EXTRAS.lint := [test,lint]
EXTRAS.peers := [test,peers]

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(EXTRAS.$*)'
	touch $@
