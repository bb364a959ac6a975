#!/usr/bin/env bash
# Builds, tests and times the CUDA back end on a GPU node with no network: see docs/gpu.md.
# Usage: gpu_check.sh [--emulated] [STAGE]...
#
# The node needs g++, nvcc, compute-sanitizer, and a Python (PYTHON, or python3) with its headers,
# pip, NumPy, SciPy and a CUDA build of torch. All else comes from the wheels in .whl, which
# `make gpu-wheels` fetches beforehand. --emulated rehearses the stages without a GPU or its tools.
set -euo pipefail
cd "$(dirname "$0")/.."
all=(build compare speed tests training memcheck racecheck synccheck)
python=${PYTHON:-python3}
work=$PWD/build/gpu

refuse() {
    echo "gpu-check: $*" >&2
    exit 2
}

emulated=
if [ "${1:-}" = --emulated ]; then
    emulated=1
    shift
fi
stages=("${@:-${all[@]}}")
for stage in "${stages[@]}"; do
    [[ " ${all[*]} " == *" $stage "* ]] || refuse "$stage is no stage. Choose from: ${all[*]}."
done
wheels=(.whl/*.whl)
[ -e "${wheels[0]}" ] || refuse ".whl holds no wheels. Run 'make gpu-wheels' where there is a network."
"$python" -c 'import numpy, pip, scipy, torch' || refuse "$python needs pip, NumPy, SciPy and torch."

if [ "$emulated" ]; then
    export UQPOT_CUDA=0
    on_gpu=()
else
    UQPOT_CUDA_ARCHS=$("$python" -c 'import torch; print("%d%d" % torch.cuda.get_device_capability())') ||
        refuse "The torch of $python sees no GPU."
    export UQPOT_CUDA=1 UQPOT_CUDA_ARCHS
    on_gpu=(--gpu)
fi
# The checkout holds no built module, so it stays off the import path. So do the node's own plugins
# for pytest, which may not suit the pytest of the wheels.
export PYTHONPATH=$work/site${PYTHONPATH:+:$PYTHONPATH} PYTHONSAFEPATH=1 PYTHONUNBUFFERED=1
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OMP_NUM_THREADS=1
pytest=("$python" -m pytest -q -p no:cacheprovider "${on_gpu[@]}")
with_lammps=
[ -x "$("$python" -c 'import sys; print(sys.prefix)')/bin/lmp" ] || with_lammps="and not lammps"

# It is made again when its sources, the wheels, Python or the kind of GPU have changed.
build() {
    local sources=(csrc uqpot setup.py pyproject.toml MANIFEST.in README.md LICENSE) made_from
    local install=("$python" -m pip install --quiet --no-index --no-deps --no-compile --target "$work/site")
    local archive=(tar --create --sort=name --mtime=@0 --exclude=__pycache__ --exclude='*.so' --exclude=lib)
    made_from="$("$python" -VV) ${UQPOT_CUDA_ARCHS:-} $("${archive[@]}" "${sources[@]}" .whl | sha256sum)"
    if [ "$made_from" != "$(cat "$work/made-from" 2>/dev/null)" ]; then
        rm -rf "$work"
        mkdir -p "$work/source"
        "${archive[@]}" "${sources[@]}" | tar --extract --touch --directory "$work/source"
        "${install[@]}" "${wheels[@]}"
        "${install[@]}" --no-build-isolation --upgrade "$work/source"
        echo "$made_from" >"$work/made-from"
    fi
}

# The default descriptor's results and training passes, against the CPU's.
compare() {
    "${pytest[@]}" tests/descriptors/test_learned.py -k "gpu or every_engine"
}

speed() {
    if [ "$emulated" ]; then
        PYTHONPATH=$PYTHONPATH:tests "$python" -m support.emulator benchmarks/gpu.py --tiny
    else
        PYTHONPATH=$PYTHONPATH:benchmarks "$python" benchmarks/gpu.py
    fi
}

tests() {
    "${pytest[@]}" -k "gpu $with_lammps" tests/engines/gpu/test_gpu.py tests/descriptors/test_acsf_on_gpu.py \
        tests/potentials/test_methods.py tests/potentials/fit/test_core.py \
        tests/long_range/test_{far_terms,second_hop}.py
}

training() {
    "${pytest[@]}" tests/optimisers/test_training_on_gpu.py tests/potentials/fit/test_learned.py -k gpu
}

# Only uqpot's kernels are watched, and uqpot checks its own calls of CUDA. Without torch's cache of
# memory, each tensor has bounds of its own. The sanitizer can exit with 0 after its program has
# crashed, so pytest's report must be there too.
sanitized() {
    local report=$work/$1.xml
    local sanitizer=(compute-sanitizer --tool "$1" --kernel-name kernel_substring=5uqpot4cuda6kernel
        --report-api-errors no --launch-timeout 300 --error-exitcode 1)
    [ -z "$emulated" ] || sanitizer=()
    rm -f "$report"
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 "${sanitizer[@]}" "${pytest[@]}" --junit-xml "$report" \
        tests/engines/gpu/test_gpu.py tests/descriptors/test_{acsf_on_gpu,learned}.py \
        tests/long_range/test_second_hop.py \
        -k "(gpu_agree and twin) or (gpu and triclinic) or batch_of_every or (gpus_backward and size2)" &&
        grep -q 'errors="0" failures="0" skipped="0"' "$report"
}
memcheck() { sanitized memcheck; }
racecheck() { sanitized racecheck; }
synccheck() { sanitized synccheck; }

# Time on a GPU is scarce, so a stage that fails does not stop the later ones.
echo "== build"
build
echo "== build passed in $SECONDS s"
failed=()
for stage in "${stages[@]}"; do
    [ "$stage" != build ] || continue
    echo "== $stage"
    SECONDS=0 outcome=passed
    "$stage" || { outcome=FAILED && failed+=("$stage"); }
    echo "== $stage $outcome in $SECONDS s"
done
if [ "${failed[*]}" ]; then
    echo "gpu-check: these stages failed: ${failed[*]}" >&2
    exit 1
fi
