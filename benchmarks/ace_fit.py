"""Fits a linear ACE to train.xyz, and writes peer.yace. It runs in the Python of python-ace.

The basis is that of pacemaker's template. The ridge and the energies' weight are chosen on every
tenth frame, and the last fit has all the frames.
"""

import json
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from ase.io import read
from pyace import create_multispecies_basis_config
from pyace.linearacefit import LinearACEDataset

_ORDERS = {
    "UNARY": ([15, 6, 4, 3, 2, 2], [0, 3, 3, 2, 2, 1]),
    "BINARY": ([15, 6, 3, 2, 2, 1], [0, 3, 2, 1, 1, 0]),
    "TERNARY": ([15, 3, 3, 2, 1], [0, 2, 2, 1, 1]),
}


def main(cutoff: float, functions: int) -> None:
    frames = read("train.xyz", ":")
    embedding = {"npot": "FinnisSinclairShiftedScaled", "fs_parameters": [1, 1], "ndensity": 1}
    bond = {"radbase": "SBessel", "radparameters": [5.25], "rcut": cutoff, "dcut": 0.01}
    orders = {k: {"nradmax_by_orders": n, "lmax_by_orders": m} for k, (n, m) in _ORDERS.items()}
    basis = create_multispecies_basis_config(
        {
            "deltaSplineBins": 0.001,
            "elements": sorted({*frames[0].symbols}),
            "embeddings": {"ALL": embedding},
            "bonds": {"ALL": bond | {"NameOfCutoffFunction": "cos"}},
            "functions": orders | {"number_of_functions_per_element": functions},
        }
    )
    sizes = np.array([*map(len, frames)])
    energies = np.array([atoms.info["REF_energy"] for atoms in frames]) / sizes
    dataset = LinearACEDataset(basis, pd.DataFrame({"ase_atoms": frames}))
    design, zero = dataset.get_design_matrix(max_workers=1), energies.mean()
    labels = np.concatenate([energies - zero, *(a.arrays["REF_forces"].ravel() for a in frames)])
    owners = np.r_[np.arange(len(frames)), np.repeat(np.arange(len(frames)), 3 * sizes)]
    is_energy, is_held = np.arange(len(labels)) < len(frames), owners % 10 == 9
    scales = np.linalg.norm(design[~is_energy], axis=0)
    # The last column is the zero of energy.
    design = np.c_[design / scales, is_energy]

    def solved(rows: np.ndarray) -> dict[tuple[float, float], np.ndarray]:
        parts = [(design[rows & own], labels[rows & own]) for own in (is_energy, ~is_energy)]
        (of_energy, e), (of_forces, f) = ((x.T @ x, x.T @ y) for x, y in parts)
        unit = np.eye(len(e))
        return {
            (w, ridge): np.linalg.solve(w * of_energy + of_forces + ridge * unit, w * e + f)
            for w, ridge in product((1e2, 1e3, 1e4), 10.0 ** np.arange(-12, -2))
        }

    def held_out_error(weights: np.ndarray) -> float:
        squares, own = (design[is_held] @ weights - labels[is_held]) ** 2, is_energy[is_held]
        return float(squares[~own].mean() + 10 * squares[own].mean())

    trials = solved(~is_held)
    weights = solved(owners >= 0)[min(trials, key=lambda key: held_out_error(trials[key]))]
    dataset.basis.basis_coeffs = weights[:-1] / scales
    dataset.basis.to_ACECTildeBasisSet().save_yaml("peer.yace")
    Path("zero").write_text(json.dumps(zero + weights[-1]))


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
