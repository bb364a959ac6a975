"""Labels that a file holds and that cannot be trusted. The structure is still of use."""

from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator


class _Withheld(SinglePointCalculator):
    """Stands in for a frame's results, and holds none."""

    reason = ""


def withhold(atoms: Atoms, reason: str) -> Atoms:
    """``reason`` is a sentence for users, to follow the frame's origin."""
    atoms.calc = _Withheld(atoms)
    atoms.calc.reason = reason
    return atoms


def reason_withheld(atoms: Atoms) -> str | None:
    return atoms.calc.reason if isinstance(atoms.calc, _Withheld) else None
