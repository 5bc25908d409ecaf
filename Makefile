PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo check test test-engines test-lowest test-device lint notebooks bench validity

# Compiled code is kept between runs. It is code that JAX will run, so the folder is private.
CACHE := $(VENV)/compiled
CACHED := JAX_COMPILATION_CACHE_DIR="$(abspath $(CACHE))" JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0

demo: $(VENV)/with-core
	@$(BIN)/jbop demo

# Most tests spend their time compiling, so they skip the optimizations of machine code. `make test QUICK=` keeps those.
# The tests of the kernels' rounding, of the frozen results and of the manual always run the code that users run.
QUICK ?= --quick-compile
OPTIMIZED := tests/stats/test_moments.py tests/stats/test_kernels.py tests/stats/test_batches.py \
	tests/stats/test_added_up.py tests/stats/test_bootstrap.py tests/test_frozen.py tests/test_docs.py
# Two workers fill two cores, so BLAS gets no threads of its own.
PYTEST := $(CACHED) OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile
test: lint notebooks
	$(PYTEST) $(OPTIMIZED)
	$(PYTEST) $(QUICK) $(addprefix --ignore=,$(OPTIMIZED))

# Some tests of every package: those that compile and simulate little.
QUICK_TIER := $(addprefix tests/,test_checks.py test_layout.py test_losses.py test_paths.py test_platform.py datasets \
	$(addprefix app/,test_cli.py test_columns.py test_compare.py test_files.py test_forest.py) \
	$(addprefix auditing/,inputs jobs metrics engines/test_gate.py report/test_report.py shipping/test_estimator.py \
		test_audit.py test_design.py test_guard.py test_options.py test_result.py test_streams.py test_subgroups.py) \
	$(addprefix stats/,test_anytime.py test_bop.py test_bounds.py test_penalty.py test_slots.py) \
	$(addprefix fair/,test_finite.py test_malfare.py test_objective.py) \
	explain/test_attributions.py limits/test_published.py)
check: lint | $(CACHE)
	$(PYTEST) $(QUICK) $(QUICK_TIER)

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
