"""Reads structures from files or takes them from memory."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

from ase import Atoms
from ase.data import atomic_numbers

from uqpot.errors import InputError, warn
from uqpot.files import PathLike
from uqpot.structures.formats.crystals.occupancy import refuse_disorder
from uqpot.structures.formats.dft.steps import overflow
from uqpot.structures.formats.findings import Remark, Step, Tally
from uqpot.structures.formats.paths import expand
from uqpot.structures.formats.repeats import Repeats
from uqpot.structures.formats.sets.kliff import atoms_of_configuration, is_kliff
from uqpot.structures.formats.units.stated_units import in_own_units
from uqpot.structures.gaps import labelled
from uqpot.structures.labels import Frame, LabelKeys, label

Data: TypeAlias = PathLike | Atoms | Iterable[PathLike | Atoms]


@contextmanager
def blaming(origin: str) -> Iterator[None]:
    """Say which frame an input error belongs to."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def read_structures(
    data: Data,
    units: str | None = None,
    types: Sequence[str] | None = None,
    *,
    every: int = 1,
    disordered: bool = False,
) -> Iterator[tuple[str, Atoms]]:
    """Each structure in turn, after a phrase that says where it came from.

    ``units`` are those of n2p2's data files, and ``types`` the elements of files that only
    number their atom types. Of each file, only one structure in ``every`` is taken. Sites
    that are shared or partly empty are refused, unless the caller takes ``disordered`` ones.
    """
    for symbol in set(types or ()).difference(atomic_numbers):
        raise InputError(f"'{symbol}' in --types or --type-map is not an element's symbol.")
    if not (isinstance(every, Integral) and every >= 1):
        raise InputError(f"every must be a whole number of 1 or more, and is {every!r}.")
    if is_kliff(data, "Dataset"):
        data = data.get_configs()
    sources = [data] if isinstance(data, str | os.PathLike | Atoms) else data
    tally, repeats, count = Tally(), Repeats(), 0
    seen: Counter[object] = Counter()
    for position, source in enumerate(sources):
        for place, origin, atoms in _found(source, position, units, types, tally, repeats):
            if len(atoms) > 1 or atoms.info.get("config_type") != "IsolatedAtom":
                seen[place] += 1
                if (seen[place] - 1) % every:
                    continue
            with blaming(origin):
                if not disordered:
                    refuse_disorder(atoms)
                converted = list(in_own_units(atoms))
            for each in converted:
                if isinstance(each, Remark):
                    tally.remark(each.text, place)
                else:
                    count += 1
                    yield origin, each
    if count == 0 and tally.messages():
        raise InputError(" ".join(["No frame is left.", *tally.messages()]))
    for message in tally.messages():
        warn(message)


def read_frames(
    data: Data | list[Frame],
    keys: LabelKeys | None = None,
    units: str | None = None,
    types: Sequence[str] | None = None,
    *,
    every: int = 1,
) -> list[Frame]:
    """Labelled frames. Each needs an energy or forces, and the data as a whole needs both."""
    if isinstance(data, list) and data and isinstance(data[0], Frame):
        return list(data)
    keys = keys or LabelKeys()
    frames = []
    for origin, atoms in read_structures(data, units, types, every=every):
        with blaming(origin):
            if len(atoms) == 0:
                raise InputError("it has no atoms.")
            frames.append(label(atoms, origin, keys))
    return labelled(frames, keys)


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
    from uqpot.structures.formats.dispatch import explained, read_file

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
