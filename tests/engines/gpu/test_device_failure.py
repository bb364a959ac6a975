import subprocess

import pytest
from support import ROOT
from support.structures import alloy

import uqpot

FAILING = """
#include "core/device.hpp"
using namespace uqpot;
struct Failing : DevicePotential {
  double* stage(int) override { throw DeviceError("CUDA: out of memory"); }
  Downloads run(const Structures&, const Request&) override { return {}; }
  FarSums forward(const Structures&, const Request&, FarSums) override { return {}; }
  Downloads backward(const Request&, const Exchange&) override { return {}; }
  Downloads variances(bool, const Exchange&) override { return {}; }
  Downloaded core_marks() override { return {}; }
  double seconds() const override { return 0; }
  long searches() const override { return 0; }
};
extern "C" const DeviceBackend uqpot_device_backend{
    "failing", [] { return 1; },
    [](const Model&, const Trust&, int) -> DevicePotential* { return new Failing; }};
"""


def test_a_failing_gpu_is_no_fault_of_any_frame(model, tmp_path, monkeypatch):
    library = tmp_path / "failing.so"
    flags = ["-std=c++17", "-shared", "-fPIC", f"-I{ROOT / 'csrc'}", "-x", "c++", "-"]
    subprocess.run(["g++", *flags, "-o", library], input=FAILING, text=True, check=True)
    monkeypatch.setenv("UQPOT_CUDA_LIBRARY", str(library))
    with pytest.raises(uqpot.InputError, match=r"^CUDA: out of memory\.$"):
        uqpot.select(model, [alloy(0), alloy(1)], 1, device="cuda")
