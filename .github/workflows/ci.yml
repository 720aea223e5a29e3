name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  everything:
    runs-on: ubuntu-latest
    container:
      image: python:3.15-bookworm
      # For network namespaces and a tmpfs.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        # tests/upgrade runs the last release.
        with: { fetch-depth: 0 }
      - run: git config --global --add safe.directory '*'
      # It installs the Windows Python that runs under Wine.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run

  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
        with: { fetch-depth: 0 }
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: python -m pip install uv
      - run: uv pip install --system --editable ".[test]"
      - run: python -W error::RuntimeWarning -m twisted.trial tests
