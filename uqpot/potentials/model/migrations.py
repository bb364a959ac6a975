"""Brings the content of an earlier potential file to today's version, one version at a time.

Dense tables and a copy of the networks for each element, which earlier versions always hold, are
still valid. So the engines read those files as they are.
"""

import re
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
_RADIAL_FACTOR = re.compile(r"factors(\d+)\.(inner|edges|priors|shared|specific|embedding)")


def _from_1(arrays: Arrays, record: dict[str, Any]) -> None:
    """Version 1 started every core at 0.95 of the closest contact, and did not keep the contact."""
    if "core.closest" in arrays:
        record["closest_contacts"] = arrays["core.closest"] / 0.95


def _from_2(arrays: Arrays, record: dict[str, Any]) -> None:
    """The core keeps its contacts, and a learned descriptor its factors. Fixed functions were
    called "default"."""
    if "core.closest" in arrays:
        if "closest_contacts" not in record:  # A search's ensemble did not keep them.
            _from_1(arrays, record)
        arrays["core.contacts"] = np.array(record.pop("closest_contacts"), float)
    if "descriptor.tables" in arrays:
        arrays["descriptor.intervals"] = np.array([arrays["descriptor.tables"].shape[3] - 3])
    for name in list(arrays):
        if found := _RADIAL_FACTOR.fullmatch(name):
            arrays[found.expand(r"descriptor.radials\1.\2")] = arrays.pop(name)
        elif re.fullmatch(r"factors\d+\.mix", name):  # The descriptor has it too.
            del arrays[name]
    if "settings" in record and dict(record["settings"]).get("descriptor") == "default":
        record["settings"]["descriptor"] = "fixed"


MIGRATIONS = (_from_1, _from_2)


def migrate(arrays: Arrays, record: dict[str, Any], version: int) -> None:
    for step in MIGRATIONS[version - 1 :]:
        step(arrays, record)
