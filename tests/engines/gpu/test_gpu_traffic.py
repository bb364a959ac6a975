"""What passes between the host and the emulated device, and the kernels' registers."""

import gc
import re
import subprocess

import pytest
import torch
from support import ROOT, emulator
from support.structures import alloy

import uqpot
from uqpot.devices import CUDA_LIBRARY

SMALL_PARTS = 600  # bytes: the cell, the status, and the sums over the frame


@pytest.fixture
def warmed(gpu, learned):
    atoms = alloy(48, (4, 4, 3))
    atoms.calc = uqpot.Calculator(learned(), "mixed", device="cuda")
    atoms.get_forces()
    return atoms


@pytest.mark.parametrize(("motion", "searches"), [(0.01, 1), (0.7, 2)])
def test_a_step_sends_positions_fetches_forces_and_waits_once(warmed, motion, searches):
    warmed.positions[0] += motion
    waits, up, down, _ = emulator.traffic(warmed.get_stress)
    assert (waits, warmed.calc._predictor.runner.gpu.searches) == (1, searches)
    assert 0 <= up - 24 * len(warmed) < SMALL_PARTS and 0 <= down - 24 * len(warmed) < SMALL_PARTS


def test_sigma_comes_down_as_variances(warmed):
    waits, _, down, _ = emulator.traffic(lambda: warmed.calc.get_property("force_sigma", warmed))
    assert waits == 1 and 0 <= down - 48 * len(warmed) < SMALL_PARTS


def test_device_arrays_stay_there(warmed):
    positions = torch.tensor(warmed.positions, device="cuda")
    names = ["forces", "force_sigma", "stress"]
    waits, up, down, _ = emulator.traffic(lambda: warmed.calc.evaluate(warmed, positions, names))
    assert waits == 1 and max(up, down) < SMALL_PARTS


def test_many_frames_share_their_launches(warmed):
    def traffic(count):
        frames = [("", alloy(seed)) for seed in range(count)]
        return emulator.traffic(lambda: list(warmed.calc._predictor.predict_many(frames, "forces")))

    one, many = traffic(1), traffic(8)
    assert (many[0], many[3]) == (1, one[3])


def test_work_on_one_gpu_opens_no_context_on_another(gpu, learned):
    def work():
        calculator = uqpot.Calculator(learned(), device="cuda:1")
        calculator.get_property("force_sigma", alloy(0))
        assert calculator._predictor.runner.gpu.seconds > 0
        del calculator
        gc.collect()

    gc.collect()  # Earlier tests leave engines on GPU 0.
    assert emulator.contexts(work) == ([1], False)


def test_the_sanitizers_filter_takes_every_kernel():
    if not CUDA_LIBRARY.exists():
        pytest.skip("uqpot was built without CUDA")
    (part,) = re.findall(r"kernel_substring=(\w+)", (ROOT / "tests/gpu_check.sh").read_text())
    report = CUDA_LIBRARY.with_name("cuda_resources.txt").read_text()
    kernels = re.findall(r"entry function '(\S+)'", report)
    assert len(kernels) > 40 and all(part in name for name in kernels)


def test_no_single_precision_kernel_spills_or_passes_168_registers():
    if not CUDA_LIBRARY.exists():
        pytest.skip("uqpot was built without CUDA")
    report = CUDA_LIBRARY.with_name("cuda_resources.txt").read_text()
    pattern = r"function '(\S+)' for 'sm_90'.*?(\d+) bytes stack frame.*?Used (\d+) registers"
    kernels = re.findall(pattern, report, re.S)
    names = subprocess.check_output(["c++filt", *(each[0] for each in kernels)], text=True)
    single = {
        name: (int(stack), int(registers))
        for name, (_, stack, registers) in zip(names.splitlines(), kernels, strict=True)
        if "<double" not in name
    }
    assert len(single) > 40
    assert {name: used for name, used in single.items() if used[0] or used[1] > 168} == {}


FAULTY = """
#include <cstdio>
#include "cuda/runtime.hpp"
using namespace uqpot::cuda;
struct Body {
  using Cooperative = void;
  int fault;
  double* out;
  void operator()(Thread thread) const {
    double* shared = reinterpret_cast<double*>(thread.shared);
    shared[thread.in_block] = thread.in_block;
    if (fault == 2 && thread.in_block >= 96) return;
    if (fault != 1) barrier();
    double total = shared[kBlock - 1 - thread.in_block];
    for (int step = 16; step > 0 && (fault != 3 || thread.in_block != 5); step /= 2) {
      total += shuffle_down(total, step);
    }
    if (thread.in_block % kWarp == 0) atomic_add(out, total);
  }
};
int main() {
  for (int fault = 0; fault < 4; ++fault) try {
    double total = 0;
    launch(Body{fault, &total}, {2 * kBlock, 1, kBlock * sizeof(double)}, nullptr);
    std::printf("%g\\n", total);
  } catch (const uqpot::DeviceError& error) { std::puts(error.what()); }
}
"""


def test_the_emulation_sums_a_block_and_shows_a_kernels_faults(tmp_path):
    flags = ["-std=c++17", f"-I{ROOT / 'csrc'}", f"-I{emulator.HERE}", "-x", "c++", "-"]
    subprocess.run(["g++", *flags, "-o", tmp_path / "a"], input=FAULTY, text=True, check=True)
    right, unguarded, left_early, lone = subprocess.getoutput(str(tmp_path / "a")).splitlines()
    assert (float(right), unguarded.strip("-")) == (2 * sum(range(128)), "nan")
    assert "reach a barrier" in left_early and "reach a shuffle" in lone
