"""Data from KLIFF, and a descriptor for it. Needs the ``kliff`` extra."""

from typing import Any

import numpy as np
from ase import Atoms

from uqpot.descriptors import ACSF, Function
from uqpot.errors import InputError
from uqpot.structures.formats.sets.kliff import atoms_of_configuration

try:
    from kliff.legacy.descriptors import SymmetryFunction as _KliffSymmetryFunction
except ImportError as missing:
    raise ImportError(f'{missing}. Install KLIFF with `pip install ".[kliff]"`.') from missing


class SymmetryFunction(_KliffSymmetryFunction):
    """KLIFF's ``SymmetryFunction``, with the same arguments and results, on uqpot's engine.

    All pairs of species must have one cutoff.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        cutoffs = set(self.cutoff.values())
        if len(cutoffs) > 1:
            raise InputError(f"uqpot needs one cutoff for all pairs of species, not {self.cutoff}.")
        elements = tuple(sorted({name for pair in self.cutoff for name in pair.split("-")}))
        terms = [
            (kind, values)
            for kind, rows in self.hyperparams.items()
            for values in ([{}] if kind == "g1" else rows)
        ]
        cutoff = float(cutoffs.pop())
        functions = (
            _function(kind, centre, cutoff, values) for centre in elements for kind, values in terms
        )
        self._acsf = ACSF(elements, tuple(functions))

    def transform(
        self, conf: Any, fit_forces: bool = False, fit_stress: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Values (N, D), their derivatives by position (N, D, 3N), and by strain (N, D, 6)."""
        atoms: Atoms = atoms_of_configuration(conf)
        if not (fit_forces or fit_stress):
            return self._acsf.values(atoms), None, None
        pairs = self._acsf.jacobian(atoms)
        by_position = pairs.by_position().reshape(*pairs.values.shape, -1) if fit_forces else None
        return pairs.values, by_position, pairs.by_strain() if fit_stress else None


def _function(kind: str, centre: str, cutoff: float, values: dict[str, float]) -> Function:
    eta, shift = values.get("eta", values.get("kappa", 0.0)), values.get("Rs", 0.0)
    return Function(
        kind, centre, (), cutoff, eta, shift, values.get("zeta", 0), values.get("lambda", 0)
    )
