PYTHON ?= python3
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# Work stealing keeps a module's tests on one worker where it can, so they share their fixtures.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
# Together, these directories reach every kernel.
KERNEL_TESTS := $(addprefix tests/,coresets metrics objectives regression search univariate)

.PHONY: demo test test-browser test-boundscheck lint bench

demo: .venv/.base
	$(BIN)/pithset cluster examples/cities.csv -k 6 --weight population --medoids \
		--baseline examples/depots.csv --report plan.html

test: .venv/.dev
	$(PYTEST)

# Opens the HTML reports in the Chromium on PATH. If there is none, it installs Debian's.
test-browser: .venv/.browser
	command -v chromium || { $(SUDO) apt-get update && $(SUDO) apt-get install --yes chromium; }
	$(BIN)/pytest tests/browser

# An out-of-range index in a kernel raises IndexError here. The separate cache directory keeps
# these builds from replacing the unchecked ones.
test-boundscheck: .venv/.dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(or $(NUMBA_CACHE_DIR),$(CURDIR)/.venv)/boundscheck \
		$(PYTEST) $(KERNEL_TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA=directory adds the public data sets; ONLY=lines runs benchmarks/bench_lines.py alone.
bench: .venv/.bench
	@status=0; for script in benchmarks/bench_$(or $(ONLY),*).py; do \
		$(BIN)/python $$script $(if $(DATA),--data $(DATA)) || status=1; \
	done; exit $$status

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench .venv/.browser: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
