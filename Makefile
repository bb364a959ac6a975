# Every target sets up what it needs, so each works on a fresh clone.
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin
NATIVE := $(shell find csrc -type f) setup.py pyproject.toml
CXX_FILES := $(shell find csrc tests -name '*.cpp' -o -name '*.hpp' -o -name '*.h' -o -name '*.cu')

.PHONY: install demo docs test test-native test-external test-lammps test-kliff test-install dist gpu-wheels gpu-check lint bench clean

install: .venv/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"

.venv/installed: $(NATIVE) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[lammps,tune,dev,docs]"
	touch $@

dist: dist/built

# The wheel is built from the sdist, so it proves both.
dist/built: $(NATIVE) $(shell find uqpot -name '*.py') | .venv/installed
	rm -rf dist
	$(BIN)/python -m build >/dev/null
	touch $@

# KLIFF pins old releases of ASE and NumPy, so this is also the oldest supported environment.
# kimpy, which KLIFF's calculators import, builds against the KIM API (Debian: libkim-api-dev).
.venv-kliff/installed: dist/built
	$(PYTHON) -m venv .venv-kliff
	.venv-kliff/bin/pip install --quiet "$(TORCH)"
	.venv-kliff/bin/pip uninstall --quiet --yes uqpot
	.venv-kliff/bin/pip install --quiet "$$(ls dist/*.whl)[kliff]" kimpy dscribe pytest
	touch $@

demo: install
	$(BIN)/uqpot demo

# The manual, in build/site. Any warning is an error.
docs: install
	$(BIN)/python docs/reference/generate.py
	$(BIN)/mkdocs build

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)

test-native: install
	$(BIN)/pytest $(PYTEST_FLAGS) tests/native

# It needs root, pw.x on PATH (conda-forge: qe, sssp), and Debian's cp2k, slurmctld and slurmd.
test-external: install
	$(BIN)/pip install --quiet submitit tblite sevenn
	OMP_NUM_THREADS=1 tests/external/with_slurm.sh $(BIN)/pytest $(PYTEST_FLAGS) tests/external

# Other releases of LAMMPS, the source route and the worked recipes.
LAMMPS_WHEELS := $(addprefix build/lammps/,2024.8.29.3.0 2025.7.22.2.0)

$(LAMMPS_WHEELS): | .venv/installed
	$(BIN)/pip install --quiet --no-deps --target $@ lammps==$(@F)

test-lammps: install $(LAMMPS_WHEELS)
	OMP_NUM_THREADS=1 UQPOT_LAMMPS_WHEELS=build/lammps $(BIN)/pytest $(PYTEST_FLAGS) tests/slow_lammps

test-kliff: .venv-kliff/installed
	.venv-kliff/bin/pytest $(PYTEST_FLAGS) tests/kliff_env tests/structures/test_readers.py \
		tests/engines/test_calculator.py tests/engines/test_guard.py

test-install: dist/built
	PYTHON=$(PYTHON) TORCH="$(TORCH)" tests/install_check.sh "$$(ls "$$PWD"/dist/*.whl)[lammps]"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/lint-imports

gpu-wheels: | $(BIN)/python
	$(BIN)/pip download --quiet --dest .whl --no-deps --only-binary :all: ase platformdirs
	$(BIN)/pip download --quiet --dest .whl --only-binary :all: --python-version 3.12 pydantic

# For a GPU node with no network: see docs/gpu.md.
gpu-check:
	PYTHON=$(PYTHON) tests/gpu_check.sh

bench: install
	$(BIN)/pip install --quiet calorine torchnep
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/speed.py $(SECTIONS)

clean:
	rm -rf build dist *.egg-info uqpot/lib uqpot/*.so .venv .venv-kliff
