"""n2p2's keyword file and its tables of numbers."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from uqpot.errors import InputError
from uqpot.structures.formats.sets.n2p2 import Line, read_lines


class InputFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[str, list[Line]] = defaultdict(list)
        for line in read_lines(path):
            self._lines[line.keyword].append(line)

    def has(self, keyword: str) -> bool:
        return bool(self._lines[keyword])

    def lines(self, keyword: str) -> list[Line]:
        return self._lines[keyword]

    def line(self, keyword: str) -> Line:
        """A keyword that must be given, and with one meaning."""
        if not self.has(keyword):
            raise InputError(f"{self.path} has no '{keyword}' line.")
        first, *repeats = self._lines[keyword]
        for repeat in repeats:
            if repeat.words != first.words:
                raise repeat.error(f"it contradicts line {first.position}")
        return first

    def number(self, keyword: str, default: float) -> float:
        return self.line(keyword).number(0) if self.has(keyword) else default


def read_numbers(path: Path, n_columns: int, n_rows: int, what: str) -> np.ndarray:
    """The leading columns of a table that must have ``n_rows``."""
    lines = [line._replace(words=[line.keyword, *line.words]) for line in read_lines(path)]
    if len(lines) != n_rows:
        raise InputError(f"{path} has {len(lines)} rows, but input.nn calls for {n_rows} {what}.")
    return np.array([[line.number(k) for k in range(n_columns)] for line in lines])
