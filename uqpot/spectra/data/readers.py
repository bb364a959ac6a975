"""Reads spectra from a file of any supported kind, or from a folder of files."""

import csv
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqpot.errors import InputError, unknown_name
from uqpot.files import PathLike
from uqpot.optimisers.progress import Progress
from uqpot.spectra.data import layouts, numbers, pds
from uqpot.spectra.data.grids import same_grid
from uqpot.spectra.data.sheets import EXCEL, foreign_faults, open_sheet
from uqpot.spectra.data.summaries import without_summaries
from uqpot.spectra.data.table import Table, gathered

_LAYOUTS, _MARKS = ("rows", "columns"), {"point": ".", "comma": ","}
_HDF5 = (".h5", ".hdf5")
_SUFFIXES = (".csv", ".csv.gz", ".tsv", ".npz", *EXCEL, *_HDF5)  # of the files read from a folder
_FAULTS = (OSError, ValueError, EOFError, csv.Error, zlib.error)


def read_table(
    path: PathLike,
    *,
    layout: str | None = None,
    decimal: str | None = None,
    drop_shots: int = 5,
) -> Table:
    """Spectra from CSV, Excel, npz, HDF5 or ChemCam's CCS files, or from a folder of them.

    ``layout`` ("rows" or "columns") and ``decimal`` ("point" or "comma") are needed only where a
    file is ambiguous. A CCS file loses its first ``drop_shots`` shots.
    """
    if layout not in (None, *_LAYOUTS):
        raise unknown_name("layout", layout, _LAYOUTS)
    if decimal not in (None, *_MARKS):
        raise unknown_name("decimal", decimal, _MARKS)

    def read(file: Path) -> Table:
        with _blaming(file):
            if file.suffix.lower() in (".npz", *_HDF5):
                return _read_arrays(file)
            table = layouts.parse(open_sheet(file), layout, _MARKS.get(decimal or ""))
            return without_summaries(pds.shots(table, drop_shots), file)

    place = Path(path)
    table = _joined(_spectra_in(place), read) if place.is_dir() else read(place)
    return replace(table, origin=str(path))


def files_read(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    return sorted(
        file
        for file in place.rglob("*")
        if file.name.lower().endswith(_SUFFIXES) and not file.name.startswith((".", "~$"))
    )


def _spectra_in(folder: Path) -> dict[Path, dict[str, str]]:
    """Each file of spectra, with the columns that its place gives it."""
    found = files_read(folder)
    tables = [file for file in found if pds.is_composition_table(file)]
    files: dict[Path, dict[str, str]] = {file: {} for file in found if file not in tables}
    if not files:
        raise InputError(f"The folder {folder} holds no file of spectra: {', '.join(_SUFFIXES)}.")
    if len(tables) > 1:
        raise InputError(f"Both {tables[0]} and {tables[1]} are composition tables. Keep one.")
    for table in tables:
        with _blaming(table):
            standards = pds.compositions(table)
        files = pds.labelled(files, standards)
    return {file: {"file": str(file.relative_to(folder)), **own} for file, own in files.items()}


def _joined(files: Mapping[Path, dict[str, str]], read: Any) -> Table:
    columns: list[pd.DataFrame] = []
    firsts: list[Table] = []

    def chunks() -> Iterator[np.ndarray]:
        for file in Progress(len(files) > 20).over("Reading", list(files)):
            table = read(file)
            firsts[:] = firsts or [table]
            if not same_grid(table.wavelengths, firsts[0].wavelengths):
                raise InputError(f"{file} has other wavelengths than {next(iter(files))}.")
            own = table.columns.loc[:, ~table.columns.columns.duplicated()]
            if table.decimal != firsts[0].decimal:
                own = own.map(numbers.with_other_mark)
            columns.append(own.assign(**files[file]))
            for start in range(0, len(table), 1000):
                yield table.values[table.columns.index[start : start + 1000]]

    values = gathered(chunks())
    joined = pd.concat(columns, ignore_index=True).fillna("").astype(object)
    return replace(firsts[0], values=values, columns=joined)


def _read_arrays(path: Path) -> Table:
    """``spectra``, ``wavelengths``, and any other array with an entry for each spectrum."""
    import h5py

    reader: Any = h5py.File if path.suffix.lower() in _HDF5 else np.lib.npyio.NpzFile
    with path.open("rb") as stream, ExitStack() as stack:
        with foreign_faults(f"an {path.suffix} file"):
            file = stack.enter_context(reader(stream))
            arrays = {name: each for name, each in file.items() if hasattr(each, "dtype")}
            # NumPy does not check that text is Unicode until it is taken out.
            arrays |= {
                k: each.astype(object) for k, each in arrays.items() if each.dtype.kind == "U"
            }
        spectra, wavelengths = (
            next((arrays.pop(name) for name in list(arrays) if name.lower() in names), None)
            for names in (("spectra", "x"), ("wavelengths", "wavelength"))
        )
        if spectra is None:
            raise InputError(f"It has no array named spectra or X, but: {', '.join(arrays)}")
        columns = {k: each for k, each in arrays.items() if each.shape == spectra.shape[:1]}
        return Table.of(spectra, wavelengths, columns)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(f"Cannot read {path}: {cause}.") from None
