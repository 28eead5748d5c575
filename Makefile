PYTHON ?= python3
BIN = .venv/bin
READY = .venv/.ready

.PHONY: run test lint pytest docs bench lock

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
	$(BIN)/pytest -n auto --maxprocesses 4

docs: $(READY) ## The manual as a site, into site/
	$(BIN)/mkdocs build --strict

bench: $(READY) ## Time each path beside its peer
	$(BIN)/python -m benchmarks

lock: $(READY) ## Pin what is installed now
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock

$(READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock --editable ".[dev]" --config-settings editable_mode=compat
	touch $@
