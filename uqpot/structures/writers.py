"""Writes predictions as extended XYZ."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from uqpot.errors import InputError
from uqpot.files import PathLike, replacing
from uqpot.structures.appending import append_frame
from uqpot.structures.labels import stored_fields

_LABELS = ("energy", "free_energy", "energies", "forces", "stress", "stresses")
_PER_ATOM = ("energies", "stresses", "novelty", "charges", "magmoms")


def annotated(atoms: Atoms, results: Mapping[str, Any], keep_labels: bool = False) -> Atoms:
    """A copy that carries ``results``. With ``keep_labels``, what the frame's own calculator held
    stays too, under ``REF_`` names where a result takes the plain one."""
    frame = atoms.copy()
    frame.set_constraint([each for each in frame.constraints if hasattr(each, "index")])
    kept = dict(stored_fields(atoms)) if keep_labels else {}
    kept = {f"REF_{name}" if name in _LABELS else name: value for name, value in kept.items()}
    for name in _LABELS:
        frame.info.pop(name, None)
        frame.arrays.pop(name, None)
    for name, value in (kept | dict(results)).items():
        plain = name.removeprefix("REF_")
        per_atom = plain in atoms.arrays or plain.startswith("force") or plain in _PER_ATOM
        if per_atom and name not in atoms.info:
            frame.arrays[name] = np.asarray(value)
        else:
            frame.info[name] = value
    return frame


def check_xyz_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".xyz", ".extxyz"):
        raise InputError(f"{path} will hold extended XYZ, so its name must end in .extxyz or .xyz.")


def write_frames(path: PathLike, frames: Iterable[Atoms], append: bool = False) -> None:
    from ase.io.extxyz import write_extxyz
    from ase.stress import voigt_6_to_full_3x3_stress

    def as_text(frame: Atoms) -> bytes:
        if np.shape(frame.info.get("stress")) == (6,):
            frame.info["stress"] = voigt_6_to_full_3x3_stress(frame.info["stress"])
        write_extxyz(text := io.StringIO(), [frame])
        return text.getvalue().encode()

    if append:
        for frame in frames:
            append_frame(Path(path), as_text(frame))
    else:
        with replacing(path) as temporary, temporary.open("wb") as file:
            file.writelines(map(as_text, frames))
