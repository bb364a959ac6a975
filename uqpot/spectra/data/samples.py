"""Labelled spectra, and splits that keep the shots of one sample together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from uqpot.errors import InputError
from uqpot.files import fingerprint
from uqpot.spectra.data.grids import Spectra
from uqpot.spectra.data.table import Table

FEWEST_SAMPLES = 10


@dataclass(frozen=True)
class Labelled:
    spectra: Spectra
    rows: np.ndarray  # of ``spectra``
    labels: np.ndarray  # (rows, targets), NaN where missing
    samples: np.ndarray  # (rows,), the same number for the shots of one sample

    @classmethod
    def of(cls, table: Table, spectra: Spectra, targets: Sequence[str], group: str | None) -> Self:
        """Without a ``group`` column, spectra with the same labels count as one sample."""
        labels = table.labels(targets)
        known = ~np.isnan(labels).all(axis=1)
        if not known.any():
            raise InputError(f"No spectrum of {table.origin} has a label: {', '.join(targets)}.")
        if group is None:
            samples = pd.factorize(pd.Series([row.tobytes() for row in labels]))[0]
            if len(np.unique(samples[known])) < FEWEST_SAMPLES:  # levels of a design, not samples
                samples = np.arange(len(labels))
        else:
            names = table.column(group)
            for row in names.index[(names == "") & known][:1]:
                raise InputError(f"{table.origin}, spectrum {row + 1}: {group} is empty.")
            samples = pd.factorize(names.str.casefold())[0]
        return cls(spectra, np.arange(len(table)), labels, samples)[known]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return replace(
            self, rows=self.rows[chosen], labels=self.labels[chosen], samples=self.samples[chosen]
        )

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.labels)

    @property
    def n_samples(self) -> int:
        return len(np.unique(self.samples))

    def chunks(self) -> Iterator[np.ndarray]:
        return self.spectra.chunks(self.rows)

    def checksums(self) -> np.ndarray:
        """Of each spectrum in single precision, as 48 bits, which a float holds exactly."""
        rows = (row for chunk in self.chunks() for row in chunk.astype(np.float32))
        return np.array([int(fingerprint(row)[:12], 16) for row in rows], dtype=float)

    def splits(self, count: int, seed: int) -> Iterator[tuple[Self, Self]]:
        """What is kept and what is left out, for each fold."""
        assigned = folds(self.samples, count, seed, self.known)
        return ((self[assigned != k], self[assigned == k]) for k in np.unique(assigned))


def folds(
    samples: np.ndarray, count: int, seed: int, known: np.ndarray | None = None
) -> np.ndarray:
    """Each row's fold. Samples that have the same labels ``known`` are spread over the folds."""
    _, first, sample = np.unique(samples, return_index=True, return_inverse=True)
    keys = [np.random.default_rng(seed).random(len(first))]
    if known is not None:  # The rarest label is the last key, which sorts first.
        keys += list(known[first].T[np.argsort(-known.sum(axis=0))])
    return np.argsort(np.lexsort(keys))[sample] % count


def spread_rows(samples: np.ndarray, most: int) -> np.ndarray:
    """At most so many rows, taking from every sample in turn."""
    order = np.random.default_rng(0).permutation(len(samples))
    turns = pd.Series(samples[order]).groupby(samples[order]).cumcount().to_numpy()
    return np.sort(order[np.argsort(turns, kind="stable")[:most]])
