"""The default silicon model on a GPU: the kernel, the whole ASE call, and plain PyTorch.

Usage: gpu.py [MODEL], which is the pretrained model by default.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from ase import Atoms
from common import interleaved, system, table

import uqpot
from uqpot.descriptors.plain_expansion import PlainExpansion
from uqpot.descriptors.shape import Pairs
from uqpot.uq.network import Network


def plain_torch(model: uqpot.Model, atoms: Atoms, device: str) -> Callable[[], torch.Tensor]:
    """Forces of a learned model of one element, by autograd."""
    descriptor, element = model.descriptor, model._parameters.elements[0]
    *indices, vectors = (
        torch.tensor(each, device=device) for each in descriptor.shape.pairs(atoms)
    )
    pairs, network = Pairs(*indices, vectors.float()), Network.thaw(element.networks[0]).to(device)
    arrays = descriptor.tables[0], descriptor.mixes[0], element.shift
    table, mix, shift = map(pairs.vectors.new_tensor, arrays)
    network.layout = model._parameters.readout

    def forces() -> torch.Tensor:
        expansion = PlainExpansion(descriptor.shape, pairs, table, mix)
        energy = network(expansion.values - shift).mean.sum()
        (seeds,) = torch.autograd.grad(energy, expansion.values)
        with torch.no_grad():
            return expansion.pull(seeds, False)[0]

    return forces


def main(repeat: int = 26, tensors: str = "cuda") -> None:
    model = uqpot.load(sys.argv[1]) if sys.argv[1:] else uqpot.pretrained("Si")
    atoms = system("Si", repeat)
    expected, in_torch = (
        model.predict(atoms, ["forces"])["forces"],
        plain_torch(model, atoms, tensors),
    )
    calculators = {
        each: uqpot.Calculator(model, each, device="cuda") for each in ("mixed", "double")
    }
    for forces in (in_torch().cpu(), *(each.get_forces(atoms) for each in calculators.values())):
        np.testing.assert_allclose(forces, expected, atol=2e-3)

    def timed(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    def ase_call(precision: str) -> float:
        atoms.positions[0, 0] += 1e-6
        return timed(lambda: calculators[precision].get_forces(atoms))

    def kernel(precision: str) -> float:
        ase_call(precision)
        return calculators[precision]._predictor.engine.gpu_seconds

    cases = {
        "kernel, mixed": lambda: kernel("mixed"),
        "kernel, double": lambda: kernel("double"),
        "whole ASE call, mixed": lambda: ase_call("mixed"),
        "plain PyTorch, float32": lambda: timed(lambda: in_torch().sum().item()),
    }
    timings = interleaved(cases, 15)
    rows = [[k, len(atoms) / v / 1e6, v / timings["kernel, mixed"]] for k, v in timings.items()]
    table(
        f"Energy and forces of {len(atoms):,} atoms",
        ["", "million atom-steps per second", "ratio of times"],
        rows,
    )


if __name__ == "__main__":
    main()
