"""Writes predictions as extended XYZ."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import all_properties
from ase.calculators.singlepoint import SinglePointCalculator

from uqpot.errors import InputError
from uqpot.files import PathLike, replacing
from uqpot.structures import predictions
from uqpot.structures.appending import append_frame
from uqpot.structures.labels import given_fields, without_results

_LABELS = ("energy", "free_energy", "energies", "forces", "stress", "stresses")
_PER_ATOM = ("energies", "stresses", "novelty", "doubt", "charges", "magmoms")
_SAME_MODEL = 1e-4  # of the largest force: what mixed precision and a file's rounding change


def annotated(atoms: Atoms, results: Mapping[str, Any], keep_labels: bool = False) -> Atoms:
    """A copy that carries ``results``, marked as predictions. With ``keep_labels`` the frame's own
    labels stay, under ``REF_`` names where a result takes the plain one. Without, they go, since
    they are those of the positions from which a run began."""
    kept = labels_beside(atoms, results) if keep_labels else {}
    kept = {f"REF_{name}" if name in _LABELS else name: value for name, value in kept.items()}
    return carrying(atoms, kept | dict(results) | predictions.marks(results))


def with_labels_alone(atoms: Atoms, results: Mapping[str, Any]) -> Atoms:
    """A copy to be labelled. Any labels stay where they were, and ``results`` are only marks."""
    kept = labels_beside(atoms, results)
    calculated = {
        name: kept.pop(name)
        for name in getattr(atoms.calc, "results", {})
        if name in kept and name in all_properties
    }
    frame = carrying(atoms, kept | predictions.marks(results))
    if calculated:
        frame.calc = SinglePointCalculator(frame, **calculated)
    return frame


def labels_beside(atoms: Atoms, results: Mapping[str, Any]) -> dict[str, Any]:
    """What the frame holds, less any predictions. Forces that equal ``results`` are this model's
    own, as in a run's trajectory, and so is all that was written with them."""
    fields = dict(given_fields(atoms))
    if "forces" in results and np.shape(fields.get("forces", ())) == np.shape(results["forces"]):
        difference, size = (
            np.abs(each).max() for each in (fields["forces"] - results["forces"], results["forces"])
        )
        if difference < _SAME_MODEL * size:
            fields = dict(given_fields(without_results(atoms)))
    return {name: value for name, value in fields.items() if not name.startswith(predictions.MARK)}


def carrying(atoms: Atoms, fields: Mapping[str, Any]) -> Atoms:
    """A copy whose only results are ``fields``."""
    frame = without_results(atoms)
    frame.set_constraint([each for each in frame.constraints if hasattr(each, "index")])
    for name, value in fields.items():
        plain = name.removeprefix("REF_").removeprefix(predictions.MARK)
        per_atom = plain in atoms.arrays or plain.startswith("force") or plain in _PER_ATOM
        if name in atoms.arrays or (per_atom and name not in atoms.info):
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
