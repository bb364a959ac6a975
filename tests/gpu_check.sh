#!/usr/bin/env bash
# Builds, tests and times the CUDA back end on a GPU node. It needs no network: packages that the
# node's Python lacks come from the wheels in .whl, which `make gpu-wheels` fetches beforehand.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

if ! "$python" -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
    echo "gpu-check: $python has no torch that sees a GPU." >&2
    exit 1
fi
prefix=$PWD/build/gpu
export PYTHONPATH=$("$python" -c "import sysconfig as s; print(s.get_path('purelib', 'posix_prefix', {'base': '$prefix'}))")
export UQPOT_CUDA=1
export UQPOT_CUDA_ARCHS=$("$python" -c 'import torch; print("%d%d" % torch.cuda.get_device_capability())')
install() { "$python" -m pip install --quiet --no-index --find-links .whl --prefix "$prefix" "$@"; }
install "setuptools>=77" pybind11 pytest
install --no-build-isolation .

# -P keeps the checkout, which holds no built module, off the import path.
tests=(-P -m pytest -q --gpu)
chosen=gpu
"$python" -c 'import lammps' 2>/dev/null || chosen="gpu and not lammps"
"$python" "${tests[@]}" -k "$chosen" tests/engines/test_gpu.py tests/descriptors \
    tests/potentials/test_methods.py tests/potentials/fit/test_{learned,core}.py
for tool in memcheck racecheck synccheck; do
    compute-sanitizer --tool $tool --error-exitcode 1 "$python" "${tests[@]}" \
        tests/engines/test_gpu.py tests/descriptors/test_{acsf_on_gpu,learned}.py \
        -k "(gpu and triclinic) or batch_of_every or (gpus_backward and size2)"
done
"$python" benchmarks/gpu.py
