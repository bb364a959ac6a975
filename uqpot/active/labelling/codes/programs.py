"""What the DFT codes share: the box, the mesh of k-points, and running the program."""

import shlex
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from uqpot.active.fixed_atoms import freed
from uqpot.active.labelling.matching import result_in
from uqpot.active.shape import bonded_axes
from uqpot.errors import InputError
from uqpot.structures.formats.dft.steps import UNCONVERGED
from uqpot.structures.labels import Frame, LabelKeys

_KSPACING = 0.25  # Å⁻¹, with the factor of 2π
_VACUUM = 6.0  # Å on each side


def mesh_of(atoms: Atoms, options: dict[str, Any]) -> tuple[int, ...]:
    """No band disperses across vacuum, so one point is enough there."""
    if options.get("kpts"):
        return tuple(options["kpts"])
    lengths = 2 * np.pi * atoms.cell.reciprocal().lengths()
    counts = np.ceil(lengths / options.get("kspacing", _KSPACING) - 1e-9)
    return tuple(np.where(bonded_axes(atoms), counts, 1).astype(int).tolist())


def boxed(atoms: Atoms) -> Atoms:
    """Without constraints, and with vacuum along every axis that is not periodic."""
    atoms = freed(atoms)
    if not atoms.pbc.any():
        # Corrections for a molecule's images need a cube that is twice as wide as its electrons.
        atoms.cell = [2 * (np.ptp(atoms.positions, axis=0).max() + _VACUUM)] * 3
        atoms.center()
    elif not atoms.pbc.all():
        atoms.center(vacuum=_VACUUM, axis=np.flatnonzero(~atoms.pbc).tolist())
    return atoms


def run_code(command: str, log: str, output: str, asked: Atoms) -> Frame:
    """``command`` is the user's own line for a shell, such as ``srun pw.x``."""
    Path(output).unlink(missing_ok=True)  # An earlier attempt's is not this one's result.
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
