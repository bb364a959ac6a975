"""The elements of formats that only number their atom types."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ase.data import atomic_numbers

from uqpot.structures.formats.findings import Malformed
from uqpot.structures.formats.kinds import text_of

TYPE_MAP = "type_map.raw"


def symbols_in(given: Sequence[str] | str | None) -> Sequence[str] | None:
    """Of a list, or of text such as "Pb,Te" or "Pb Te"."""
    return given.replace(",", " ").split() if isinstance(given, str) else given


def names_for(listed: Sequence[str] | None, given: Sequence[str] | None) -> Sequence[str] | None:
    """A set's own list, unless that holds placeholders such as dpdata's Type_0."""
    return listed if listed and (set(listed) <= atomic_numbers.keys() or not given) else given


def names_beside(path: Path) -> Sequence[str] | None:
    file = path.with_name(TYPE_MAP)
    return symbols_in(text_of(file)) if file.exists() else None


def symbols_of(types: np.ndarray, names: Sequence[str] | None, tool: str) -> list[str]:
    """Types count from 0."""
    if names is None or not all(0 <= each < len(names) for each in types):
        raise Malformed(
            f"{tool} numbers its atom types, here up to {max(types, default=0)}, and does not name "
            f"them all. List the elements from type 0 on, as in --type-map Si,C, or in {TYPE_MAP} "
            "beside it"
        )
    symbols = [names[each] for each in types]
    for symbol in set(symbols).difference(atomic_numbers):
        raise Malformed(
            f"'{symbol[:20]}' in {TYPE_MAP} is not an element's symbol. Give --type-map"
        )
    return symbols
