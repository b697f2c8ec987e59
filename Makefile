PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLED := .venv/.installed

export DAGSTER_DISABLE_TELEMETRY := 1
export DO_NOT_TRACK := 1

.PHONY: setup demo test journeys lint ci docs bench fixtures lock pipeline atualizar sincronizar publicar

setup: $(INSTALLED)

# uv, because pip stops at dagster-dbt's outdated bound on Python. See [tool.uv] in pyproject.toml too.
$(INSTALLED): .python-version pyproject.toml requirements.lock
	@$(PYTHON) scripts/environment.py
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --requirements requirements.lock --editable .
	touch $@

demo: setup
	@$(BIN)/rfb demo

test: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m 'not journey'

journeys: setup
	$(BIN)/pytest -m journey

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/sqlfluff lint transform
	$(BIN)/sqlfluff lint --templater placeholder rfb_assets

ci:
	bash .ci/run

docs: setup
	$(BIN)/python scripts/docs.py

bench: setup
	$(BIN)/python -m bench $(ARGS)

fixtures: setup
	$(BIN)/python scripts/fixtures.py

# Without the motherduck extra, which would hold DuckDB back.
lock: setup
	$(BIN)/uv pip compile pyproject.toml --universal --upgrade --quiet \
		--extra dev --extra postgres --extra celery --extra mcp --no-header --no-annotate -o requirements.lock

pipeline: setup
	$(BIN)/rfb run --month $(or $(MES),$(error Name the month, as in: make pipeline MES=2026-09))

atualizar: setup
	$(BIN)/rfb run

sincronizar: setup
	$(BIN)/rfb sync $(DESTINO)

publicar: setup
	$(BIN)/rfb publish
