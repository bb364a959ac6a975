# Every target sets up what it needs, so each works on a fresh clone.
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin
CONDA ?= micromamba create --yes --quiet --channel conda-forge
# With ccache, the engine is compiled once for .venv, the wheel and the GPU check.
CACHING := PATH="/usr/lib/ccache:$$PATH"
unexport MAKEFLAGS  # Some tests run a make of their own.
unexport PYTHONDONTWRITEBYTECODE  # or each process that a test starts would compile uqpot again
NATIVE := $(shell find csrc -type f) setup.py pyproject.toml
CXX_FILES := $(shell find csrc tests -name '*.cpp' -o -name '*.hpp' -o -name '*.h' -o -name '*.cu')

.PHONY: install demo docs test test-native test-external test-lammps test-kliff test-install
.PHONY: test-oldest test-gpu-check dist gpu-wheels gpu-check lint scorecard bench clean

install: .venv/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"

.venv/installed: $(NATIVE) | $(BIN)/python
	$(CACHING) $(BIN)/pip install --quiet --editable ".[lammps,tune,d3,dev,docs]"
	touch $@

dist: dist/built

# The wheel is built from the sdist, so it proves both.
dist/built: $(NATIVE) $(shell find uqpot -name '*.py') | .venv/installed
	rm -rf dist
	$(CACHING) $(BIN)/python -m build >/dev/null
	touch $@

# KLIFF pins old releases of ASE and NumPy, so it has an environment of its own.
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
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal \
		--durations 25 $(PYTEST_FLAGS)

test-native: install
	$(BIN)/pytest $(PYTEST_FLAGS) tests/native

.venv/external: | .venv/installed
	$(BIN)/pip install --quiet submitit tblite sevenn
	touch $@

# It needs root, Debian's cp2k, slurmctld and slurmd, and pw.x on PATH or in build/qe (conda-forge: qe, sssp).
test-external: install .venv/external
	OMP_NUM_THREADS=1 PATH="$$PATH:$$PWD/build/qe/bin" \
		tests/external/with_slurm.sh $(BIN)/pytest $(PYTEST_FLAGS) tests/external

# Other releases of LAMMPS, the source route and the worked recipes.
LAMMPS_WHEELS := $(addprefix build/lammps/,2024.8.29.3.0 2025.7.22.2.0)

$(LAMMPS_WHEELS): | .venv/installed
	$(BIN)/pip install --quiet --no-deps --target $@ lammps==$(@F)

test-lammps: install $(LAMMPS_WHEELS)
	OMP_NUM_THREADS=1 UQPOT_LAMMPS_WHEELS=build/lammps $(BIN)/pytest $(PYTEST_FLAGS) tests/slow_lammps

test-kliff: .venv-kliff/installed
	.venv-kliff/bin/pytest $(PYTEST_FLAGS) tests/kliff_env tests/structures/test_readers.py \
		tests/engines/test_calculator.py tests/engines/guard/test_guard.py

test-install: dist/built
	PYTHON=$(PYTHON) TORCH="$(TORCH)" tests/install_check.sh "$$(ls "$$PWD"/dist/*.whl)[lammps]"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/lint-imports

# The lowest release of each dependency that pyproject.toml allows. conda-forge has old builds of
# torch for CPUs. The tests are those that call each library.
OLDEST := build/oldest/bin
OLDEST_TESTS := tests/structures tests/spectra/data tests/spectra/test_estimator.py \
	$(addprefix tests/cli/test_spectra.py::test_,train_predict_evaluate_calibrate_and_info a_search_on_ray) \
	tests/test_datasets.py tests/test_files.py tests/engines/test_calculator.py tests/active/test_codes.py \
	$(addprefix tests/active/test_labelling.py::test_a_,labeller_that_exits_crashes_or_hangs_fails_alone \
		local_ray_stays_on_this_machine) \
	$(addprefix tests/product/test_stored_files.py::test_,checkpoints_resume_without_repeating_a_step \
		a_campaign_goes_on_with_its_labels) \
	tests/properties/test_routines.py::test_phonons_are_ases \
	tests/properties/test_command.py::test_a_trusted_result_says_when_it_is_too_wide_to_use
# These take a recent ASE's readers and sample files as their oracle, or judge the quality of a fit.
NOT_OLDEST := in_ase or real_castep or a_fit_and_its_errors

build/oldest/created: pyproject.toml
	rm -rf build/oldest
	$(CONDA) --prefix "$$PWD/build/oldest" pip \
		python=$$($(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])') \
		"pytorch=$$(sed -n 's/.*"torch>=\(.*\)".*/\1.0/p' pyproject.toml)=cpu*"
	touch $@

build/oldest/installed: build/oldest/created dist/built
	echo torch | $(BIN)/uv pip compile --quiet --python $(OLDEST)/python --resolution lowest-direct \
		--excludes /dev/stdin pyproject.toml --group oldest $(addprefix --extra=,lammps tune d3) \
		>build/oldest/lowest.txt
	$(BIN)/uv pip install --quiet --python $(OLDEST)/python -r build/oldest/lowest.txt pytest scoringrules
	$(BIN)/uv pip install --quiet --python $(OLDEST)/python --no-deps --reinstall dist/*.whl
	touch $@

test-oldest: build/oldest/installed
	OMP_NUM_THREADS=1 PYTHONSAFEPATH=1 $(OLDEST)/pytest $(PYTEST_FLAGS) -k "not ($(NOT_OLDEST))" $(OLDEST_TESTS)

# For a GPU node with no network: see docs/gpu.md. The check draws nothing, and the node has the rest.
NODE_PYTHON ?= 3.12
NODE_MACHINE ?= x86_64
NOT_FETCHED := torch numpy scipy matplotlib

gpu-wheels: | $(BIN)/python
	test -x $(BIN)/uv || $(BIN)/pip install --quiet uv
	rm -rf .whl && mkdir .whl
	printf '%s\n' $(NOT_FETCHED) | $(BIN)/uv pip compile --quiet --only-binary :all: --excludes /dev/stdin \
		--python-version $(NODE_PYTHON) --python-platform $(NODE_MACHINE)-manylinux_2_28 \
		pyproject.toml --group gpu-check >.whl/versions.txt
	$(BIN)/pip download --quiet --dest .whl --no-deps --only-binary :all: --requirement .whl/versions.txt \
		--python-version $(NODE_PYTHON) --platform manylinux2014_$(NODE_MACHINE) \
		$$(seq --format '--platform manylinux_2_%g_$(NODE_MACHINE)' 17 28)

gpu-check:
	PYTHON=$(PYTHON) tests/gpu_check.sh $(STAGES)

build/node/bin/python:
	$(CONDA) --prefix "$$PWD/build/node" python=$(NODE_PYTHON) pip numpy scipy 'pytorch=2.10=cpu_generic*'

# Every stage on the emulator, with a Python that has only what the check says it needs. The wheels
# must stay small enough to carry. With .venv's flags and locale, ccache knows the engine.
test-gpu-check: build/node/bin/python gpu-wheels
	test $$(du --summarize --block-size=M .whl | tr -dc 0-9) -le 52
	env --ignore-environment HOME="$$HOME" $$(env | grep -E '^(LANG|LC_[A-Z]+)=') $(CACHING) \
		PYTHON="$$PWD/$<" CXX=g++ \
		CXXFLAGS="$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_config_var("CFLAGS"))')" \
		tests/gpu_check.sh --emulated $(STAGES)

# The peers: a LAMMPS with MTP, n2p2 and ACE, and Pythons that train MACE and ACE.
UQPOT_PEER_LMP ?= $(CURDIR)/build/peers/bin/lmp
UQPOT_MACE_PYTHON ?= $(CURDIR)/build/mace/bin/python
UQPOT_ACE_PYTHON ?= $(CURDIR)/build/ace/bin/python
PEERS := UQPOT_PEER_LMP UQPOT_MACE_PYTHON UQPOT_ACE_PYTHON
.DELETE_ON_ERROR:

$(CURDIR)/build/peers/bin/lmp:
	$(CONDA) --prefix "$$PWD/build/peers" 'lammps=2025.07.22=cpu*openmpi*'

$(CURDIR)/build/mace/bin/python:
	$(PYTHON) -m venv --copies build/mace
	build/mace/bin/pip install --quiet "$(TORCH)" mace-torch

# A linear fit needs none of the TensorFlow that python-ace would bring.
$(CURDIR)/build/ace/bin/python:
	$(CONDA) --prefix "$$PWD/build/ace" python=3.12 ase pandas psutil ruamel.yaml scikit-learn tqdm \
		'numpy<2.2' 'setuptools<81'
	$(subst create,install,$(CONDA)) --prefix "$$PWD/build/ace" --no-deps python-ace

# It takes hours, and goes on after a kill: see docs/benchmarks.md.
scorecard: install .venv/external $(foreach peer,$(PEERS),$($(peer)))
	$(BIN)/pip install --quiet calorine torchnep
	$(foreach peer,$(PEERS),$(peer)="$($(peer))") $(BIN)/python benchmarks/scorecard.py $(TABLES)

bench: TABLES = peers speed
bench: scorecard

clean:
	rm -rf build dist *.egg-info uqpot/lib uqpot/*.so .venv .venv-kliff .whl
