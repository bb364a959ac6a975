"""Labels from ASE calculators that run within Python."""

import contextlib
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError

from uqpot.active.fixed_atoms import freed
from uqpot.active.labelling.electrons import charge_of, multiplicity_of, polarised
from uqpot.active.labelling.matching import as_asked
from uqpot.errors import InputError
from uqpot.structures.labels import Frame, LabelKeys, label


def by_calculator(atoms: Atoms, calculator: Any) -> Frame:
    running = freed(atoms)
    running.calc = calculator
    forces = running.get_forces()
    labelled = running.copy()  # A calculator that relaxes has moved the atoms by now.
    labelled.arrays["forces"] = forces
    labelled.info["energy"] = running.get_potential_energy()
    with contextlib.suppress(PropertyNotImplementedError):
        labelled.info["energy"] = running.get_potential_energy(force_consistent=True)
    if atoms.pbc.all():
        with contextlib.suppress(PropertyNotImplementedError):
            labelled.info["stress"] = running.get_stress()
    if getattr(calculator, "converged", None) is False:  # as ASE's Vasp and others say
        raise RuntimeError("The calculator says that its SCF did not converge.")
    try:
        return as_asked(label(labelled, "the labeller's result", LabelKeys()), atoms)
    except InputError as error:
        raise InputError(f"The calculator's result is not taken: {error}") from None


def by_factory(factory: Callable[..., Any], options: dict[str, Any], atoms: Atoms) -> Frame:
    """Starting moments, even of zero, are the only way to tell any calculator about spin."""
    started = atoms if atoms.has("initial_magmoms") else polarised(atoms)
    return by_calculator(started, factory(**options))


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

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No tensor product accelerator")
        return SevenNetCalculator(**options)
