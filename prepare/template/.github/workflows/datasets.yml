name: Datasets

on: [push, pull_request]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: cachix/install-nix-action@v31
      - name: Install the flakemill that this project pins
        run: |
          library=$(nix flake archive --json | jq -r .inputs.flakemill.path)
          cp -r --no-preserve=mode "$library" "$RUNNER_TEMP/flakemill"
          pip install "$RUNNER_TEMP/flakemill"
      - run: flakemill build --all
      - run: flakemill verify sample
