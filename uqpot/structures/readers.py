"""Reads structures from files or takes them from memory."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from ase import Atoms
from ase.data import atomic_numbers

from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike
from uqpot.structures.kliff_data import atoms_of_configuration, is_kliff
from uqpot.structures.labels import Frame, LabelKeys, label, stored_fields
from uqpot.structures.paths import expand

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

    ``units`` are those of n2p2's data files, and ``types`` the elements of a LAMMPS dump.
    """
    for symbol in set(types or ()).difference(atomic_numbers):
        raise InputError(f"'{symbol}' in --types is not an element's symbol.")
    if is_kliff(data, "Dataset"):
        data = data.get_configs()  # type: ignore[union-attr]
    sources = [data] if isinstance(data, str | os.PathLike | Atoms) else data
    for position, source in enumerate(sources):
        if isinstance(source, str | os.PathLike):
            for path in expand([source]):
                yield from _read_file(path, units, types)
        elif isinstance(source, Atoms):
            yield f"frame {position}", source
        elif is_kliff(source, "Configuration"):
            yield f"configuration {position}", atoms_of_configuration(source)
        else:
            raise InputError(f"Expected paths or ase.Atoms, and got {type(source).__name__}.")


def read_frames(
    data: Data | list[Frame], keys: LabelKeys | None = None, units: str | None = None
) -> list[Frame]:
    """Labelled frames. Each needs an energy or forces, and the data as a whole needs both."""
    if isinstance(data, list) and data and isinstance(data[0], Frame):
        return list(data)
    keys = keys or LabelKeys()
    frames = []
    for origin, atoms in read_structures(data, units):
        with blaming(origin):
            if len(atoms) == 0:
                raise InputError("it has no atoms.")
            frames.append(label(atoms, origin, keys))
    if not frames:
        raise InputError("The data holds no frames.")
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


def _report_gaps(frames: list[Frame]) -> None:
    notes = []
    if any(frame.uses_free_energy for frame in frames):
        notes.append("Using free_energy, not energy, because the forces are its gradient.")
    for quantity in ("energy", "forces"):
        if lacking := [frame for frame in frames if getattr(frame, quantity) is None]:
            notes.append(
                f"{len(lacking)} frame(s) have no {quantity}, the first being {lacking[0].origin}. "
                "Their other labels are used."
            )
    for note in notes:
        warnings.warn(note, UqpotWarning, stacklevel=4)


def _read_file(
    path: Path, units: str | None, types: Sequence[str] | None
) -> Iterator[tuple[str, Atoms]]:
    from uqpot.structures.formats import read_file

    count = 0
    try:
        for atoms in read_file(path, units, types):
            yield f"{path}, frame {count}", atoms
            count += 1
    except InputError:
        raise
    except Exception as error:  # ASE's readers raise errors of every type.
        reason = str(error) or type(error).__name__
        raise InputError(f"Cannot read {path} at frame {count}: {reason}") from None
    if count == 0:
        raise InputError(f"{path} holds no structures that can be read.")
