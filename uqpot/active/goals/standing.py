"""Where a goal stands with one model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase import Atoms


@dataclass(frozen=True)
class Standing:
    """``value`` and ``sigma`` are numbers or lists of them, and NaN if the model cannot yet give
    the result. ``checked`` is the value once labels correct the structures that it rests on. It is
    None where they are too many. ``reason`` says why the goal is not ``met``."""

    aim: float  # the σ to reach
    value: Any = math.nan
    sigma: Any = math.nan
    trusted: bool = False
    reason: str = ""
    checked: Any = None
    unit: str = ""
    # The structures that it rests on and that lack a label, the weightiest first; and others
    # that would teach the model about those.
    anchors: Sequence[Atoms] = field(default=(), repr=False)
    nearby: Sequence[Atoms] = field(default=(), repr=False)

    @property
    def is_narrow(self) -> bool:
        return self.trusted and bool(np.all(np.less_equal(self.sigma, self.aim)))

    @property
    def met(self) -> bool:
        return self.is_narrow and not self.anchors

    def __getitem__(self, name: str) -> Any:
        return self.summary[name]

    @property
    def summary(self) -> dict[str, Any]:
        """As plain data, with None for NaN."""
        numbers = {name: getattr(self, name) for name in ("value", "sigma", "checked")}
        plain = {
            k: v if np.isfinite(np.array(v, float)).all() else None for k, v in numbers.items()
        }
        return plain | {k: getattr(self, k) for k in ("aim", "unit", "trusted", "met", "reason")}

    def __str__(self) -> str:
        if self.summary["sigma"] is None:
            return f"not known: {self.reason}"
        widest = int(np.argmax(self.sigma))
        value, sigma = (np.ravel(each)[widest] for each in (self.value, self.sigma))
        words = f"{value:.5g} ± {sigma:.2g} {self.unit}".rstrip() + f" (goal {self.aim:g})"
        return words + (", met" if self.met else f", but {self.reason}" * bool(self.reason))
