"""Brings a table's spectra onto a model's wavelengths, and applies ChemCam's normalisation."""

from collections.abc import Iterator

import numpy as np

from uqpot.errors import InputError
from uqpot.spectra.data.table import Table

# The three spectrometers, in nm and exclusive. They hold 5,605 of ChemCam's 6,144 channels.
_RANGES = ((246.635, 338.457), (382.13, 473.184), (492.427, 849.0))
_CHUNK = 256


def same_grid(first: np.ndarray, second: np.ndarray) -> bool:
    """Up to rounding: a twentieth of the smallest step."""
    if len(first) != len(second):
        return False
    return bool(np.abs(first - second).max() <= _tolerance(second))


def used_wavelengths(wavelengths: np.ndarray, chemcam: bool) -> np.ndarray:
    ordered = np.sort(wavelengths)
    if not chemcam:
        return ordered
    ranges = _in_ranges(ordered)
    if not all(inside.any() for inside in ranges):
        raise InputError(
            "ChemCam's preprocessing needs channels in 247–338, 382–473 and 492–849 nm. These "
            f"run from {ordered[0]:g} to {ordered[-1]:g}."
        )
    return ordered[np.any(ranges, axis=0)]


class Spectra:
    """A table's spectra as a model reads them. Rows are prepared when they are asked for."""

    def __init__(
        self, table: Table, wavelengths: np.ndarray, chemcam: bool, resample: bool = False
    ) -> None:
        self._values, self._rows = table.values, table.columns.index.to_numpy()
        self._ranges = [np.flatnonzero(each) for each in _in_ranges(wavelengths)] if chemcam else []
        order = np.argsort(table.wavelengths)
        given, used = table.wavelengths[order], used_wavelengths(table.wavelengths, chemcam)
        described = (
            f"{table.origin} has {len(used)} channels from {used[0]:g} to {used[-1]:g}, and the "
            f"model {len(wavelengths)} from {wavelengths[0]:g} to {wavelengths[-1]:g}."
        )
        slack = _tolerance(wavelengths)
        if same_grid(used, wavelengths):
            places = np.searchsorted(given, used).astype(float)
        elif not resample:
            raise InputError(f"The wavelengths differ: {described} --resample interpolates them.")
        elif wavelengths[0] < given[0] - slack or wavelengths[-1] > given[-1] + slack:
            raise InputError(f"Resampling cannot extrapolate: {described}")
        else:
            places = np.interp(wavelengths, given, np.arange(len(given)))
        self._below, self._above = order[places.astype(int)], order[np.ceil(places).astype(int)]
        self._shares = places % 1

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        stored = self._values[self._rows[rows]]
        spectra = stored.take(self._below, axis=1).astype(float)
        if self._shares.any():
            spectra += self._shares * (stored.take(self._above, axis=1) - spectra)
        if not self._ranges:
            return spectra
        for inside in self._ranges:
            _divide_by_maximum(spectra[:, inside[0] : inside[-1] + 1])
        _divide_by_maximum(spectra)
        return np.log(spectra.clip(0) + 0.5)

    def chunks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        return (self[part] for part in in_chunks(rows))


def in_chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_CHUNK, len(rows), _CHUNK))


def _divide_by_maximum(spectra: np.ndarray) -> None:
    maxima = spectra.max(axis=1, keepdims=True)
    spectra /= np.where(maxima > 0, maxima, 1)


def _in_ranges(wavelengths: np.ndarray) -> list[np.ndarray]:
    rounded = wavelengths.round(3)  # Files give the same channel as 246.635 and as 246.63499.
    return [(low < rounded) & (rounded < high) for low, high in _RANGES]


def _tolerance(wavelengths: np.ndarray) -> float:
    return float(np.diff(np.sort(wavelengths)).min()) / 20 if len(wavelengths) > 1 else 0.0
