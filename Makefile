PYTHON ?= python3
BIN = .venv/bin
READY = .venv/.ready

.PHONY: run test lint pytest docs reference bench lock

run: $(READY) ## The default comparison, into results/
	$(BIN)/python train.py

test: $(READY) ## The site, lint, types, layers and tests
	$(MAKE) --jobs 2 lint pytest

lint: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(READY)
	$(BIN)/python -m compileall -q agents ctrl_envs ctrl_lab
	$(BIN)/pytest -n auto --maxprocesses 4

docs: $(READY) ## The manual as a site, into site/
	$(BIN)/mkdocs build --strict

reference: $(READY) ## The tables of docs/reference, from the code
	$(BIN)/python docs/from_code.py

bench: $(READY) ## Time each path beside its peer
	$(BIN)/python -m benchmarks

lock: $(READY) ## Pin what is installed now
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock

.venv/pyvenv.cfg: .python-version
	$(if $(shell $(PYTHON) -c 'import sys; print("yes" if sys.version_info >= (3, 15) else "")'),,\
	$(error ctrl-envs needs Python 3.15 or later, so name one as in make PYTHON=python3.15))
	$(PYTHON) -m venv --clear .venv

$(READY): .venv/pyvenv.cfg pyproject.toml requirements.lock
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable ".[dev]"
	touch $@
