name: Test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # new releases of the requirements can break an install without any change here

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.check }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        check: [tests, newest]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Provide a screen and OpenGL
        uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - name: Run the tests on the oldest Python
        if: matrix.check == 'tests'
        run: python run.py test
      - name: Check style, types and quality
        if: matrix.check == 'tests' && runner.os == 'Linux'
        run: |
          source .venv/bin/activate
          ruff check .
          ruff format --check .
          mypy
          lint-imports
          python benchmarks/gate.py --short
      - name: Try the wheel on the newest Python
        if: matrix.check == 'newest'
        run: |
          python -m pip install uv
          python tests/install/newest.py
