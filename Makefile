# Every target sets up what it needs. `conformance` and `bench` also need real data: give DATA=DIR.
PYTHON ?= python3
BIN := .venv/bin
data = $(abspath $(or $(DATA),$(error give DATA=DIR, the folder that bench/README.md describes)))

.PHONY: demo test test-shipped lint test-cesium conformance bench picture lock clean

demo: .venv/ready
	$(BIN)/cook build fixtures -o out
	$(BIN)/cook verify out --source fixtures
	@echo "Look at one: $(BIN)/cook serve out/Island"

test: .venv/ready
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

# `test` compiles the kernels with bounds checks. This runs them as they ship, and so the slowest tests too.
test-shipped: demo
	NUMBA_BOUNDSCHECK=0 $(BIN)/pytest -q tests/tin tests/verify/test_geometry.py
	NUMBA_BOUNDSCHECK=0 $(BIN)/pytest -q -n auto --maxprocesses 4 -m slow

lint: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs Node 20 or later, and Chromium on the PATH.
test-cesium: .venv/ready tests/cesium/node_modules/.package-lock.json
	$(BIN)/pytest -q -m browser

conformance: .venv/ready
	COOK_DATA="$(data)" $(BIN)/pytest -q -m conformance

# ONLY names some of the benchmarks, as in ONLY="speed scale".
bench: .venv/bench-ready
	$(BIN)/python -m bench "$(data)/data" $(ONLY)

# The README's picture. Needs what test-cesium does.
picture: .venv/ready tests/cesium/node_modules/.package-lock.json
	$(BIN)/cook build fixtures/Lakeland.terrain -o dist/picture --format 3d-tiles
	node docs/showcase.mjs dist/picture docs/showcase.jpg

# Needs uv.
lock:
	uv pip compile $(LOCK) --group dev -o requirements.lock
	uv pip compile $(LOCK) --group bench --constraint requirements.lock -o bench/requirements.lock
LOCK := --quiet --universal --python-version 3.11 --all-extras --no-annotate --custom-compile-command "make lock" pyproject.toml

clean:
	rm -rf .venv out dist tests/cesium/node_modules

.venv/ready: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements.lock --editable .
	$(BIN)/python -m compileall -q cook formats
	touch $@

.venv/bench-ready: .venv/ready bench/requirements.lock
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement bench/requirements.lock
	touch $@

tests/cesium/node_modules/.package-lock.json: tests/cesium/package-lock.json
	cd tests/cesium && npm ci --ignore-scripts --no-audit --no-fund
