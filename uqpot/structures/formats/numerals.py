"""Numbers as Fortran writes them."""

import re
from collections.abc import Iterable

import numpy as np

from uqpot.structures.formats.findings import Malformed

# 1.0D-03, and 1.0-103, where a third digit has pushed out the letter.
_HINT = re.compile(r"[dD+-](?<=[\d.].)[+-]?\d")
_FORTRAN = re.compile(
    r"(?<![\w.+-])([+-]?(?:\d+\.?\d*|\.\d+))[dD]([+-]?\d+)(?![\w.])"
    r"|(?<![\w.+-])([+-]?\d\.\d+)([+-]\d{3})(?![\w.])"
)


def with_e_exponents(text: str) -> str:
    if not _HINT.search(text):
        return text
    return _FORTRAN.sub(lambda found: "e".join(filter(None, found.groups())), text)


def numbers(text: str) -> np.ndarray:
    return np.array([float(word) for word in with_e_exponents(text).split()])


def table(lines: Iterable[str], rows: int, columns: int, what: str) -> np.ndarray:
    found = [numbers(line) for line in lines]
    if len(found) != rows or any(len(row) != columns for row in found):
        raise Malformed(f"expected {rows} line(s) of {columns} number(s) for {what}")
    return np.reshape(found, (rows, columns))
