"""A table of spectra: their values, their wavelengths, and every other column as text."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from uqpot.errors import InputError, unknown_name
from uqpot.spectra.data import numbers

MOST_CHANNELS = 100_000
_MOST_IN_MEMORY = 2**28  # bytes


@dataclass(frozen=True)
class Table:
    """``columns`` has a row per spectrum, and its index says which row of ``values`` that is."""

    values: np.ndarray  # a memory map, for a large table
    wavelengths: np.ndarray
    columns: pd.DataFrame
    origin: str = "the table"
    decimal: str = "."

    def __post_init__(self) -> None:
        ordered = np.sort(self.wavelengths)
        if not 0 < len(ordered) <= MOST_CHANNELS or not np.isfinite(ordered).all():
            raise InputError(f"There must be 1 to {MOST_CHANNELS:,} finite wavelengths")
        if len(repeated := ordered[1:][np.diff(ordered) == 0]):
            raise InputError(f"The wavelength {repeated[0]:g} names two channels")

    @classmethod
    def of(cls, spectra: Any, wavelengths: Any = None, columns: Any = None) -> Self:
        """From an array with a spectrum in each row, and a mapping of other columns."""
        if len(spectra.shape) != 2 or np.dtype(spectra.dtype).kind not in "fiu":
            raise InputError("The spectra must be numbers in two dimensions, a spectrum a row")
        count, width = spectra.shape
        if not 0 < width <= MOST_CHANNELS or not 0 < count * width <= 10**10:
            raise InputError(f"The spectra have an unusable shape, {count:,} by {width:,}")
        if wavelengths is not None and wavelengths.shape != (width,):
            raise InputError(
                f"The spectra have {width} channels, and the wavelengths have the shape "
                f"{wavelengths.shape}. Each row must be one spectrum"
            )
        grid = np.arange(width) if wavelengths is None else wavelengths[:]
        step = max(2**22 // width, 1)
        values = gathered(spectra[start : start + step] for start in range(0, count, step))
        text = {name: _as_text(cells[:]) for name, cells in (columns or {}).items()}
        return cls(values, np.array(grid, float), pd.DataFrame(text, range(count), dtype=object))

    def __len__(self) -> int:
        return len(self.columns)

    def has(self, name: str) -> bool:
        return name.casefold() in map(str.casefold, self.columns)

    def column(self, name: str) -> pd.Series:
        """Found in any letter case, unless that is ambiguous."""
        names = list(self.columns)
        found = [k for k, own in enumerate(names) if own == name] or [
            k for k, own in enumerate(names) if own.casefold() == name.casefold()
        ]
        if not found:
            raise unknown_name(f"column of {self.origin}", name, filter(None, names))
        if len(found) > 1:
            raise InputError(f"{len(found)} columns of {self.origin} are named '{name}'.")
        return self.columns.iloc[:, found[0]]

    def with_columns(self, added: Mapping[str, Any]) -> Self:
        cells = {k: _as_text(np.broadcast_to(own, len(self))) for k, own in added.items()}
        new = pd.DataFrame(cells, self.columns.index, dtype=object)
        return replace(self, columns=pd.concat([self.columns, new], axis=1))

    def labels(self, names: Sequence[str]) -> np.ndarray:
        """(spectra, names), with NaN where a label is missing."""
        labels = np.empty((len(self), len(names)))
        for index, name in enumerate(names):
            cells = self.column(name)
            mark = numbers.decimal_mark(cells.unique(), self.decimal)
            labels[:, index] = cells.map({c: numbers.number(c, mark) for c in cells.unique()})
            for row, cell in cells[np.isnan(labels[:, index])].items():
                if cell.casefold() not in numbers.MISSING:
                    raise InputError(
                        f"{self.origin}, spectrum {row + 1}: {name} is '{cell}', which is not a "
                        f"number with '{mark}' as its decimal mark. Leave a missing label empty."
                    )
        return labels

    def where(self, conditions: Mapping[str, object]) -> Self:
        """The spectra whose columns have these values. 1 and 1.0 are the same."""
        table = self
        for name, value in conditions.items():
            cells, wanted = table.column(name), str(value)
            equal = cells.map(partial(numbers.number, mark=self.decimal)) == numbers.number(
                wanted, "."
            )
            kept = equal | (cells.str.casefold() == wanted.casefold())
            if not kept.any():
                raise unknown_name(f"value of {name}", wanted, cells.unique()[:20])
            table = table.take(np.flatnonzero(kept))
        return table

    def take(self, rows: Any) -> Self:
        """The spectra at these positions."""
        return replace(self, columns=self.columns.iloc[rows])


def gathered(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """The chunks' rows in single precision; in a temporary file once they are many."""
    count = width = 0
    with tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY) as file:
        for chunk in chunks:
            with np.errstate(over="ignore"):
                single = np.ascontiguousarray(chunk, np.float32)
            for row, channel in np.argwhere(~np.isfinite(single))[:1]:
                raise InputError(
                    f"Spectrum {count + row + 1} has {chunk[row, channel]} in channel {channel + 1}"
                )
            file.write(single.tobytes())
            count, width = count + len(single), single.shape[1]
        if count == 0:
            raise InputError("It holds no spectra")
        file.seek(0)
        if 4 * count * width > _MOST_IN_MEMORY:
            return np.memmap(file, np.float32, "r", shape=(count, width))
        return np.frombuffer(file.read(), np.float32).reshape(count, width)


def _as_text(cells: Iterable[Any]) -> list[str]:
    return [(cell.decode() if isinstance(cell, bytes) else str(cell)).strip() for cell in cells]
