"""The operations that a space group's name or number may stand for."""

import re
import warnings
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from ase.cell import Cell

from uqpot.structures.formats.findings import Malformed

_STRAINED = 0.01  # of the metric, by which a rounded cell may break its symmetry
_HALL_SETTINGS = 530
# ICSD writes S for origin choice 1, and Z, for Zentrum, for choice 2. The cell tells H from R.
_ORIGIN = r"(?:\s*:\s*|\s+O|\s*\(?origin(?: choice)?\s*)([12])\)?$|\s*([SZ])$"
_AXES = r"(?<=^R)(.*?)\s*:?\s*(?:H|R|HR|RH|\(?(?:hexagonal|rhombohedral) axes\)?)$"


class Setting(NamedTuple):
    name: str
    operations: np.ndarray  # (n, 3, 4): a rotation, and then a translation
    standard: bool = True  # false for other axes, which a bare number does not usually mean

    def fits(self, cell: Cell) -> bool:
        metric, turns = cell.array @ cell.array.T, self.operations[..., :3]
        change = turns.transpose(0, 2, 1) @ metric @ turns - metric
        return bool((np.abs(change) < _STRAINED * np.outer(cell.lengths(), cell.lengths())).all())

    def holds(self, operations: np.ndarray) -> bool:
        return _keys(operations) <= _keys(self.operations)

    @property
    def is_group(self) -> bool:
        turns, shifts = self.operations[..., :3], self.operations[..., 3:]
        products = turns[:, None] @ self.operations
        products[..., 3:] += shifts[:, None]
        return self.holds(products.reshape(-1, 3, 4))


def listed(triplets: Iterable[str]) -> Setting:
    """From operations such as ``-x+1/2, y, z``."""
    import gemmi

    found = []
    for each in triplets:
        try:
            found.append(gemmi.Op(each))
        except (RuntimeError, ValueError):
            raise Malformed(f"'{each:.40}' is not a symmetry operation") from None
    return Setting("the listed operations", _array(found))


def of_hall_symbol(symbol: str) -> list[Setting]:
    import gemmi

    try:
        operations = gemmi.symops_from_hall(symbol.replace(";", " "))
    except (RuntimeError, ValueError):
        return []
    return [Setting(f"Hall symbol {symbol}", _array(operations))]


def named(name: str, origin: str = "") -> list[Setting]:
    """Every setting that goes by this Hermann-Mauguin symbol. ``origin`` is 1, 2 or unstated."""
    name = " ".join(name.split())
    if suffix := re.search(_ORIGIN, name, re.I):
        origin = suffix[1] or str("SZ".index(suffix[2].upper()) + 1)
        name = name[: suffix.start()]
    key = _bare(re.sub(_AXES, r"\1", name, flags=re.I))
    groups = _tabulated()
    found = [group for group in groups if key in _spellings(group)]
    if not found and (group := _by_other_name(name, key)):
        found = [each for each in groups if each.hm == group.hm]
    # A short monoclinic symbol means that b is the unique axis, unless the file shows otherwise.
    usual = [each for each in found if each.monoclinic_unique_axis() == "b"] or found
    return [_setting(each, each in usual) for each in found if _has_origin(each, origin)]


def numbered(number: int, origin: str = "") -> list[Setting]:
    found = [each for each in _tabulated() if each.number == number and _has_origin(each, origin)]
    return [_setting(each, each.hm == found[0].hm) for each in found]


@cache
def _tabulated() -> list[Any]:
    import gemmi

    return list(gemmi.spacegroup_table())


def _has_origin(group: Any, origin: str) -> bool:
    return origin not in ("1", "2") or group.ext not in ("1", "2") or group.ext == origin


def _bare(name: str) -> str:
    return re.sub(r"[\s_()~]", "", name).lower()


def _spellings(group: Any) -> set[str]:
    short = re.sub(r" 1\b", "", group.hm) if group.crystal_system_str() == "monoclinic" else ""
    return {_bare(group.hm), _bare(short or group.hm)}


def _by_other_name(name: str, key: str) -> Any:
    """gemmi knows the old symbols, such as Fd3m, and spglib the full ones."""
    import gemmi
    import spglib

    if group := gemmi.find_spacegroup_by_name(name) or gemmi.find_spacegroup_by_name(key):
        return group
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of how spglib reports failure
        for number in range(1, _HALL_SETTINGS + 1):
            known: Any = spglib.get_spacegroup_type(number)
            if key == _bare(known.international_full):
                return gemmi.find_spacegroup_by_ops(gemmi.symops_from_hall(known.hall_symbol))
    return None


def _setting(group: Any, standard: bool) -> Setting:
    return Setting(group.xhm(), _array(group.operations()), standard)


def _array(operations: Iterable[Any]) -> np.ndarray:
    return np.array([each.float_seitz() for each in operations])[:, :3]


def _keys(operations: np.ndarray) -> set[bytes]:
    whole = np.rint(operations * 24).astype(int)  # Translations are multiples of 1/24.
    whole[..., 3] %= 24
    return {each.tobytes() for each in whole}
