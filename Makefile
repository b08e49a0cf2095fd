# Every target builds its environment first. It needs only Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
RUN := $(VENV)/bin/python
INSTALL := $(RUN) -m pip install --quiet --constraint $(CONSTRAINTS)

# What `test-lowest` and `test-newest` run: the tests that lean hardest on other libraries.
SHORT_TESTS := tests/test_released_files.py tests/data tests/cli/test_main.py tests/cli/test_fit.py \
	tests/estimators/test_preparation.py tests/runtime/test_compiling.py tests/runtime/test_interrupts.py
# The newest Python that runs, of those on the PATH or in pyenv. JAX's newest needs 3.12.
NEWEST_PYTHON ?= $(shell for minor in 14 13 12; do \
	for python in python3.$$minor "$$(pyenv root 2>/dev/null)"/versions/3.$$minor.*/bin/python; do \
	"$$python" -c '' 2>/dev/null && echo "$$python" && exit; done; done)
INSTALL_SHORT := -m pip install --quiet --no-compile --upgrade --upgrade-strategy eager --editable ".[test]"

.PHONY: reproduce reproduce-all check-results figures docs test test-lowest test-newest lint bench clean

reproduce: $(VENV)/.installed  ## The three classical comparisons, offline
	$(RUN) -m experiments xor sunspots learned_centers

reproduce-all: $(VENV)/.table-peers  ## Every experiment
	$(RUN) -m experiments --all

check-results: $(VENV)/.table-peers  ## Run every experiment and compare it with results/
	$(RUN) -m experiments --all --check

figures: $(VENV)/.installed  ## Redraw figures and tables from results/
	$(RUN) -m paper_figures

docs: $(VENV)/.installed  ## Rewrite the API reference from the docstrings
	$(RUN) docs/write_api.py

test: $(VENV)/.installed
	$(RUN) -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Let the tests, and the many processes that they start, keep what they byte-compile.
test test-lowest test-newest: export PYTHONDONTWRITEBYTECODE :=

# Idle BLAS threads would spin on the cores that the other workers need.
test test-lowest test-newest: export OPENBLAS_THREAD_TIMEOUT := 4
test test-lowest test-newest: export OMP_WAIT_POLICY := passive

test-lowest:  ## A short set of tests, on the lowest versions that pyproject.toml allows
	$(PYTHON) -m venv $(VENV)-lowest
	$(PYTHON) .ci/lowest.py > $(VENV)-lowest/constraints.txt
	$(VENV)-lowest/bin/python $(INSTALL_SHORT) --constraint $(VENV)-lowest/constraints.txt
	$(VENV)-lowest/bin/python -m pytest --quiet $(SHORT_TESTS)

test-newest:  ## The same on the newest versions, where there is a Python for them
	$(if $(NEWEST_PYTHON),"$(NEWEST_PYTHON)" -m venv $(VENV)-newest && $(VENV)-newest/bin/python $(INSTALL_SHORT) \
		&& $(VENV)-newest/bin/python -m pytest --quiet $(SHORT_TESTS),@echo "Skipped: no Python 3.12 or later.")

lint: $(VENV)/.installed
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/.installed  ## Time every feature beside the peers that are installed
	$(RUN) -m experiments.benchmarks
	$(RUN) -m paper_figures benchmarks

clean:
	rm -rf $(VENV) $(VENV)-lowest $(VENV)-newest

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable ".[test,lint]"
	touch $@

$(VENV)/.table-peers: $(VENV)/.installed
	$(INSTALL) --editable ".[table-peers]"
	touch $@
