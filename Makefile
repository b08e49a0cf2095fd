# Every target builds its environment first. It needs only Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
RUN := $(VENV)/bin/python
INSTALL := $(RUN) -m pip install --quiet --constraint $(CONSTRAINTS)

.PHONY: reproduce reproduce-all check-results figures docs test lint bench clean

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
	$(RUN) -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/.installed  ## Time every feature beside the peers that are installed
	$(RUN) -m experiments.benchmarks
	$(RUN) -m paper_figures benchmarks

clean:
	rm -rf $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable ".[test,lint]"
	touch $@

$(VENV)/.table-peers: $(VENV)/.installed
	$(INSTALL) --editable ".[table-peers]"
	touch $@
