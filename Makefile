# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
RSCRIPT ?= Rscript
LEVELS ?= native
BIN := $(VENV)/bin

.PHONY: demo kernels wheel test test-all test-bounds test-oldest test-hostile test-coverage test-formulas fuzz-formulas \
	test-sklearn lint docs race draws report

demo: $(VENV)/.has-core
	$(BIN)/fastreg demo

# The compiled library, beside the sources. It is built again only when the kernels have changed.
kernels: $(VENV)/.has-dev
	FASTREG_LEVELS="$(LEVELS)" $(BIN)/python setup.py -q build_ext --inplace

wheel: $(VENV)/.has-dev
	FASTREG_LEVELS="v2 v3 v4" $(BIN)/python -m pip wheel -v --no-deps -w dist .

test: kernels
	$(BIN)/fastreg warmup
	$(BIN)/pytest -q -n auto --dist loadgroup -m "not slow" $(ARGS)

test-all:
	$(MAKE) test ARGS='-m "" $(ARGS)'

test-bounds:
	NUMBA_BOUNDSCHECK=1 $(MAKE) test LEVELS=none

test-hostile: kernels
	$(BIN)/python -m tests.hostile 2000

test-coverage: kernels
	$(BIN)/python -m tests.intervals 1000 $(ARGS)

test-formulas: kernels
	$(BIN)/python -m tests.formulas 1000 $(RSCRIPT)

fuzz-formulas: kernels
	$(BIN)/python -m tests.fuzzing 600

test-sklearn: kernels
	$(BIN)/python -m tests.sklearn_suite $(ARGS)

docs: $(VENV)/.has-docs
	$(BIN)/mkdocs build --strict

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

race: kernels $(VENV)/.has-bench
	$(BIN)/python -m bench race $(ARGS)

SEED ?= 27
draws: kernels $(VENV)/.has-bench
	$(BIN)/python -m bench draws $(SEED) $(ARGS)

report: $(VENV)/.has-all
	$(BIN)/fastreg tradeoff --out report $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --python $(BIN)/python -e ".[$*]"
	touch $@

# adelie's pins conflict with the other peers'.
.venv-adelie:
	$(PYTHON) -m venv $@
	$@/bin/python -m pip install -q adelie

test-oldest: kernels
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip compile -q --python .venv-oldest --resolution lowest-direct --no-deps --extra plot --extra tables \
		--extra dask --extra progress pyproject.toml -o .venv-oldest/lowest.txt
	$(BIN)/uv pip install -q --python .venv-oldest -r .venv-oldest/lowest.txt -e ".[dev]"
	.venv-oldest/bin/fastreg warmup
	.venv-oldest/bin/pytest -q -n auto --dist loadgroup -m "not slow" $(ARGS)
