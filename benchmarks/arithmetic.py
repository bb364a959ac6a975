"""How close a LAMMPS step of the default silicon comes to the core's peak of multiply-adds."""

import subprocess

from common import ROUNDS, interleaved, silicon_model, system
from folders import WORK
from lammps_runs import Run, uqpot_pair

import uqpot

# It prints the µs that a million multiply-adds take, in twelve independent chains.
_CHAINS = """
#include <chrono>
#include <cstdio>
typedef float V __attribute__((vector_size(BYTES)));
int main() {
  V sums[12] = {}, factor{};
  const auto start = std::chrono::steady_clock::now();
  for (long k = 0; k < 100000000; ++k) {
#pragma GCC unroll 12
    for (V& sum : sums) {
      asm volatile("" : "+v"(sum), "+v"(factor));
      sum += sum * factor;
    }
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("%g", 1e12 * time.count() / (1e8 * 12 * BYTES / 4));
}
"""
_FLAGS = {"avx2": "-DBYTES=32 -mavx2 -mfma", "avx512": "-DBYTES=64 -mavx512f"}


def operations(model: uqpot.Model, neighbours: float) -> float:
    """Multiply-adds for one atom, in the splines, the moments and the network, there and back."""
    shape, layers = model.descriptor.shape, model.parameters.elements[0].networks[0].layers
    pair = 8 * (shape.radial + shape.angular) + (3 * shape.angular + 5) * (shape.degree + 1) ** 2
    return neighbours * pair + 2 * sum(layer.size for layer in layers)


def share_of_peak(kernels: str) -> float:
    atoms, model, chains = system("Si"), uqpot.load(silicon_model()), WORK / f"chains-{kernels}"
    command = ["g++", "-O2", *_FLAGS[kernels].split(), "-x", "c++", "-", "-o", str(chains)]
    subprocess.run(command, input=_CHAINS, text=True, check=True)
    run = Run(atoms, uqpot_pair(silicon_model(), atoms), 500, environment={"UQPOT_SIMD": kernels})
    cases = {"step": run, "peak": lambda: float(subprocess.check_output([chains]))}
    step, million = interleaved(cases, ROUNDS).values()
    count = operations(model, model.descriptor.shape.pairs(atoms).counts.mean())
    return float(count * million / 1e6 / step)
