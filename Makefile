PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-spark lint notebooks bench validity

demo: $(VENV)/with-core
	@$(BIN)/jbop demo

test: lint notebooks
	$(BIN)/pytest -q -n 2 --dist loadfile

# The audits of tables on a local Spark, and through Ibis.
test-spark:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>/dev/null || \
		{ echo "Spark needs Java 17 or later: install it, or set JAVA_HOME." >&2; exit 1; }
	$(MAKE) $(VENV)/with-spark
	$(BIN)/pytest -q -m spark tests/auditing/engines

lint: $(VENV)/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# SAVE=--inplace stores the new outputs in the notebooks.
notebooks: $(VENV)/with-test
	ls notebooks/*.ipynb | PATH="$(abspath $(BIN)):$$PATH" xargs -n 1 -P 2 jupyter execute $(SAVE)

# ONLY="moments bootstrap" runs just those.
bench: $(VENV)/with-bench
	$(BIN)/python -m bench $(ONLY)

validity: $(VENV)/with-bench
	$(BIN)/python -m bench.validity

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@
