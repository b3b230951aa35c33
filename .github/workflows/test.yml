name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        tests: [test, test-slow]
    env:
      PYTHON38: python3.8
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is the default. Python 3.8 is for the tests of workers.
          python-version: |
            3.8
            3.11
      - run: .ci/run ${{ matrix.tests }}

  laptops:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    env:
      # These runners have no GPU for OpenGL, so the tests that draw are skipped.
      MUJOCO_GL: disable
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python make.py test
      - run: python make.py run
