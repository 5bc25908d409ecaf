PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-engines test-lowest test-device lint notebooks bench validity

# Compiled code is kept between runs. It is code that JAX will run, so the folder is private.
CACHE := $(VENV)/compiled
CACHED := JAX_COMPILATION_CACHE_DIR="$(abspath $(CACHE))" JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0

demo: $(VENV)/with-core
	@$(BIN)/jbop demo

# These tests spend their time compiling, so they skip the optimizations of machine code. `make test QUICK=` keeps those.
QUICK ?= --quick-compile
MOSTLY_COMPILING := tests/fair tests/limits tests/explain tests/stats/test_audit.py tests/stats/test_bounds.py \
	tests/auditing/test_generalization.py tests/app/test_plots_generalization.py jbop
PYTEST := $(CACHED) $(BIN)/pytest -q -n 2 --dist loadfile
test: lint notebooks
	$(PYTEST) tests $(addprefix --ignore=,$(MOSTLY_COMPILING))
	$(PYTEST) $(QUICK) $(MOSTLY_COMPILING)

# The audits of tables on a local PostgreSQL and a local Spark, which the tests start and stop, and through Ibis.
test-engines:
	@$(PYTHON) bench/local_postgres.py
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>/dev/null || \
		{ echo "Spark needs Java 17 or later: install it, or set JAVA_HOME." >&2; exit 1; }
	$(MAKE) $(VENV)/with-engines
	$(BIN)/pytest -q -m engines tests/auditing/engines

# The quick core, which uses every dependency, on the lowest versions that pyproject.toml allows.
LOWEST := $(VENV)/lowest
QUICK_CORE := tests/app tests/auditing/engines tests/auditing/inputs tests/auditing/report/test_report.py \
	tests/auditing/test_audit.py tests/auditing/test_inputs.py tests/auditing/test_stored.py \
	tests/datasets tests/fair/test_objective.py tests/stats/test_moments.py tests/test_losses.py
test-lowest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --python $(LOWEST) --resolution lowest-direct --no-deps --no-annotate --no-header \
		--extra cli pyproject.toml --output-file $(LOWEST)/floors.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraints $(LOWEST)/floors.txt --editable ".[test]"
	$(LOWEST)/bin/pytest -q $(QUICK_CORE)

# A table of the pure functions' speed on whatever accelerator JAX finds, then their tests. JAX="jax[cuda13]" is for a GPU.
# PyTorch is a peer, and needs some of the GPU's memory.
JAX ?= jax
test-device: $(VENV)/with-test
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "$(JAX)" torch==2.13.0
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python -m bench.speed.device
	$(BIN)/pytest -q tests/stats tests/limits tests/explain tests/fair tests/auditing/jobs/test_devices.py

lint: $(VENV)/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# SAVE=--inplace stores the new outputs in the notebooks.
notebooks: $(VENV)/with-test | $(CACHE)
	ls notebooks/*.ipynb | $(CACHED) PATH="$(abspath $(BIN)):$$PATH" xargs -n 1 -P 2 jupyter execute $(SAVE)

# ONLY="moments bootstrap" runs just those.
bench: $(VENV)/with-bench
	$(BIN)/python -m bench $(ONLY)

validity: $(VENV)/with-bench
	$(BIN)/python -m bench.validity

$(CACHE): | $(BIN)/python
	mkdir -m 700 $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@
