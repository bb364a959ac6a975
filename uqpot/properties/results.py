"""One property, as it is printed."""

from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from uqpot.properties.task import Axes

_OF_DYNAMICS = "temperature", "sigma_model", "sigma_sampling"


class Curves(NamedTuple):
    axes: Axes
    value: np.ndarray  # (x, lines)
    sigma: np.ndarray


class Property(NamedTuple):
    name: str
    unit: str
    value: float  # NaN if a relaxation or a run failed
    sigma: float
    trusted: bool
    group: str
    note: str
    frames: list[Atoms]  # one list for all the properties of a task
    curves: Curves | None
    temperature: float | None = None  # K
    sigma_model: float | None = None
    sigma_sampling: float | None = None

    @property
    def is_dynamic(self) -> bool:
        return self.sigma_sampling is not None

    def as_json(self) -> dict[str, Any]:
        left_out = "frames", "curves", *(() if self.is_dynamic else _OF_DYNAMICS)
        plain = {k: v for k, v in self._asdict().items() if k not in left_out}
        plain |= {k: None for k, v in plain.items() if isinstance(v, float) and not np.isfinite(v)}
        if self.curves is not None:
            axes, value, sigma = self.curves
            plain["curves"] = axes._asdict() | {"value": value.tolist(), "sigma": sigma.tolist()}
        return plain
