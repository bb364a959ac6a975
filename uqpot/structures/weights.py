"""The weights that MACE's and GPUMD's files give a frame and its labels."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from uqpot.errors import InputError

_KEY = re.compile(r"(?:config_)?(?:(energy|force|stress|virial)s?_)?weight", re.IGNORECASE)


class Weights(NamedTuple):
    """Factors on a frame's terms of the loss."""

    energy: float = 1.0
    forces: float = 1.0
    stress: float = 1.0


def weights_of(info: Mapping[str, Any], has_virial: bool) -> Weights:
    """The frame's weight times each label's own."""
    given: dict[str, float] = {}
    for key, value in info.items():
        if found := _KEY.fullmatch(str(key)):
            weight = _checked(key, value)
            if given.setdefault((found[1] or "frame").lower(), weight) != weight:
                raise InputError(f"'{key}' disagrees with another key for the same weight.")
    # MACE writes a weight of 0 for whichever of stress and virial a frame lacks.
    first, second = ("virial", "stress") if has_virial else ("stress", "virial")
    own = (
        given.get("energy", 1.0),
        given.get("force", 1.0),
        given.get(first, given.get(second) or 1),
    )
    return Weights(*(given.get("frame", 1.0) * each for each in own))


def unused_weights(names: set[str], info: Mapping[str, Any]) -> set[str]:
    """Those of a frame's keys and columns that look like weights, and are none of the above."""
    like = {name for name in names if re.search("weight|^w_(energy|forces)$", name.lower())}
    return {name for name in like if not (name in info and _KEY.fullmatch(name))}


def _checked(key: str, value: Any) -> float:
    try:
        weight = float(value)
    except (TypeError, ValueError):
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise InputError(f"'{key}' is {value!s:.40}. A weight is one number, of 0 or more.")
    return weight
