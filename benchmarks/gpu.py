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
from scipy.spatial import KDTree

import uqpot
from uqpot.uq.network import Network


def plain_torch(model: uqpot.Model, atoms: Atoms, device: str) -> Callable[[], torch.Tensor]:
    """Forces of a one-element model of G2 and Legendre functions, by autograd on padded lists."""
    found, element = model.descriptor._neighbours(atoms), model._parameters.elements[0]
    sites = atoms.positions[found.owners] + found.shifts @ atoms.cell.array
    distances, index = KDTree(sites).query(
        sites[: len(atoms)], 64, distance_upper_bound=model.cutoff
    )
    used = np.isfinite(distances[:, 1:]).any(axis=0)
    far = np.vstack([sites, sites[0] + 1e4])[index[:, 1:][:, used]]
    pairs = torch.tensor(far - sites[: len(atoms), None], dtype=torch.float32, device=device)
    owners = torch.tensor(np.append(found.owners, 0)[index[:, 1:][:, used]], device=device)
    network = Network.thaw(element.networks[0]).to(device)
    network.layout, shift = model._parameters.readout, pairs.new_tensor(element.shift)

    def forces() -> torch.Tensor:
        vectors = pairs.clone().requires_grad_()
        r = vectors.norm(dim=-1)
        taper = (torch.cos(torch.pi * (r / model.cutoff).clip(max=1)) + 1) / 2
        cos = (vectors / r[..., None]) @ (vectors / r[..., None]).mT
        legendre = [torch.ones_like(cos), cos]
        functions = model.descriptor.functions
        for n in range(1, int(max(f.zeta for f in functions))):
            legendre.append(((2 * n + 1) * cos * legendre[n] - n * legendre[n - 1]) / (n + 1))
        shells = sorted({(f.eta, f.shift) for f in functions})
        h = torch.stack([torch.exp(-eta * (r - at) ** 2) * taper for eta, at in shells], dim=1)
        products = [h @ each @ h.mT for each in legendre]
        columns = [
            h[:, shells.index((f.eta, f.shift))].sum(1)
            if f.kind == "g2"
            else products[int(f.zeta)][
                :, shells.index((f.eta, f.shift)), shells.index((f.second_eta, f.second_shift))
            ]
            for f in functions
        ]
        (pulls,) = torch.autograd.grad(network(torch.stack(columns, 1) - shift).mean.sum(), vectors)
        return pulls.sum(1).index_add(0, owners.flatten(), -pulls.flatten(0, 1))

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
