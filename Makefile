# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= test pretrained
BIN = $(VENV)/bin

.PHONY: demo test lint benchmarks

demo: $(VENV)/has-examples
	$(BIN)/python examples/demo.py

test: $(EXTRAS:%=$(VENV)/has-%)
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(TESTS)

# mypy reads the types of whatever is installed, so it gets the same packages as the tests.
lint: $(VENV)/has-lint $(EXTRAS:%=$(VENV)/has-%) node_modules
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	npm run --silent lint

node_modules: package.json
	npm install --silent --no-package-lock --no-audit --no-fund
	touch $@

benchmarks: $(VENV)/has-benchmarks $(VENV)/has-pretrained
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The version that the tests are known to pass with.
$(VENV)/has-pretrained: PINS = torch==2.13.0

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]' $(PINS)
	touch $@
