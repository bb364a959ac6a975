"""Text for LAMMPS inputs."""

import re
from collections.abc import Sequence

import numpy as np
from ase import Atoms

from uqpot.errors import InputError
from uqpot.files import PathLike


def quoted(text: PathLike) -> str:
    """As one word of a LAMMPS command, in which $, # and spaces mean nothing."""
    word = str(text)
    if re.fullmatch(r"[\w./+-]+", word, re.ASCII):
        return word
    for quote in ('"', "'"):
        if quote not in word and word.isprintable():
            return quote + word + quote
    raise InputError(f"LAMMPS cannot take the name {word!r}. Rename the file.")


def pair_lines(model: PathLike, elements: Sequence[str]) -> list[str]:
    return ["pair_style  uqpot", f"pair_coeff  * * {quoted(model)} {' '.join(elements)}"]


def atom_kinds(atoms: Atoms) -> tuple[list[tuple[str, float]], list[int]]:
    """The element and mass of each atom type, and each atom's type, from 1 on."""
    own = list(zip(atoms.symbols, atoms.get_masses().tolist(), strict=True))
    kinds = sorted(set(own))
    return kinds, [kinds.index(each) + 1 for each in own]


def data_file(
    cell: np.ndarray,
    positions: np.ndarray,
    types: Sequence[int],
    velocities: np.ndarray | None = None,
    is_skewed: bool = False,
) -> str:
    """``cell`` is lower triangular. ``is_skewed`` lets a barostat tilt one that is upright."""
    lines = ["From uqpot", "", f"{len(types)} atoms", f"{max(types)} atom types"]
    lines += [f"0 {cell[k, k]} {axis}lo {axis}hi" for k, axis in enumerate("xyz")]
    if np.abs(tilts := cell[[1, 2, 2], [0, 0, 1]]).max() > 1e-9 or is_skewed:
        lines.append("{} {} {} xy xz yz".format(*tilts))
    lines += ["", "Atoms", ""]
    lines += (f"{k + 1} {types[k]} {x} {y} {z}" for k, (x, y, z) in enumerate(positions.tolist()))
    if velocities is not None:
        lines += ["", "Velocities", ""]
        lines += (f"{k + 1} {x} {y} {z}" for k, (x, y, z) in enumerate(velocities.tolist()))
    return "\n".join(lines) + "\n"
