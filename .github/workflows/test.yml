name: test

on: [push, pull_request]

jobs:
  linux:
    strategy:
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: make test

  # The other tests use Linux's own means to stop, starve and measure a job.
  portable:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: python -m pip install ".[dev]"
      - run: >-
          python -m pytest --numprocesses auto -k "not narrower_vectors and not large_maps"
          tests/test_search.py tests/test_batch.py tests/test_online.py tests/test_lattice.py
          tests/test_text.py tests/test_formats.py tests/test_matching.py tests/test_answers.py
          tests/test_library.py tests/test_plots.py

  lowest-versions:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: make test-lowest
