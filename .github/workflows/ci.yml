name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  DAGSTER_DISABLE_TELEMETRY: "1"
  DO_NOT_TRACK: "1"

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: bash .ci/run

  duckdb-for-motherduck:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    env:
      CI: "" # tests that need a server which is not installed then skip
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: make setup
      - run: .venv/bin/uv pip install --python .venv -e '.[motherduck]'
      - run: make test

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    env:
      SOURCE: ${{ github.workspace }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: pip install --constraint requirements.lock uv
      - name: Install with the README's command
        run: bash -c "$(grep 'uv tool install' README.md)" && uv tool dir --bin >> "$GITHUB_PATH"
      - run: rfb demo
      - run: rfb changes --municipio Fundão --out mudancas.xlsx && rfb rollback && rfb prune && rfb status
        working-directory: dados-demo

  materialize:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      RFB_ORIGEM: fonte/rfb
      BD_ORIGEM: fonte/bd
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: make fixtures
      - run: .venv/bin/dagster asset materialize -m rfb_assets.definitions --select '*' --partition 2026-09
