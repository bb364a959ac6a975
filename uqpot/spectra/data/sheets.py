"""The cells of a CSV file or an Excel sheet, as rows of text."""

import csv
import gzip
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from uqpot.errors import InputError, warn
from uqpot.spectra.data.numbers import is_number

EXCEL = (".xlsx", ".xlsm")
HEAD = 200  # rows, from which a file's form is judged
_FEWEST_NUMBERS = 100  # in a sheet that may hold spectra, and not just notes on them
_DELIMITERS = "\t;|, "  # A comma may be a decimal mark, and a space part of a name.


class Sheet(NamedTuple):
    rows: Iterator[list[str]]  # stripped, and without the empty ones
    decimal: str | None  # what its kind of file implies


def open_sheet(path: Path) -> Sheet:
    if path.suffix.lower() in EXCEL:
        return Sheet(_filled(_excel_rows(path)), ".")
    lines = _lines(path)
    head = list(islice((line for line in lines if line.strip()), HEAD))
    delimiter = next((each for each in _DELIMITERS if _splits(head, each)), ",")
    rows = csv.reader(chain(head, lines), delimiter=delimiter, skipinitialspace=True)
    return Sheet(_filled(rows), "." if delimiter == "," else None)


@contextmanager
def foreign_faults(kind: str) -> Iterator[None]:
    """Around another library's reader, which a damaged file can make raise anything."""
    try:
        yield
    except Exception as error:
        raise InputError(f"It is damaged, or is not {kind} ({error})") from None


def _lines(path: Path) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield from file
    except UnicodeDecodeError:
        raise InputError("It is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx") from None


def _splits(lines: list[str], delimiter: str) -> bool:
    """Whether it sets numbers apart in most of the last lines, which are data and not titles."""
    rows = csv.reader(lines[len(lines) // 2 :][-9:], delimiter=delimiter, skipinitialspace=True)
    counts = [sum(is_number(cell.strip()) for cell in row[-500:]) for row in rows]
    return statistics.median_high(counts or [0]) >= 2


def _excel_rows(path: Path) -> Iterator[list[str]]:
    import openpyxl

    with path.open("rb") as file, foreign_faults("an Excel workbook"):
        first, *others = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in first, *others:
            sheet.reset_dimensions()  # Some writers state them wrongly.
        unread = [sheet.title for sheet in others if _count_numbers(sheet) >= _FEWEST_NUMBERS]
        for row in first.iter_rows(values_only=True):
            yield ["" if cell is None else str(cell) for cell in row]
    if unread:
        warn(
            f"Only the first sheet of {path} is read, and not {', '.join(unread)}. To use those "
            "too, save each as a file in one folder, and name the folder."
        )


def _count_numbers(sheet: Any) -> int:
    rows = sheet.iter_rows(max_row=HEAD, values_only=True)
    return sum(isinstance(cell, int | float) for row in rows for cell in row)


def _filled(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    return filter(any, ([cell.strip() for cell in row] for row in rows))
