"""Finds the spectra among a sheet's cells, in rows or in columns, below any title."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest

import numpy as np
import pandas as pd

from uqpot.errors import InputError, UqpotWarning
from uqpot.spectra.data.numbers import decimal_mark, is_number, number
from uqpot.spectra.data.sheets import HEAD, Sheet
from uqpot.spectra.data.table import Table, gathered

_AXIS = re.compile(r"#?\s*(wave|wvl|wl\b|lambda|λ|nm\b|cm-1|raman|frequency|channel)", re.I)
_UNIT = re.compile(r"\s*(nm|µm|um|cm-1)$", re.I)
_FEWEST_CHANNELS = 3
_CHUNK_CELLS = 2**19


def parse(sheet: Sheet, layout: str | None, decimal: str | None) -> Table:
    head = list(islice(sheet.rows, HEAD))
    widest = max((sum(map(bool, row)) for row in head), default=0)
    full = [k for k, row in enumerate(head) if sum(map(bool, row)) >= max(2, widest / 2)]
    if not full:
        raise InputError("It holds no table. Spectra need their wavelengths and their values")
    head = head[full[0] :]
    if layout == "columns" or (layout is None and _in_columns(head)):
        margin = min(next(k for k, cell in enumerate(row) if cell) for row in head)
        cells = zip_longest(*(row[margin:] for row in chain(head, sheet.rows)), fillvalue="")
        header, *rows = (list(row) for row in cells if any(row))
        header = ["name" if _AXIS.match(cell) else cell for cell in header]
        return _by_rows(header, iter(rows), sheet.decimal, decimal)
    start = next((k for k, row in enumerate(head) if len(_channels(row)) >= _FEWEST_CHANNELS), 0)
    return _by_rows(head[start], chain(head[start + 1 :], sheet.rows), sheet.decimal, decimal)


def _in_columns(head: list[list[str]]) -> bool:
    """Whether the wavelengths run down the first column, and not along the header."""
    margin = min(next(k for k, cell in enumerate(row) if cell) for row in head)
    first = ["".join(row[margin : margin + 1]) for row in head]
    if not _ordered([cell for cell in first if is_number(cell)]):
        return False
    if any(map(_AXIS.match, first)) and not is_number(first[0]):
        return True
    header = next((row for row in head if len(_channels(row)) >= _FEWEST_CHANNELS), [])
    return not _ordered(list(_channels(header).values()))


def _ordered(cells: Sequence[str]) -> bool:
    """Nearly so: the ranges of two spectrometers may overlap."""
    mark = decimal_mark(cells, ".")
    steps = np.sign(np.diff([number(cell, mark) for cell in cells]))
    return len(cells) >= _FEWEST_CHANNELS and bool(abs(steps.mean()) > 0.9)


def _channels(header: Sequence[str]) -> dict[int, str]:
    bare = (_UNIT.sub("", cell) for cell in header)
    return {k: cell for k, cell in enumerate(bare) if is_number(cell)}


def _by_rows(
    header: list[str], rows: Iterator[list[str]], usual: str | None, decimal: str | None
) -> Table:
    channels = _channels(header)
    if len(channels) < _FEWEST_CHANNELS:
        raise InputError(
            "No row or column of it names the channels. Their names must be numbers: wavelengths"
        )
    others = [k for k in range(len(header)) if k not in channels]
    for k in others:
        if k - 1 in channels and k + 1 in channels:
            message = f"'{header[k][:40]}' lies between channels, but is no number. It is left out."
            warnings.warn(message, UqpotWarning, stacklevel=2)
    rows = (row + [""] * (len(header) - len(row)) for row in rows if row != header)
    head = list(islice(rows, HEAD))
    mark = decimal or decimal_mark((row[k] for row in head for k in channels), usual)
    own = decimal_mark(channels.values(), mark)
    wavelengths = np.array([number(cell, own) for cell in channels.values()])
    rows, described, indices = chain(head, rows), [], list(channels)

    def values(row: list[str]) -> np.ndarray:
        described.append([row[k] for k in others])
        place = f"Spectrum {len(described)} ('{row[0][:40]}')"
        if any(row[len(header) :]):
            raise InputError(f"{place} has {len(row)} cells, and the header {len(header)}")
        cells = [row[k] for k in indices]
        if mark == ".":
            with suppress(ValueError):
                if np.isfinite(quick := np.array(cells, float)).all():
                    return quick
        found = np.array([number(cell, mark) for cell in cells])
        for k in np.flatnonzero(np.isnan(found))[:1]:
            raise InputError(
                f"{place} has {repr(cells[k][:40]) if cells[k] else 'no value'} at "
                f"{header[indices[k]]}, where a number with '{mark}' as its decimal mark belongs"
            )
        return found

    def chunks() -> Iterator[np.ndarray]:
        while chunk := [values(row) for row in islice(rows, _CHUNK_CELLS // len(header) + 1)]:
            yield np.array(chunk)

    spectra = gathered(chunks())
    columns = pd.DataFrame(described, columns=[header[k] for k in others], dtype=object)
    used = [k for k, name in enumerate(columns) if name or columns.iloc[:, k].any()]
    return Table(spectra, wavelengths, columns.iloc[:, used], decimal=mark)
