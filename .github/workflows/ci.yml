name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    # Debian has the oldest Nix that we support, and sid the current one. Nix's sandbox needs the privileges.
    container:
      image: debian:bookworm
      options: --privileged
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates g++ gcc git libc6-dev python3
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # a test builds a flake that pins the first release
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run
        env:
          TORCH: torch==2.13.0

  datasets:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        toolchain: [locked, nixpkgs]
    env:
      TOOLCHAIN: ${{ matrix.toolchain }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: cachix/install-nix-action@v31
      - run: ./mill build sample snli --toolchain "$TOOLCHAIN"
      - run: ./mill verify sample --toolchain "$TOOLCHAIN"
      - run: ./mill verify snli --toolchain "$TOOLCHAIN"
      - if: matrix.toolchain == 'nixpkgs'
        run: |
          nix flake check
          nix run . -- --version
