"""Which cells of a line name channels, and whether that line can be a table's axis."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uqpot.errors import InputError
from uqpot.spectra.data.numbers import decimal_mark, is_number, number

FEWEST = 3
AXIS = re.compile(r"#?\s*(wave|wvl|wl\b|wn\b|lambda|λ|nm\b|1/cm|cm-1|raman|frequency)", re.I)
INDEX = re.compile(r"#?\s*(pixel|pix\b|px\b|index|idx|channel|point|band|no\b|unnamed)", re.I)
_UNIT = r"[\s_.]*[(\[]?(?:nm|[µμu]m|cm\^?[-−.]1|cm⁻¹|1/cm|Å|k?ev|thz|ppm)[)\].]?"
_NAME = re.compile(rf"(\D*?)(\d+(?:[.,]\d+)?)({_UNIT}|\D*)", re.I)
_WITH_UNIT = re.compile(f"{_UNIT}$", re.I)
# What stands before the numbers of channels, and not before those of samples.
_PREFIX = re.compile(
    r"(x|v|w|wl|wv|wvl|wn|wave\w*?|lambda|λ|nm|cm|ch|channel|band|px|pixel|abs|nir|mir|spc)[\W_]*",
    re.I,
)


class Channels(NamedTuple):
    cells: dict[int, str]  # the number in each channel's name, by its place in the line
    affix: str = ""  # what else their names hold

    @property
    def values(self) -> np.ndarray:
        mark = decimal_mark(self.cells.values(), ".")
        return np.array([number(cell, mark) for cell in self.cells.values()])

    @property
    def is_ordered(self) -> bool:
        """Nearly so: the ranges of two spectrometers may overlap."""
        return len(self.cells) >= FEWEST and bool(abs(np.sign(np.diff(self.values)).mean()) > 0.9)

    @property
    def is_even(self) -> bool:
        """Whether most lie at about one spacing, in whichever order they are listed."""
        steps = np.diff(np.sort(self.values))
        usual = np.median(steps)
        return bool(usual > 0 and np.mean(np.abs(steps - usual) <= 0.25 * usual) >= 0.8)

    @property
    def is_count(self) -> bool:
        values = self.values
        return self.is_ordered and values[0] in (0, 1) and bool((np.diff(values) == 1).all())

    @property
    def may_be_samples(self) -> bool:
        """As s1, s2 and s3 may be."""
        return bool(self.affix) and not (
            _PREFIX.fullmatch(self.affix) or _WITH_UNIT.search(self.affix)
        )


def families(line: Sequence[str]) -> list[Channels]:
    """The sets of names that differ only in a number, as X400 and X402 do. The largest is first."""
    found: dict[str, dict[int, str]] = defaultdict(dict, {"": {}})
    for k, cell in enumerate(line):
        if is_number(bare := _WITH_UNIT.sub("", cell)):
            found[""][k] = bare
        elif name := _NAME.fullmatch(cell):
            found[(name[1] + name[3]).lower()][k] = name[2]
    sets = [Channels(cells, affix) for affix, cells in found.items()]
    return sorted(sets, key=lambda each: -len(each.cells))


def channels_of(line: Sequence[str]) -> Channels:
    return families(line)[0]


def find_header(lines: Sequence[Sequence[str]]) -> int:
    """The line that names the channels. One of pixel numbers may stand before it."""
    for k, line in enumerate(lines):
        own = channels_of(line)
        if len(own.cells) < FEWEST:
            continue
        below = [each for each in lines[k + 1 : k + 12] if each != line]
        after = channels_of(below[0]) if below else own
        is_index = own.is_count or any(map(INDEX.match, line[:2]))
        if (
            is_index
            and own.is_ordered
            and after is not own
            and _is_axis(below[0], after, below[1:])
        ):
            continue
        is_named = own.affix or any(map(AXIS.match, line[: min(own.cells)]))
        if not is_named and _is_data(own, below):
            raise InputError(
                f"The first line of numbers, '{', '.join(line[:4])[:60]}', looks like data, and "
                "no line before it names the channels. Each name must hold a wavelength, as in "
                "400, 400 nm or X400"
            )
        return k
    raise InputError(
        "No row or column of it names the channels. Their names must be numbers: wavelengths"
    )


def _is_axis(line: Sequence[str], own: Channels, below: Sequence[Sequence[str]]) -> bool:
    if not own.is_ordered:
        return False
    return any(map(AXIS.match, line[:2])) or (own.is_even and not _resembles(own, below))


def _is_data(own: Channels, below: Sequence[Sequence[str]]) -> bool:
    if not below or (own.is_even and (own.is_ordered or len(own.cells) >= 10)):
        return False
    if _resembles(own, below):
        return True
    return not own.is_ordered and not ((own.values > 0).all() and _is_apart(own, below))


def _numbers(own: Channels, below: Sequence[Sequence[str]]) -> np.ndarray:
    cells = [[line[k] if k < len(line) else "" for k in own.cells] for line in below]
    mark = decimal_mark((cell for line in cells for cell in line), ".")
    return np.array([[number(cell, mark) for cell in line] for line in cells])


def _resembles(own: Channels, below: Sequence[Sequence[str]]) -> bool:
    """Whether it is as near to the lines below as they are to one another."""
    rows = _numbers(own, below)
    if len(rows) == 0 or not (known := np.isfinite(rows).all(axis=0)).any():
        return False
    rows, values = rows[:, known], own.values[known]
    nearest = np.abs(rows - values).mean(axis=1).min()
    if own.is_ordered and rows.size >= 10:  # Wavelengths may chance to be as large as the counts.
        others = np.abs(np.sign(np.diff(rows)).mean(axis=1)) > 0.9
        if not others.any():
            return False
    spread = np.abs(rows - rows[0]).mean(axis=1).max()
    return bool(nearest <= max(3 * spread, 0.3 * np.abs(values).mean() * (len(rows) < 3)))


def _is_apart(own: Channels, below: Sequence[Sequence[str]]) -> bool:
    """Whether it has not even the shape of the lines below, as a brighter spectrum would."""
    rows = _numbers(own, below)
    shape = np.nan_to_num(rows).mean(axis=0)
    shape, values = shape - shape.mean(), own.values - own.values.mean()
    return bool(shape @ values <= 0.8 * np.linalg.norm(shape) * np.linalg.norm(values))
