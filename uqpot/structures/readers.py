"""Reads structures from files or takes them from memory."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers

from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike
from uqpot.structures.dft.steps import overflow
from uqpot.structures.findings import Remark, Step, Tally
from uqpot.structures.kliff_data import atoms_of_configuration, is_kliff
from uqpot.structures.labels import Frame, LabelKeys, label, stored_fields
from uqpot.structures.paths import expand
from uqpot.structures.repeats import Repeats
from uqpot.structures.stated_units import in_own_units
from uqpot.structures.weights import unused_weights

Data: TypeAlias = PathLike | Atoms | Iterable[PathLike | Atoms]


@contextmanager
def blaming(origin: str) -> Iterator[None]:
    """Say which frame an input error belongs to."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def read_structures(
    data: Data, units: str | None = None, types: Sequence[str] | None = None
) -> Iterator[tuple[str, Atoms]]:
    """Each structure in turn, after a phrase that says where it came from.

    ``units`` are those of n2p2's data files, and ``types`` the elements of files that only
    number their atom types.
    """
    for symbol in set(types or ()).difference(atomic_numbers):
        raise InputError(f"'{symbol}' in --types is not an element's symbol.")
    if is_kliff(data, "Dataset"):
        data = data.get_configs()  # type: ignore[union-attr]
    sources = [data] if isinstance(data, str | os.PathLike | Atoms) else data
    tally, repeats, count = Tally(), Repeats(), 0
    for position, source in enumerate(sources):
        for place, origin, atoms in _found(source, position, units, types, tally, repeats):
            for each in in_own_units(atoms):
                if isinstance(each, Remark):
                    tally.remark(each.text, place)
                else:
                    count += 1
                    yield origin, each
    if count == 0 and tally.messages():
        raise InputError(" ".join(["No frame is left.", *tally.messages()]))
    tally.warn()


def read_frames(
    data: Data | list[Frame],
    keys: LabelKeys | None = None,
    units: str | None = None,
    types: Sequence[str] | None = None,
) -> list[Frame]:
    """Labelled frames. Each needs an energy or forces, and the data as a whole needs both."""
    if isinstance(data, list) and data and isinstance(data[0], Frame):
        return list(data)
    keys = keys or LabelKeys()
    frames = []
    for origin, atoms in read_structures(data, units, types):
        with blaming(origin):
            if len(atoms) == 0:
                raise InputError("it has no atoms.")
            frames.append(label(atoms, origin, keys))
    if not frames:
        raise InputError("The data holds no frames.")
    frames = _switched_on(frames)
    for quantity in ("energy", "forces", "stress"):
        key = getattr(keys, quantity)
        if (key or quantity != "stress") and all(getattr(f, quantity) is None for f in frames):
            raise InputError(
                f"No frame has {quantity}{f' under {key!r}' if key else ''}. "
                f"{_keys_present(frames[0])} Name the right one with --{quantity}-key "
                f"({quantity}_key in Python)."
            )
    for frame in frames:
        if frame.energy is None and frame.forces is None:
            raise InputError(f"{frame.origin} has no energy and no forces. {_keys_present(frame)}")
    _report_gaps(frames)
    return frames


def check_group_key(frames: list[Frame], key: str | None) -> str:
    """The info key to group frames by. One that the user named must occur."""
    if key is not None and all(frame.group(key) is None for frame in frames):
        raise InputError(f"No frame has '{key}' to group by. {_keys_present(frames[0])}")
    return key or "config_type"


def _keys_present(frame: Frame) -> str:
    names = sorted({name for name, _ in stored_fields(frame.atoms)})
    stale = (
        frame.atoms.calc is not None and not getattr(frame.atoms.calc, "results", {}).keys() & names
    )
    note = " Its calculator holds no results for these positions." if stale else ""
    return f"Keys in {frame.origin}: {', '.join(names) or 'none'}.{note}"


def _switched_on(frames: list[Frame]) -> list[Frame]:
    kept = [frame for frame in frames if frame.weights.energy or frame.weights.forces]
    if not kept:
        raise InputError(f"Every frame has a weight of 0, from {frames[0].origin} on.")
    if len(kept) < len(frames):
        first = next(f for f in frames if not (f.weights.energy or f.weights.forces))
        message = (
            f"Left out {len(frames) - len(kept)} frame(s) whose weight is 0, the first being "
            f"{first.origin}."
        )
        warnings.warn(message, UqpotWarning, stacklevel=4)
    return kept


def _has_stress_without_cell(frame: Frame) -> bool:
    if frame.atoms.cell.any():
        return False
    results = getattr(frame.atoms.calc, "results", {}) | frame.atoms.info
    stresses = (v for k, v in results.items() if str(k).lower() in ("stress", "ref_stress"))
    return any(np.asarray(each).dtype.kind == "f" and np.any(each) for each in stresses)


def _report_gaps(frames: list[Frame]) -> None:
    notes = []
    if any(frame.uses_free_energy for frame in frames):
        notes.append("Using free_energy, not energy, because the forces are its gradient.")
    for quantity in ("energy", "forces"):
        lacking = [
            frame
            for frame in frames
            if getattr(frame, quantity) is None
            and getattr(frame.weights, quantity)
            and (quantity == "energy" or len(frame.atoms) > 1)  # A lone atom feels no force.
        ]
        if lacking:
            notes.append(
                f"{len(lacking)} frame(s) have no {quantity}, the first being {lacking[0].origin}. "
                "Their other labels are used."
            )
    unused: dict[str, str] = {}
    for frame in frames:
        names = {*map(str, frame.atoms.info), *frame.atoms.arrays}
        unused = (
            dict.fromkeys(sorted(unused_weights(names, frame.atoms.info)), frame.origin) | unused
        )
    notes += [
        f"'{name}', first in {origin}, is not used. Frames are weighted by weight, energy_weight, "
        "forces_weight and stress_weight."
        for name, origin in unused.items()
    ]
    for frame in islice(filter(_has_stress_without_cell, frames), 1):
        notes.append(f"{frame.origin} has a stress and no cell. If it is periodic, give Lattice.")
    for note in notes:
        warnings.warn(note, UqpotWarning, stacklevel=4)


def _found(
    source: object,
    position: int,
    units: str | None,
    types: Sequence[str] | None,
    tally: Tally,
    repeats: Repeats,
) -> Iterator[tuple[object, str, Atoms]]:
    """Each structure of one source, after its file and its origin."""
    if isinstance(source, str | os.PathLike):
        for path in expand([source]):
            for origin, atoms in _read_file(path, units, types, tally, repeats):
                yield path, origin, atoms
    elif isinstance(source, Atoms):
        yield "The frames given", f"frame {position}", source
    elif is_kliff(source, "Configuration"):
        yield "The frames given", f"configuration {position}", atoms_of_configuration(source)
    else:
        raise InputError(f"Expected paths or ase.Atoms, and got {type(source).__name__}.")


def _read_file(
    path: Path, units: str | None, types: Sequence[str] | None, tally: Tally, repeats: Repeats
) -> Iterator[tuple[str, Atoms]]:
    """Steps that are left out keep their numbers, so that an origin can be looked up."""
    from uqpot.structures.formats import explained, read_file

    count, remarked, folder = 0, False, path.resolve().parent
    try:
        for found in read_file(path, units, types):
            if isinstance(found, Remark):
                tally.remark(found.text, path)
                remarked = True
                continue
            origin = f"{path}, frame {count}"
            if not isinstance(found, Step):
                yield origin, found
            else:
                step = found._replace(fault=found.fault or overflow(found.atoms))
                if (is_new := repeats.is_new(step, folder)) and step.fault:
                    tally.leave_out(step.fault, origin)
                elif is_new:
                    yield origin, step.atoms
            count += 1
    except InputError:
        raise
    except Exception as error:  # ASE's readers raise errors of every type.
        raise InputError(f"Cannot read {path} at frame {count}: {explained(error)}.") from None
    if count == 0 and not remarked:
        raise InputError(f"{path} holds no structures that can be read.")
