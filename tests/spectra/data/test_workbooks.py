"""Workbooks of several sheets."""

import warnings

import pandas as pd
import pytest
from support.spectra import GRID, simulated

from uqpot import spectra


@pytest.mark.parametrize("more", [False, True])
def test_further_sheets_of_spectra_are_named_and_notes_are_not(tmp_path, more):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name in ["Monday", "Tuesday"][: 1 + more]:
            pd.DataFrame(simulated(5).values, columns=GRID).to_excel(
                book, sheet_name=name, index=False
            )
        pd.DataFrame({"gain": [1.5]}).to_excel(book, sheet_name="Notes")
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        assert len(spectra.read_table(tmp_path / "book.xlsx")) == 5
    assert ["and not Tuesday. " in str(each.message) for each in said] == [True] * more
