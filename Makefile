PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo docs test test-wheel with-torch

demo: $(VENV)/.core
	$(BIN)/afield demo

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

# Any warning fails the build, and a broken link or anchor is one. The site is left in docs/_build/html.
docs: $(VENV)/.docs
	rm -rf docs/_build
	$(BIN)/sphinx-build --quiet --fail-on-warning --doctree-dir docs/_build/trees docs docs/_build/html

# The wheel alone, in a clean environment outside the checkout, must run the demo and write a report.
test-wheel: $(VENV)/.test
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m build --wheel --outdir "$$scratch" . > /dev/null; \
	$(PYTHON) -m venv "$$scratch/env"; cd "$$scratch"; \
	env/bin/python -m pip install -q ./*.whl; \
	test -f env/lib/python*/site-packages/afield/py.typed; \
	env/bin/afield demo; \
	env/bin/afield fit afield-demo/source.csv --label disease --quiet -o disease.afield --report disease.html

# Large, so `make test` does without it, and then skips the tests of pretrained models.
with-torch: | $(BIN)/python
	$(BIN)/python -m pip install -q torch==2.13.0 -e ".[embed]"

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[test]"
	touch $@

$(VENV)/.docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[docs]"
	touch $@
