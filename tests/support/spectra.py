"""Simulated spectra: overlapping bands, whose heights are the labels."""

import functools

import numpy as np

from uqpot import spectra
from uqpot.spectra import Table

GRID = np.linspace(1000, 1236, 60)
QUICK = {"features": 48, "scores": 8, "members": 4, "refine_epochs": 4, "preprocessing": "none"}
NOISE = 0.05  # of the labels


def bands(grid, centres, width):
    return np.exp(-(((grid - np.array(centres)[:, None]) / width) ** 2))


def simulated(count, seed=0, shots=1, grid=GRID):
    """A is linear in its band. B saturates its own, which PLS cannot follow."""
    rng = np.random.default_rng(seed)
    amounts = rng.random((count, 3))
    heights = np.column_stack([amounts[:, 0], np.tanh(3 * amounts[:, 1]), amounts[:, 2]])
    labels = (amounts[:, :2] * [1, 10] + rng.normal(0, NOISE, (count, 2))).repeat(shots, axis=0)
    values = (heights @ bands(grid, [1060, 1110, 1170], 35)).repeat(shots, axis=0)
    values += rng.normal(0, 0.002, values.shape)
    names = np.array([f"s{seed}-{k}" for k in range(count)]).repeat(shots)
    return Table.of(values, grid, {"id": names, "A": labels[:, 0], "B": labels[:, 1]})


TRAIN, TEST = simulated(200), simulated(600, seed=1)


def train(table=TRAIN, targets=("A", "B"), **options):
    return spectra.train(table, targets, progress=False, **QUICK | options)


fitted = functools.cache(train)


def cells(table):
    """The header and rows of its CSV file."""
    rows = zip(table.columns.to_numpy(), table.values[table.columns.index], strict=True)
    header = [*table.columns, *(f"{each:g}" for each in table.wavelengths)]
    return [header, *([*own, *map(str, values)] for own, values in rows)]


def text(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def write_ccs(path, wavelengths, shots):
    """In the PDS layout: a commented preamble, then a row for each channel."""
    path.parent.mkdir(parents=True, exist_ok=True)
    names = ["wave", *(f"shot{k + 1}" for k in range(len(shots))), "median", "mean"]
    columns = np.column_stack([wavelengths, shots.T, np.median(shots, 0), shots.mean(0)])
    np.savetxt(path, columns, "%.7g", ", ", header="simulated = yes\n" + ", ".join(names))
