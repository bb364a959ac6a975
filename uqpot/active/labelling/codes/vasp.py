"""Labels from VASP, whose inputs ASE writes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ase import Atoms
from ase.calculators.vasp import Vasp
from ase.io.formats import open_with_compression

from uqpot.active.labelling.codes.programs import boxed, mesh_of, run_code
from uqpot.active.labelling.electrons import charge_of, multiplicity_of, polarised
from uqpot.structures.labels import Frame

_DEFAULTS = {"xc": "pbe", "prec": "Accurate", "ediff": 1e-6, "nelm": 120, "lasph": True}
_DEFAULTS |= {"ismear": 0, "sigma": 0.05, "isif": 2, "lwave": False, "lcharg": False, "gamma": True}
_LEAST_ENCUT, _ABOVE_ENMAX = 520, 1.3  # in eV, and the factor that VASP's manual asks for stresses


def write_vasp(
    options: dict[str, Any], elements: Sequence[str], atoms: Atoms, folder: Path
) -> Vasp:
    """Gives ASE's calculator. It takes ISPIN and MAGMOM from the starting moments."""
    given = {name.lower(): value for name, value in options.items()}
    atoms = boxed(atoms if "magmom" in given else polarised(atoms))
    if given.get("ispin") == 1:
        atoms.set_initial_magnetic_moments(None)
    state = _state(atoms) | {"kpts": mesh_of(atoms, given)}
    given.pop("kspacing", None)
    if "encut" not in given:
        state["encut"] = _encut(given, sorted({*elements, *atoms.symbols}))
    calculator = Vasp(directory=str(folder), **_DEFAULTS | state | given)
    atoms.pbc = True
    folder.mkdir(parents=True, exist_ok=True)
    calculator.write_input(atoms)
    if (charge := charge_of(atoms)) and "nelect" not in given:
        calculator.set(nelect=calculator.default_nelect_from_ppp() - charge)
        calculator.write_input(atoms)
    return calculator


def by_vasp(options: dict[str, Any], elements: Sequence[str], atoms: Atoms) -> Frame:
    """uqpot reads the OUTCAR itself, since VASP can say that EDIFF is reached when it is not."""
    calculator = write_vasp(options, elements, atoms, Path())
    return run_code(calculator.make_command(calculator.command), "vasp.out", "OUTCAR", atoms)


def _state(atoms: Atoms) -> dict[str, Any]:
    state: dict[str, Any] = {}
    if atoms.get_initial_magnetic_moments().any():
        state["lmaxmix"] = 6 if atoms.numbers.max() > 57 else 4  # to mix the open f or d shell
        if "multiplicity" in atoms.info:
            state["nupdown"] = multiplicity_of(atoms) - 1
    if not atoms.pbc.any():  # This takes away the field of the molecule's images.
        state |= {"idipol": 4, "ldipol": True, "dipol": [0.5, 0.5, 0.5]}
    return state


def _encut(given: dict[str, Any], elements: list[str]) -> float:
    """The same for all of a campaign's frames, so that they share one zero of energy."""
    setups = given.get("setups")
    if isinstance(setups, dict):  # A number names one atom of a frame.
        given = given | {"setups": {k: v for k, v in setups.items() if not str(k).isdecimal()}}
    calculator, largest = Vasp(**_DEFAULTS | given), 0.0
    calculator.initialize(Atoms(elements))
    for path in calculator.ppp_list:
        with open_with_compression(str(path), "rb") as file:
            largest = max([largest, *map(float, re.findall(rb"ENMAX *= *([\d.]+)", file.read()))])
    return max(_LEAST_ENCUT, round(_ABOVE_ENMAX * largest))
