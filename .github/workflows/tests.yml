# The core install and its quick tests on each system. `.ci/run` is the full check, on Linux.
name: tests
on: [push, pull_request]
permissions:
  contents: read
jobs:
  core:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install --editable ".[examples]" pytest
      - run: python -m pytest --doctest-modules tiledseg/jobs tiledseg/cohort
      - run: python examples/demo.py
