name: CNPJ registry

on:
  schedule:
    - cron: "17 9 * * *"
  workflow_dispatch:

concurrency: rfb

permissions:
  contents: read

jobs:
  release:
    runs-on: self-hosted
    timeout-minutes: 240
    env:
      RAIZ_DADOS: ${{ vars.RAIZ_DADOS }}
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      AWS_ENDPOINT_URL: ${{ vars.AWS_ENDPOINT_URL }}
    steps:
      # Without it, a month would be built in the checkout, which the next job wipes.
      - run: test -n "$RAIZ_DADOS" || { echo "Set the repository variable RAIZ_DADOS."; exit 1; }
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: make setup
      - run: .venv/bin/rfb run
      - run: .venv/bin/rfb status --check
