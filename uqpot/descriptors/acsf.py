"""A set of symmetry functions, and its evaluation by the native engine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from ase.data import atomic_numbers

from uqpot import _native
from uqpot.descriptors.base import Descriptor, PairJacobian
from uqpot.descriptors.functions import (
    BY_NUMBER,
    CUTOFF_SHAPES,
    KINDS,
    RADIAL_KINDS,
    WINDOWS,
    Function,
)
from uqpot.descriptors.presets import build_preset
from uqpot.errors import InputError, unknown_name

if TYPE_CHECKING:
    import torch
    from ase import Atoms


@dataclass(frozen=True)
class ACSF(Descriptor):
    """Symmetry functions for some elements.

    An atom's values are its element's functions in the order given, padded with zeros to ``width``.
    Each row of ``weights`` holds a factor for each element, on the terms of such a neighbour.
    """

    kind = "fixed"

    elements: tuple[str, ...]
    functions: tuple[Function, ...]
    cutoff_shape: str = "cosine"
    cutoff_alpha: float = 0.0
    weights: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        for element in self.elements:
            if element not in atomic_numbers or self.elements.count(element) > 1:
                raise InputError(f"'{element}' is not an element's symbol, or is listed twice.")
        if self.cutoff_shape not in CUTOFF_SHAPES:
            raise unknown_name("cutoff shape", self.cutoff_shape, CUTOFF_SHAPES)
        if any(len(row) != len(self.elements) for row in self.weights):
            raise InputError("Each row of weights needs one number for each element.")
        if self.weights and not self.element_blind:
            raise InputError("Functions with element weights name no neighbours.")
        self._kernel()

    @classmethod
    def preset(
        cls,
        name: str,
        elements: Sequence[str],
        cutoff: float,
        *,
        element_blind: bool = False,
        shortest: float | None = None,
    ) -> ACSF:
        """``default``, ``fast``, ``accurate``, ``weighted``, ``set51`` or ``set30``.

        ``element_blind`` pools neighbours as KLIFF does. uqpot's own sets start their shells at
        ``shortest``, the shortest common distance in Å.
        """
        span = 0.35 * cutoff if shortest is None else shortest, cutoff
        functions, weights = build_preset(name, tuple(elements), span, element_blind)
        return cls(tuple(elements), functions, weights=weights)

    @classmethod
    def from_arrays(cls, elements: Sequence[str], arrays: Mapping[str, np.ndarray]) -> ACSF:
        """The inverse of ``arrays``."""
        stored = arrays.get("weights", ()) if arrays["element_blind"] else ()
        functions, weights = [], tuple(map(tuple, np.asarray(stored).tolist()))
        names = (*elements, BY_NUMBER)
        for row in arrays["functions"].tolist():
            kind = KINDS[int(row[1]) - 1]
            channels = tuple(map(int, row[2 : 2 + _n_neighbours(kind)]))
            named = () if arrays["element_blind"] else tuple(names[k] for k in channels)
            function = Function(kind, elements[int(row[0])], named, *row[4:])
            if kind.startswith("compact"):
                function = _unpacked(function)
            functions.append(replace(function, weightings=channels) if weights else function)
        shape, alpha = (arrays[name].item() for name in ("cutoff_shape", "cutoff_alpha"))
        return cls(tuple(elements), tuple(functions), CUTOFF_SHAPES[int(shape)], alpha, weights)

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The set as a model file holds it."""
        arrays = {
            "functions": self._table,
            "element_blind": self.element_blind,
            "cutoff_shape": CUTOFF_SHAPES.index(self.cutoff_shape),
            "cutoff_alpha": self.cutoff_alpha,
            **({"weights": self._weights} if self._weights else {}),
        }
        return {name: np.array(values, float, ndmin=1) for name, values in arrays.items()}

    @cached_property
    def _weights(self) -> tuple[tuple[float, ...], ...]:
        """As the engine takes them: where functions pool elements, the atomic numbers."""
        if any(BY_NUMBER in function.neighbours for function in self.functions):
            return (tuple(atomic_numbers[element] for element in self.elements),)
        return self.weights

    @cached_property
    def element_blind(self) -> bool:
        return not any(function.neighbours for function in self.functions)

    @cached_property
    def cutoff(self) -> float:
        """The longest cutoff, in Å."""
        return max(function.cutoff for function in self.functions)

    @cached_property
    def reaches(self) -> tuple[float, ...]:
        """The longest cutoff of each element."""
        return tuple(
            max(f.cutoff for f in self.functions if f.centre == each) for each in self.elements
        )

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of functions of each element."""
        return tuple(sum(f.centre == element for f in self.functions) for element in self.elements)

    @property
    def width(self) -> int:
        return max(self.sizes)

    @property
    def summary(self) -> str:
        kinds = Counter(f.kind for f in self.functions if f.centre == self.elements[0])
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        if all(kind.startswith("compact") for kind in kinds):
            return counts
        return f"{counts}, with a {self.cutoff_shape} cutoff"

    @cached_property
    def _table(self) -> np.ndarray:
        """The functions as the engine and the model file hold them: (functions, 11)."""
        return np.array([self._row(function) for function in self.functions]).reshape(-1, 11)

    def _kernel(self, double_precision: bool = True, threads: int = 0) -> _native.Descriptor:
        return _native.Descriptor(*self._definition, double_precision, threads)

    def values(self, atoms: Atoms, *, threads: int = 0) -> np.ndarray:
        """(atoms, width), in double precision. ``threads`` 0 uses every core."""
        return self._kernel(threads=threads).values(self.neighbour_list(atoms))

    def jacobian(self, atoms: Atoms, *, threads: int = 0) -> PairJacobian:
        """Values and derivatives, in double precision. ``threads`` 0 uses every core."""
        found = self.neighbour_list(atoms)
        values, centres, sites, derivatives = self._kernel(threads=threads).jacobian(found)
        owners = found.owners
        positions = atoms.positions[owners] + found.shifts @ atoms.cell.array
        vectors = positions[sites] - positions[centres]
        return PairJacobian(values, centres, owners[sites], vectors, derivatives)

    def torch(
        self, numbers: np.ndarray, positions: torch.Tensor, cell: torch.Tensor, pbc: Sequence[bool]
    ) -> torch.Tensor:
        """The values as a torch operation, differentiable in ``positions`` and ``cell``.

        A loss on forces can be differentiated with respect to whatever follows the descriptor.
        Second derivatives with respect to positions raise an error.
        """
        from uqpot.descriptors.autograd import describe  # It imports torch.

        return describe(self, numbers, positions, cell, pbc)

    @cached_property
    def _definition(self) -> tuple[np.ndarray, int, bool, int, float, list[float]]:
        shape, weights = CUTOFF_SHAPES.index(self.cutoff_shape), np.ravel(self._weights).tolist()
        return (
            self._table,
            len(self.elements),
            self.element_blind,
            shape,
            self.cutoff_alpha,
            weights,
        )

    def _row(self, f: Function) -> list[float]:
        if f.kind not in KINDS:
            raise unknown_name("symmetry function", f.kind, KINDS)
        for element in (f.centre, *(each for each in f.neighbours if each != BY_NUMBER)):
            if element not in self.elements:
                raise unknown_name("element", element, self.elements)
        if not self.element_blind and len(f.neighbours) != _n_neighbours(f.kind):
            raise InputError(f"{f} must name {_n_neighbours(f.kind)} neighbour element(s).")
        if len(f.weightings) != (needed := _n_neighbours(f.kind) * bool(self.weights)):
            raise InputError(f"{f} must name {needed} weighting(s).")
        channels = [*map((*self.elements, BY_NUMBER).index, f.neighbours), *f.weightings, 0, 0][:2]
        if f.kind.startswith("compact"):
            f = _packed(f)
        numbers = [f.cutoff, f.eta, f.shift, f.zeta, f.lambda_, f.second_eta, f.second_shift]
        return [self.elements.index(f.centre), KINDS.index(f.kind) + 1.0, *channels, *numbers]


def _n_neighbours(kind: str) -> int:
    return 1 if kind in RADIAL_KINDS else 2


def _packed(f: Function) -> Function:
    """A compact function, with its own parameters in the columns that it has no other use for."""
    if f.window not in WINDOWS:
        raise unknown_name("window", f.window, WINDOWS)
    if len(f.angles) != (needed := 0 if f.kind in RADIAL_KINDS else 2):
        raise InputError(f"{f} must have {needed} angles.")
    left, right = f.angles or (0.0, 0.0)
    shape = CUTOFF_SHAPES.index(f.window)
    return replace(f, eta=shape, second_eta=f.asymmetric, zeta=left, lambda_=right)


def _unpacked(f: Function) -> Function:
    return Function(
        f.kind,
        f.centre,
        f.neighbours,
        f.cutoff,
        shift=f.shift,
        window=CUTOFF_SHAPES[int(f.eta)],
        asymmetric=bool(f.second_eta),
        angles=() if f.kind in RADIAL_KINDS else (f.zeta, f.lambda_),
    )
