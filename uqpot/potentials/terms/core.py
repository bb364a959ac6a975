"""The ZBL core: where it starts, and a check that it wins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from ase import Atoms
from ase.symbols import symbols2numbers

from uqpot.errors import warn
from uqpot.potentials.terms.term import Term

if TYPE_CHECKING:
    from uqpot.descriptors.base import Neighbourhood
    from uqpot.potentials.model.potential import Model
    from uqpot.potentials.options import TrainingOptions
    from uqpot.structures.labels import Frame

# Shares of a pair's closest contact. The core's taper is steep, and σ knows nothing of it, so it
# starts as far in as the network can be left alone. At any of these it is zero on all the data.
_MARGINS = (0.8, 0.85, 0.9, 0.95)
# The shares at which a dimer is tested: from just inside the data to where the core dominates.
_SCAN = np.linspace(0.85, 0.35, 26)


@dataclass(frozen=True, eq=False)
class Core(Term):
    name = "core"

    atomic_numbers: np.ndarray  # (elements,)
    contacts: np.ndarray  # (elements, elements), in Å: the shortest distances in the data
    closest: np.ndarray  # the same shape: the core acts inside these

    def __post_init__(self) -> None:
        if self.contacts.shape != self.closest.shape or not (self.contacts > 0).all():
            raise ValueError("its closest contacts are not a distance for each pair of elements")

    @property
    def info(self) -> dict[str, Any]:
        return {"closest_contacts": self.contacts.tolist()}

    @classmethod
    def planned(
        cls,
        descriptor: Neighbourhood,
        frames: Sequence[Frame],
        settings: TrainingOptions,
        start: tuple[Sequence[str], Self] | None,
    ) -> Self | None:
        """Before any fit, if the settings ask for it. ``start`` holds the elements and the core
        of a starting model, whose contacts count too."""
        from uqpot.potentials.terms.contacts import shortest_contacts  # It imports the readers.

        if not settings.zbl:
            return None
        contacts = shortest_contacts(descriptor, frames, 1)[..., 0]
        if start is not None:
            common = np.intersect1d(descriptor.elements, start[0], return_indices=True)[1:]
            new, old = (np.ix_(indices, indices) for indices in common)
            contacts[new] = np.minimum(contacts[new], start[1].contacts[old])
        return cls(np.array(symbols2numbers(descriptor.elements)), contacts, _MARGINS[0] * contacts)

    def adapted_to(self, model: Model) -> Self:
        """Each pair's core starts at the least margin at which its dimer repels all the way in."""
        closest, pairs = _MARGINS[0] * self.contacts, self._pairs()
        for margin in _MARGINS[1:]:
            forces = self._dimer_forces(model.with_term(replace(self, closest=closest)), pairs)
            if not len(pairs := pairs[forces.min(axis=1) <= 0]):
                break
            a, b = pairs.T
            closest[a, b] = closest[b, a] = margin * self.contacts[a, b]
        return replace(self, closest=closest)

    def check(self, model: Model) -> None:
        """A hole is a distance at which a dimer has less energy than where its scan began."""
        pairs, symbols = self._pairs(), model.elements
        inside = self._dimer_forces(model, pairs).cumsum(axis=1) <= 0
        holes = [
            f"{symbols[a]}-{symbols[b]} at {_SCAN[own][0] * self.contacts[a, b]:.2f} Å"
            for (a, b), own in zip(pairs, inside, strict=True)
            if own.any()
        ]
        if holes:
            listed = ", ".join(holes[:5]) + ", and more" * (len(holes) > 5)
            warn(f"A lone pair attracts despite the core: {listed}. Add dimers to the data.")

    def _pairs(self) -> np.ndarray:
        return np.column_stack(np.triu_indices(len(self.contacts)))

    def _dimer_forces(self, model: Model, pairs: np.ndarray) -> np.ndarray:
        """(pairs, scan): a repulsion is positive. The dimers lie far apart in one structure."""
        lengths = np.outer(self.contacts[*pairs.T], _SCAN).ravel()
        grid = np.indices((int(np.cbrt(len(lengths))) + 1,) * 3).reshape(3, -1).T
        positions = np.repeat(2 * model.cutoff * grid[: len(lengths)], 2, axis=0).astype(float)
        positions[1::2, 2] += lengths
        numbers = self.atomic_numbers[np.repeat(pairs, len(_SCAN), axis=0).ravel()].astype(int)
        forces = model.predict(Atoms(numbers=numbers, positions=positions), ["forces"])["forces"]
        return forces[1::2, 2].reshape(len(pairs), -1)
