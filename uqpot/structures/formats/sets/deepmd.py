"""DeePMD's systems: folders of npy arrays or raw text, mixed types included, and HDF5 files."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from uqpot.structures.formats.findings import Finding, Malformed, Remark, with_labels
from uqpot.structures.formats.kinds import text_of
from uqpot.structures.formats.numerals import numbers
from uqpot.structures.formats.type_names import TYPE_MAP, names_beside, names_for, symbols_of

_USED = ("coord", "box", "energy", "force", "virial", "real_atom_types")


def read_deepmd(type_file: Path, elements: Sequence[str] | None) -> Iterator[Finding]:
    """The system that holds this type.raw. Its raw files count only if it has no sets."""
    folder, names = type_file.parent, names_for(names_beside(type_file), elements)
    types, periodic = numbers(text_of(type_file)).astype(int), not (folder / "nopbc").exists()
    sets = [path for path in sorted(folder.glob("set.*")) if path.is_dir()]
    for place in sets:
        arrays = {path.stem: _array(path) for path in place.glob("*.npy")}
        yield from _frames(arrays, types, names, periodic, place.name)
    if not sets:
        files = (path for path in folder.glob("*.raw") if path.name not in ("type.raw", TYPE_MAP))
        arrays = {path.stem: numbers(text_of(path)) for path in files}
        yield from _frames(arrays, types, names, periodic, "the system")


def read_deepmd_hdf5(path: Path, elements: Sequence[str] | None) -> Iterator[Finding]:
    import h5py

    with h5py.File(path, "r") as file:
        places = ["/"]
        file.visit(places.append)
        groups = (file[place] for place in places if isinstance(file[place], h5py.Group))
        if not (systems := [group for group in groups if "type.raw" in group]):
            raise Malformed(
                "this HDF5 file is not DeePMD's. Give the extended XYZ it was made from"
            )
        for system in systems:
            listed = list(system[TYPE_MAP].asstr()[:]) if TYPE_MAP in system else None
            names = names_for(listed, elements)
            periodic = not ("nopbc" in system and system["nopbc"][()])
            for name in sorted(name for name in system if name.startswith("set.")):
                arrays = {key.removesuffix(".npy"): own[()] for key, own in system[name].items()}
                yield from _frames(arrays, system["type.raw"][:], names, periodic, name)


def _frames(
    arrays: Mapping[str, np.ndarray],
    types: np.ndarray,
    names: Sequence[str] | None,
    periodic: bool,
    place: str,
) -> Iterator[Finding]:
    for name in ("coord", "box") if periodic else ("coord",):
        if name not in arrays:
            raise Malformed(f"DeePMD's array '{name}' is missing from {place}")
    if unused := sorted(arrays.keys() - {*_USED, "real_atom_names"}):
        yield Remark(f"These arrays of DeePMD's are not used: {', '.join(unused)}.")
    size = len(types)
    count = arrays["coord"].size // (3 * size)
    shapes = dict(zip(_USED, [(size, 3), (3, 3), (), (size, 3), (3, 3), (size,)], strict=True))
    shaped: dict[str, Any] = {}
    for name in (name for name in _USED if name in arrays):
        if arrays[name].size != count * np.prod(shapes[name]):
            raise Malformed(f"'{name}' in {place} does not fit {count} frame(s) of {size} atoms")
        shaped[name] = arrays[name].reshape(count, *shapes[name]).astype(float)
    for k in range(count):
        own = {name: values[k] for name, values in shaped.items()}
        kinds = own.get("real_atom_types", types).astype(int)
        real = kinds >= 0  # Mixed systems are padded with atoms of type -1.
        symbols = symbols_of(kinds[real], names, "DeePMD")
        atoms = Atoms(
            symbols, own["coord"][real], cell=own["box"] if periodic else None, pbc=periodic
        )
        forces = own["force"][real] if "force" in own else None
        virial = own.get("virial") if periodic else None
        yield with_labels(atoms, forces, energy=own.get("energy"), virial=virial)


def _array(path: Path) -> np.ndarray:
    try:
        return np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        if "Object arrays" not in str(error):
            raise Malformed(f"{path} is not a whole array in NumPy's format") from None
        raise Malformed(
            f"{path} holds pickled objects, which are never loaded. If you trust "
            "it, convert it with np.save(name, np.load(name, allow_pickle=True).astype(float))"
        ) from None
