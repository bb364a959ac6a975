"""Finds the spectra among a sheet's cells, in rows or in columns, below any title."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, takewhile, zip_longest

import numpy as np
import pandas as pd

from uqpot.errors import InputError, warn
from uqpot.spectra.data.channels import (
    AXIS,
    FEWEST,
    INDEX,
    Channels,
    channels_of,
    families,
    find_header,
)
from uqpot.spectra.data.numbers import decimal_mark, is_number, number
from uqpot.spectra.data.sheets import HEAD, Sheet
from uqpot.spectra.data.summaries import SUMMARY
from uqpot.spectra.data.table import Table, gathered

_SPOILED = re.compile(r"#\w.*[!?]|#N/A|#+|[\W_]*\d[\d.,]*\D{0,2}[\d.,]*\W*")  # "#REF!", "4O2"
_BLANK = ("", "x")  # names of a column that say nothing against its being the axis
_MANY = 10  # names that differ only in a number, and so are hardly labels
_CHUNK_CELLS = 2**19


def parse(sheet: Sheet, layout: str | None, decimal: str | None) -> Table:
    head = list(islice(sheet.rows, HEAD))
    widest = max((sum(map(bool, row)) for row in head), default=0)
    full = [k for k, row in enumerate(head) if sum(map(bool, row)) >= max(2, widest / 2)]
    if not full:
        raise InputError("It holds no table. Spectra need their wavelengths and their values")
    head = head[full[0] :]
    axis = None if layout == "rows" else _named_axis(head)
    if layout == "columns" or (layout is None and (axis is not None or _in_columns(head))):
        lines = _transposed(chain(head, sheet.rows))
        if axis is not None:
            lines.sort(key=lambda line: line[0] != axis)
        start = find_header(lines[:HEAD])
        header = ["name" if AXIS.match(c) or INDEX.match(c) else c for c in lines[start]]
        return _by_rows(header, iter(lines[start + 1 :]), sheet.decimal, decimal)
    start = find_header(head)
    return _by_rows(head[start], chain(head[start + 1 :], sheet.rows), sheet.decimal, decimal)


def _transposed(rows: Iterable[list[str]]) -> list[list[str]]:
    return [list(line) for line in zip_longest(*rows, fillvalue="") if any(line)]


def _named_axis(head: list[list[str]]) -> str | None:
    """The name of a column of wavelengths that stands anywhere among those of the samples."""
    along = channels_of(head[0])
    if len(along.cells) >= FEWEST and not along.may_be_samples:
        return None
    for k, name in enumerate(head[0]):
        if AXIS.match(name) and k not in along.cells:
            down = channels_of([row[k] for row in head[1:] if k < len(row)])
            if down.is_ordered and not down.is_count:
                return name
    return None


def _in_columns(head: list[list[str]]) -> bool:
    """Whether the wavelengths run down one of the first columns, and not along the header."""
    lines = _transposed(row[:9] for row in head)[:2]
    along = next((own for own in map(channels_of, head) if len(own.cells) >= FEWEST), None)
    # Only a count may stand before the wavelengths, so that sorted labels are not taken for them.
    leading = list(takewhile(lambda own: own.is_ordered, map(channels_of, lines)))
    if not leading:
        return False
    place = int(leading[0].is_count and len(leading) > 1)
    name, down = lines[place][0], leading[place]
    if AXIS.match(name) or name.lower().startswith("channel"):
        return True
    if leading[0].may_be_samples:
        return False
    if along is None or not (along.is_ordered or along.is_even or along.affix):
        return True
    if along.may_be_samples:
        if down.is_count and not along.is_count and not INDEX.match(name):
            return False
        if INDEX.match(name) or (not down.is_count and (along.is_count or name.lower() in _BLANK)):
            return True
    elif not along.is_count or down.is_count:
        return bool(along.is_count and name.lower().startswith("pixel"))
    elif along.affix and min(along.cells) == 0:  # R calls every column V1, V2 and so on.
        return True
    elif name.lower() not in _BLANK:
        return False
    raise InputError(
        "Numbers run in order both along its header and down a column, so either may be the "
        "wavelengths. Give --layout rows if each row is a spectrum, or --layout columns"
    )


def _warn_of_lost_channels(header: list[str], channels: Channels) -> None:
    notes, (first, *_, last) = [], channels.cells
    for k, name in enumerate(header):
        if k in channels.cells:
            continue
        if first < k < last and (name or {k - 1, k + 1} <= channels.cells.keys()):
            if {k - 1, k + 1} <= channels.cells.keys() or _is_spoiled(name, k, channels):
                notes.append(f"'{name[:40]}' lies between channels, but is no number.")
        elif _is_spoiled(name, k, channels) or (k > last and SUMMARY.fullmatch(name)):
            notes.append(f"'{name[:40]}' lies beside the channels, but is no wavelength.")
    for other in families(header)[1:]:
        if len(other.cells) >= (_MANY if other.affix else 1):
            notes.append(
                f"'{header[min(other.cells)][:40]}', with {len(other.cells) - 1} more like it, is "
                f"not named as the channels are ('{header[first][:40]}')."
            )
    for note in notes[:5]:
        warn(f"{note} It is left out.")


def _is_spoiled(name: str, place: int, channels: Channels) -> bool:
    """Whether the name may once have been a wavelength."""
    if _SPOILED.fullmatch(name.lower().removeprefix(channels.affix)):
        return True
    neighbours = [channels.cells[k] for k in (place - 1, place + 1) if k in channels.cells]
    if not neighbours:
        return False
    is_near = len(lead := re.split("[.,]", neighbours[0])[0]) > 2 and any(
        abs(int(digits) - int(lead)) <= 0.05 * int(lead)
        for digits in re.findall(r"\d{3,6}", name)
        if lead.isdecimal()
    )
    return is_near or name.lower() in ("nan", "n/a", "inf", "null")


def _is_axis_again(row: list[str], channels: Channels) -> bool:
    """Exports repeat the wavelengths for each spectrum, or add pixel numbers or wavenumbers."""
    name = next(filter(None, row[: next(iter(channels.cells))]), "")
    if name and not (AXIS.match(name) or INDEX.match(name)):
        return False
    own = Channels({k: row[k] for k in channels.cells})
    if not name:
        return len(own.cells) >= _MANY and own.cells[max(own.cells)].isdecimal() and own.is_count
    if not own.is_ordered:
        return False
    if own.is_count or np.array_equal(own.values, channels.values):
        return True
    if np.allclose(own.values, channels.values, rtol=0.1):
        raise InputError(
            f"'{name[:40]}' holds other wavelengths than the first. Use a file for each"
        )
    warn(f"'{name[:40]}' is a second axis, not a spectrum. It is left out.")
    return True


def _by_rows(
    header: list[str], rows: Iterator[list[str]], usual: str | None, decimal: str | None
) -> Table:
    named = channels_of(header)
    channels = named.cells
    others = [k for k in range(len(header)) if k not in channels]
    _warn_of_lost_channels(header, named)
    rows = (row + [""] * (len(header) - len(row)) for row in rows if row != header)
    rows = (row for row in rows if not _is_axis_again(row, named))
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
    for k in {min(channels) - 1, max(channels) + 1}.intersection(others):
        cells = columns.iloc[:, others.index(k)]
        is_index = k < min(channels) and cells.str.isdecimal().all()
        if not header[k] and not is_index and k > 0 and cells.map(is_number).all():
            warn("The values beside the channels have no wavelength. They are left out.")
    used = [k for k, name in enumerate(columns) if name or columns.iloc[:, k].any()]
    return Table(spectra, wavelengths, columns.iloc[:, used], decimal=mark)
