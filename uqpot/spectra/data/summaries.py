"""Rows that sum up a table, which spreadsheets add among its spectra."""

import re

import numpy as np

from uqpot.errors import warn
from uqpot.spectra.data.numbers import is_number
from uqpot.spectra.data.table import Table

SUMMARY = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|std|stdev"
    r"|std\.? ?dev\.?|standard deviation|min|minimum|max|maximum|count)\s*:?",
    re.IGNORECASE,
)
_COMPARED = 50  # channels


def without_summaries(table: Table, origin: object) -> Table:
    """They are told by their names, and a last row also by being the sum of the rest."""
    names = [
        next((cell for cell in row if cell and not is_number(cell)), "")
        for row in table.columns.to_numpy()
    ]
    found = np.array([bool(SUMMARY.fullmatch(name)) for name in names])
    if found.sum() > max(len(found) / 2, 5) or found.all():
        return table  # A table of means has that word in every row.
    found[-1] |= _ends_in_sum(table)
    if found.any():
        listed = ", ".join(f"{k + 1} ('{names[k]}')" for k in np.flatnonzero(found)[:5])
        warn(f"{origin}: left out {found.sum()} line(s) that sum up the others: {listed}.")
    return table.take(np.flatnonzero(~found))


def _ends_in_sum(table: Table) -> bool:
    step = -(-table.values.shape[1] // _COMPARED)
    values = table.values[:, ::step][table.columns.index].astype(float)
    last = values[-1]
    return len(values) > 3 and last.any() and np.allclose(values[:-1].sum(axis=0), last, 1e-4, 0)
