"""The spectra that a model is trained on: screened for mistakes, then split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from uqpot.errors import InputError, warn
from uqpot.files import fingerprint
from uqpot.spectra.data import pds
from uqpot.spectra.data.grids import Spectra, used_wavelengths
from uqpot.spectra.data.samples import FEWEST_SAMPLES, Labelled
from uqpot.spectra.data.table import Table

_MOST_TO_CROSS_VALIDATE = 2e7  # values in the spectra


@dataclass(frozen=True)
class Dataset:
    """``held_out`` spectra tell a descent when to stop, and calibrate σ. Without them, folds do."""

    table: Table
    wavelengths: np.ndarray
    chemcam: bool  # whether spectra are masked and normalised as ChemCam's
    targets: tuple[str, ...]
    group: str | None
    train: Labelled
    held_out: Labelled | None = None

    @property
    def fingerprint(self) -> str:
        parts = [self.train] if self.held_out is None else [self.train, self.held_out]
        return fingerprint(
            *(fingerprint(chunk) for part in parts for chunk in part.chunks()),
            *(array for part in parts for array in (part.labels, part.samples)),
            self.wavelengths,
            self.targets,
        )

    @property
    def summary(self) -> str:
        return (
            f"{', '.join(self.targets)}: {len(self.train)} training spectra of "
            f"{self.train.n_samples} samples, {len(self.held_out or ())} held out. "
            f"{len(self.wavelengths)} channels."
        )

    def folds(self, count: int, seed: int) -> Iterator[tuple[Self, Labelled]]:
        """What is kept for training and what is left out, for each fold."""
        for kept, left_out in self.train.splits(count, seed):
            yield replace(self, train=kept), left_out


def screen(
    table: Table, targets: Sequence[str] | str | None, group: str | None, chemcam: bool
) -> Dataset:
    """Refuses what cannot be trained on. ChemCam's targets and group need not be named."""
    has_oxides = all(map(table.has, (pds.SAMPLE, *pds.OXIDES)))
    group = group or (pds.SAMPLE if has_oxides else None)
    given = [targets] if isinstance(targets, str) else targets or (pds.OXIDES * has_oxides)
    names = tuple(dict.fromkeys(str(table.column(name).name) for name in given))
    if not names:
        raise InputError(f"Name the --targets, from: {', '.join(table.columns)}.")
    if "novelty" in names:
        raise InputError("A target cannot be named novelty, which is a result. Rename its column.")
    wavelengths = used_wavelengths(table.wavelengths, chemcam)
    data = Labelled.of(table, Spectra(table, wavelengths, chemcam), names, group)
    for name, labels, known in zip(names, data.labels.T, data.known.T, strict=True):
        if (count := data[known].n_samples) < FEWEST_SAMPLES:
            raise InputError(
                f"{name} is known for {count} sample(s), and training needs {FEWEST_SAMPLES}."
            )
        if np.ptp(labels[known]) == 0:
            raise InputError(f"{name} is {labels[known][0]:g} for every spectrum.")
    first = data.spectra[data.rows[:1]]
    if not any((chunk != first).any() for chunk in data.chunks()):
        raise InputError(f"Every spectrum of {table.origin} is the same.")
    return Dataset(table, wavelengths, chemcam, names, group, data)


def split(data: Dataset, valid: Table | None, seed: int, hold_out: bool) -> Dataset:
    """Holds out ``valid``, or else some samples if ``hold_out`` or the size asks for it."""
    train, count = data.train, data.train.n_samples
    large = len(train) * len(data.wavelengths) > _MOST_TO_CROSS_VALIDATE and count >= 100
    if valid is not None:
        group = data.group if valid.has(data.group or "") else None
        spectra = Spectra(valid, data.wavelengths, data.chemcam)
        held_out = Labelled.of(valid, spectra, data.targets, group)
        _warn_of_shared(data.table, valid, group)
    elif hold_out or large:
        train, held_out = next(train.splits(10 if count >= 400 else 5, seed))
    else:
        return data
    for name, known in zip(data.targets, held_out.known.T, strict=True):
        if not known.any():
            raise InputError(f"No held-out spectrum has {name}, so its σ cannot be calibrated.")
    return replace(data, train=train, held_out=held_out)


def _warn_of_shared(table: Table, valid: Table, group: str | None) -> None:
    if group and (shared := set(table.column(group)) & set(valid.column(group))):
        warn(
            f"{len(shared)} samples are in both the training and the validation spectra, so σ "
            f"will be too small: {', '.join(sorted(shared)[:10])}."
        )
