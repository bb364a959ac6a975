"""Labels from ASE calculators that run within Python."""

import contextlib
from collections.abc import Callable
from functools import cache
from typing import Any

from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError

from uqpot.structures.labels import Frame, LabelKeys, label

_VACUUM = 6.0  # Å on each side


def by_calculator(atoms: Atoms, calculator: Any) -> Frame:
    running, labelled = atoms.copy(), atoms.copy()
    running.calc = calculator
    labelled.arrays["forces"] = running.get_forces(apply_constraint=False)
    labelled.info["energy"] = running.get_potential_energy()
    with contextlib.suppress(PropertyNotImplementedError):
        labelled.info["energy"] = running.get_potential_energy(force_consistent=True)
    if atoms.pbc.all():
        with contextlib.suppress(PropertyNotImplementedError):
            labelled.info["stress"] = running.get_stress()
    if getattr(calculator, "converged", None) is False:  # as ASE's Vasp and others say
        raise RuntimeError("The calculator says that its SCF did not converge.")
    return label(labelled, "the labeller's result", LabelKeys())


def by_factory(factory: Callable[..., Any], options: dict[str, Any], atoms: Atoms) -> Frame:
    return by_calculator(atoms, factory(**options))


def by_xtb(options: dict[str, Any], atoms: Atoms) -> Frame:
    """tblite raises an error if its SCF does not converge."""
    from tblite.ase import TBLite

    state = {"charge": charge_of(atoms), "multiplicity": multiplicity_of(atoms)}
    return by_calculator(atoms, TBLite(**{"verbosity": 0} | state | options))


def by_sevennet(options: dict[str, Any], atoms: Atoms) -> Frame:
    return by_calculator(atoms, _sevennet(**options))


@cache
def _sevennet(**options: Any) -> Any:
    """Loading the network takes longer than a label."""
    from sevenn.calculator import SevenNetCalculator

    return SevenNetCalculator(**options)


def charge_of(atoms: Atoms) -> int:
    return round(atoms.info.get("charge", atoms.get_initial_charges().sum()))


def multiplicity_of(atoms: Atoms) -> int:
    unpaired = round(abs(atoms.get_initial_magnetic_moments().sum()))
    return int(atoms.info.get("multiplicity", unpaired + 1))


def boxed(atoms: Atoms) -> Atoms:
    """With vacuum along every axis that is not periodic."""
    atoms = atoms.copy()
    if open_axes := [axis for axis in range(3) if not atoms.pbc[axis]]:
        atoms.center(vacuum=_VACUUM, axis=open_axes)
    return atoms
