"""The second hop: an energy of what an atom's neighbours tell it of their own surroundings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from uqpot.potentials.terms.term import Term

# As in csrc/core/hop/weights.hpp.
CHANNELS, GATE_UNITS, UNITS = 8, 16, 32
GATE_INPUTS, INPUTS = (n * (n + 2) for n in (CHANNELS, 2 * CHANNELS))
NETWORKS = (
    "gate_scaling",
    "gate_layer",
    "gate_readout",
    "gate_factors",
    "scaling",
    "layer",
    "readout",
)


@dataclass(frozen=True, eq=False)
class SecondHop(Term):
    """Each channel holds a number and a vector, written together as four numbers.

    With u the direction of a neighbour within ``reach``, and P, Q and S three radial functions for
    each channel and ordered pair of elements, an atom's own moments are the sum of P (1, u). A
    small network turns their invariants into its message m: a number, and its own vector times a
    gate. From its neighbours it receives the sum of Q (m · (1, u)) (1, u) + S m. A second network
    turns the invariants of its own and the received channels into an energy.
    """

    name = "second_hop"

    reach: np.ndarray  # (1,), in Å
    fits: tuple[dict[str, np.ndarray], ...]  # the fields of RadialFactors, and NETWORKS

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        named = {f"{k}.{name}": own[name] for k, own in enumerate(self.fits) for name in own}
        return named | {"reach": self.reach}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        fits: dict[int, dict[str, np.ndarray]] = {}
        for key, values in arrays.items():
            fit, dot, name = key.partition(".")
            if dot:
                fits.setdefault(int(fit), {})[name] = values
        return cls(arrays["reach"], tuple(fits[k] for k in range(len(fits))))

    @property
    def info(self) -> dict[str, Any]:
        return {"second_hop_reach": self.reach.item()}

    def of_fits(self, fits: Sequence[int]) -> Self:
        return replace(self, fits=tuple(self.fits[k] for k in fits))

    def joined(self, others: Sequence[Self]) -> Self:
        return replace(self, fits=tuple(own for each in (self, *others) for own in each.fits))

    def lone_energy(self, fit: int, element: int) -> float:
        own = {name: values.astype(float) for name, values in self.fits[fit].items()}
        shift, scale = own["scaling"]
        sums = own["layer"][INPUTS + element] - (shift * scale) @ own["layer"][:INPUTS]
        swish = sums * (1 + np.tanh(sums / 2)) / 2
        return float(swish @ own["readout"])
