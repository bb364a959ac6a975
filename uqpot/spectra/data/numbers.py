"""Numbers as spreadsheets write them: with a decimal point or comma, and grouped thousands."""

import math
import re
from collections.abc import Iterable

from uqpot.errors import InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "?", "."})
_OTHER = {".": ",", ",": "."}
_PLAIN = {ord("−"): "-"} | {0xFEE0 + ord(each): each for each in "0123456789+-.,"}  # full-width
_FOR_FLOAT = str.maketrans(",dD", ".ee")  # Fortran writes 1.0D-03.
_SPACES = "[ '’\u00a0\u202f]"  # noqa: RUF001
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:(?:[{other}]|{_SPACES})\d{{3}})+|\d+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eE][+-]?\d+|[dD][+-]\d+)?",
        re.ASCII,
    )
    for mark, other in _OTHER.items()
}
_GROUPING = {mark: re.compile(f"[{other}]|{_SPACES}") for mark, other in _OTHER.items()}


def number(cell: str, mark: str) -> float:
    """NaN unless ``cell`` is a finite number whose decimal mark is ``mark``."""
    cell = cell.translate(_PLAIN)
    if not _NUMBER[mark].fullmatch(cell):
        return math.nan
    value = float(_GROUPING[mark].sub("", cell).translate(_FOR_FLOAT))
    return value if math.isfinite(value) else math.nan


def is_number(cell: str) -> bool:
    return any(not math.isnan(number(cell, mark)) for mark in _OTHER)


def with_other_mark(cell: str) -> str:
    return cell.translate(str.maketrans(_OTHER)) if is_number(cell) else cell


def decimal_mark(cells: Iterable[str], usual: str | None) -> str:
    """The mark that the first telling cell has. 1,234 does not tell, and leaves it to ``usual``."""
    doubtful = None
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in _OTHER if not math.isnan(number(cell, mark))]
            if len(marks) == 1:
                return marks[0]
            doubtful = doubtful or (cell if marks else None)
    if doubtful and usual is None:
        raise InputError(
            f"'{doubtful}' may have a decimal mark or grouped thousands, and no other value "
            "tells which. Give --decimal point or --decimal comma"
        )
    return usual or "."
