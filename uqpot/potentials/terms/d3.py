"""Grimme's D3 correction with Becke and Johnson's damping, added to labels and never to a step."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from ase.stress import full_3x3_to_voigt_6_stress
from ase.units import Bohr, Hartree

from uqpot.errors import InputError, require
from uqpot.structures.labels import Frame

_REMEMBERED = 4096  # frames. Campaigns and reports come back to the same ones.


def with_d3(frames: Iterable[Frame], functional: str | None) -> list[Frame]:
    """Each label that a frame has gains its part, unless the frame has been here before."""
    if functional is None:
        return list(frames)
    return [frame if frame.has_d3 else _corrected(frame, functional) for frame in frames]


@lru_cache
def damping_of(functional: str) -> Any:
    require("d3", "dftd3")
    from dftd3.interface import RationalDampingParam

    try:
        return RationalDampingParam(method=functional.strip().lower(), atm=False)
    except RuntimeError:
        raise InputError(
            f"D3(BJ) has no parameters for {functional!r}. Give add_d3 the functional that made "
            "the labels, such as pbe, pbesol, revpbe, scan, r2scan, pbe0 or b3lyp."
        ) from None


def _corrected(frame: Frame, functional: str) -> Frame:
    atoms = frame.atoms
    arrays = atoms.numbers.astype(int), atoms.get_positions(wrap=True), atoms.cell.complete().array
    numbers, positions, cell = (each.tobytes() for each in arrays)
    try:
        found = _correction(functional, numbers, positions, cell, tuple(atoms.pbc))
    except RuntimeError as error:
        raise InputError(f"{frame.origin}: D3 cannot be computed. {error}") from None
    energy, forces, stress = (
        None if label is None else label + part
        for label, part in zip((frame.energy, frame.forces, frame.stress), found, strict=True)
    )
    return replace(frame, energy=energy, forces=forces, stress=stress, has_d3=True)


@lru_cache(_REMEMBERED)
def _correction(
    functional: str, numbers: bytes, positions: bytes, cell: bytes, pbc: tuple[bool, ...]
) -> tuple[Any, ...]:
    """The energy, forces and stress."""
    damping = damping_of(functional)
    from dftd3.interface import DispersionModel

    places, vectors = (np.frombuffer(each).reshape(-1, 3) for each in (positions, cell))
    model = DispersionModel(
        np.frombuffer(numbers, int), places / Bohr, vectors / Bohr, np.array(pbc)
    )
    found = model.get_dispersion(damping, grad=True)
    stress = full_3x3_to_voigt_6_stress(found["virial"]) / abs(np.linalg.det(vectors))
    return float(found["energy"]) * Hartree, -found["gradient"] * Hartree / Bohr, stress * Hartree
