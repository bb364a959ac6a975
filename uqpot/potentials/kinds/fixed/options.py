"""The options that only fixed functions have, and their presets."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import PositiveInt

from uqpot.potentials.data.functions import NEIGHBOURS
from uqpot.potentials.options import Hardware, TrainingOptions

SIZE = 1500  # weights
_DEFAULTS: dict[str, Any] = {"descriptor": "fixed", "neighbours": NEIGHBOURS, "size": SIZE}
PRESETS = {
    "default": _DEFAULTS,
    "fast": {"descriptor": "fast", "neighbours": 26, "size": 400},
    # One larger network overfits a few hundred frames, where a mean of several does not.
    "accurate": _DEFAULTS
    | {"descriptor": "accurate", "neighbours": 50, "iterations": 24, "method": "ensemble"},
    # Wimer et al., J. Cheminform. 2026, with one architecture from the middle of its search space.
    "wimer": _DEFAULTS
    | {
        "descriptor": "set51",
        "element_blind": True,
        "scaling": "z-score",
        "hidden": (32, 32),
        "activation": "tanh",
        "skip": False,
        "optimiser": "adam",
        "schedule": "plateau",
        "epochs": 1000,
        "learning_rate": 1e-3,
        "l2": 1e-5,
        "energy_weight": 1.0,
        "energy_size_exponent": 0.0,
        "stress_weight": 0.0,
        "members": 10,
        "dropout": 0.1,
        "isotropic": False,
        "prediction": "best",
        "zbl": False,
    },
}
WIMER_CUTOFFS = {"Cu": 4.1, "Ge": 5.6, "Li": 5.2, "Mo": 5.2, "Ni": 3.9, "Si": 5.5, "C": 4.5}
OWN_VALUES = {
    "descriptor": ["fixed", "fast", "accurate", "weighted", "set51", "set30"],
    "optimiser": ["gauss-newton"],
    "preset": ["wimer"],
}


class _Cache(Hardware):
    cache: Path | None = None
    """A folder in which to keep the derivatives of fixed functions."""


class FixedOptions(TrainingOptions, _Cache):
    HARDWARE: ClassVar = _Cache

    element_blind: bool = False
    """Whether fixed functions pool the neighbours' elements, as KLIFF's do."""
    scaling: Literal["whiten", "z-score"] = "whiten"
    """How the values of fixed functions are scaled."""
    iterations: PositiveInt = 30
    """Steps of Gauss-Newton, for fixed functions."""
