"""Brings the content of an earlier potential file to today's version, one version at a time.

Dense tables and a copy of the networks for each element, which earlier versions always hold, are
still valid. So the engines read those files as they are.
"""

from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def _from_1(arrays: Arrays, record: dict[str, Any]) -> None:
    """Version 1 started every core at 0.95 of the closest contact, and did not keep the contact."""
    if "core.closest" in arrays:
        record["closest_contacts"] = arrays["core.closest"] / 0.95


def _from_2(arrays: Arrays, record: dict[str, Any]) -> None:
    """The core keeps its contacts. An ensemble from a search had none, and counts as version 1."""
    if record.get("settings", {}).get("descriptor") == "default":
        record["settings"]["descriptor"] = "fixed"
    if "closest_contacts" not in record:
        _from_1(arrays, record)
    if "core.closest" in arrays:
        arrays["core.contacts"] = np.array(record.pop("closest_contacts"), float)


MIGRATIONS = (_from_1, _from_2)


def migrate(arrays: Arrays, record: dict[str, Any], version: int) -> None:
    for step in MIGRATIONS[version - 1 :]:
        step(arrays, record)
