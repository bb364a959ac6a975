"""Labels from VASP and CP2K through ASE's calculators, and what the DFT codes share."""

import shlex
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from uqpot.active.labelling.calculators import boxed, by_calculator, charge_of, multiplicity_of
from uqpot.errors import InputError
from uqpot.structures.dft.steps import UNCONVERGED
from uqpot.structures.labels import Frame, LabelKeys
from uqpot.structures.readers import read_frames

KSPACING = 0.25  # Å⁻¹, with the factor of 2π
_VASP = {"xc": "pbe", "encut": 520, "prec": "Accurate", "ediff": 1e-6, "nelm": 120}
_VASP |= {"ismear": 0, "sigma": 0.05, "isif": 2, "lwave": False, "lcharg": False, "gamma": True}


def mesh_of(atoms: Atoms, spacing: float) -> tuple[int, ...]:
    lengths = 2 * np.pi * atoms.cell.reciprocal().lengths()
    return tuple(np.where(atoms.pbc, np.ceil(lengths / spacing - 1e-9), 1).astype(int).tolist())


def result_in(path: Path, asked: Atoms, keys: LabelKeys) -> Frame:
    """The first step in a file. A code may have sorted the atoms, or put a box around them."""
    frame = read_frames(path, keys)[0]
    atoms = frame.atoms
    same_volume = not asked.pbc.all() or np.isclose(atoms.cell.volume, asked.cell.volume, rtol=1e-3)
    if sorted(atoms.numbers) != sorted(asked.numbers) or not same_volume:
        raise InputError(f"{path} holds another structure than the one asked for.")
    atoms.info = asked.info.copy()
    return frame


def run_code(command: str, log: str, output: str, asked: Atoms) -> Frame:
    """``command`` is the user's own line for a shell, such as ``srun pw.x``."""
    with Path(log).open("wb") as file:
        done = subprocess.run(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.STDOUT
        )
    try:
        return result_in(Path(output), asked, LabelKeys())
    except InputError as error:
        if UNCONVERGED in str(error):
            raise InputError("The SCF did not converge.") from None
        tail = Path(log).read_text(errors="replace")[-1500:]
        raise InputError(
            f"{shlex.quote(command)} ended with status {done.returncode}. {error}\n{tail}"
        ) from None


def write_vasp(options: dict[str, Any], atoms: Atoms, folder: Path) -> Any:
    """Gives ASE's calculator. It takes ISPIN and MAGMOM from the starting moments."""
    from ase.calculators.vasp import Vasp

    atoms, given = boxed(atoms), {name.lower(): value for name, value in options.items()}
    mesh = {"kpts": mesh_of(atoms, given.pop("kspacing", KSPACING))}
    calculator = Vasp(directory=str(folder), **_VASP | mesh | given)
    atoms.pbc = True
    folder.mkdir(parents=True, exist_ok=True)
    calculator.write_input(atoms)
    if (charge := charge_of(atoms)) and "nelect" not in given:
        calculator.set(nelect=calculator.default_nelect_from_ppp() - charge)
        calculator.write_input(atoms)
    return calculator


def by_vasp(options: dict[str, Any], atoms: Atoms) -> Frame:
    """uqpot reads the OUTCAR itself, since VASP can say that EDIFF is reached when it is not."""
    calculator = write_vasp(options, atoms, Path())
    return run_code(calculator.make_command(calculator.command), "vasp.out", "OUTCAR", atoms)


def by_cp2k(options: dict[str, Any], atoms: Atoms) -> Frame:
    """At the Γ point, unless the template ``inp`` has k-points."""
    from ase.calculators.cp2k import CP2K

    state = {"xc": "PBE", "charge": charge_of(atoms), "stress_tensor": bool(atoms.pbc.all())}
    if (multiplicity := multiplicity_of(atoms)) > 1:
        state |= {"uks": True, "multiplicity": multiplicity}
    atoms, log = boxed(atoms), Path("cp2k.out")
    if not atoms.pbc.any():  # Its Poisson solver needs a box twice as wide as the density.
        atoms.center(vacuum=atoms.cell.lengths().max() / 2)
    log.unlink(missing_ok=True)
    frame = by_calculator(atoms, CP2K(**state | options))
    if "SCF run NOT converged" in log.read_text(errors="replace"):
        raise InputError("The SCF did not converge.")
    return frame
