# The commands of .ci/run, less the tests that need the reference data, peers or nvcc: those skip.
name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [lint, docs, test, test-native, test-lammps, test-install, test-kliff, test-oldest, test-gpu-check]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: matrix.target == 'test-kliff'
        run: sudo apt-get update && sudo apt-get install -y libkim-api-dev pkg-config
      - if: matrix.target == 'test-oldest' || matrix.target == 'test-gpu-check'
        uses: mamba-org/setup-micromamba@v2
      - run: make ${{ matrix.target }}
