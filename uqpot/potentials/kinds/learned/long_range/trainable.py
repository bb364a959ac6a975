"""The two terms as torch modules. Their passes run on the host, with gradients written out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from uqpot import _native
from uqpot.potentials.data.batches import Batch
from uqpot.potentials.kinds.learned.long_range.sums import Direction, Sums
from uqpot.potentials.terms.long_range import Charges, Dispersion
from uqpot.potentials.terms.term import Term

_FROM_VOIGT = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])
_VOIGT_SHARES = (1 + np.eye(3)) / 2  # A shear is shared between two entries of the matrix.


class Effect(NamedTuple):
    """A term's part of a batch's predictions."""

    energies: Tensor  # (frames,)
    forces: Tensor  # (atoms, 3)
    virials: Tensor  # (frames, 6): the gradient in strain
    gradients: Callable[[Direction], dict[Tensor, Tensor]]  # of a loss, by parameter


def direction_of(by_energy: Tensor, by_forces: Tensor, by_virials: Tensor | None) -> Direction:
    """From a loss's gradients in the three arrays of an ``Effect``."""
    voigt = np.zeros((len(by_energy), 6)) if by_virials is None else _array(by_virials)
    return Direction(_array(by_energy), -_array(by_forces), voigt[:, _FROM_VOIGT] * _VOIGT_SHARES)


class TrainableTerm(nn.Module, ABC):
    @abstractmethod
    def effect(self, batch: Batch) -> Effect: ...

    @abstractmethod
    def frozen(self) -> Term:
        """As the term of a model with this one fit."""

    def penalised(self) -> list[Tensor]:
        """The weights that an L2 penalty acts on."""
        return []


class TrainableCharges(TrainableTerm):
    """``neutral`` projects fixed charges onto those that leave the training frames neutral.
    ``units`` (functions, 3) turn the trained weights into the term's."""

    def __init__(
        self, start: Charges, cutoff: float, neutral: np.ndarray, units: np.ndarray
    ) -> None:
        super().__init__()
        self._start, self._cutoff, self._neutral = start, cutoff, neutral
        self._basis, self._units = start.basis.astype(np.float32), units.astype(np.float32)
        self.fixed = _parameter(start.fixed)
        self.weights = _parameter((start.weights[0] / units).swapaxes(2, 3))

    def penalised(self) -> list[Tensor]:
        return [self.weights]

    def frozen(self) -> Charges:
        fixed = _array(self.fixed) @ self._neutral
        weights = _array(self.weights).swapaxes(2, 3) * self._units
        return Charges(self._start.width, self._start.total, fixed, self._basis, weights[None])

    def effect(self, batch: Batch) -> Effect:
        assert batch.geometry is not None
        geometry, frames = batch.geometry, _array(batch.frame_of_atom)
        elements, sizes = _array(geometry.elements), _array(batch.n_atoms)[frames]
        every = np.indices(self.weights.shape[:2])
        kinds = tuple(every if geometry.occurring is None else _array(geometry.occurring))
        weights = _array(self.weights)[kinds].swapaxes(2, 3) * self._units
        table = self._basis @ weights.reshape(-1, *self._units.shape)
        transfers = _native.Transfers(*map(_array, geometry.pairs), table, self._cutoff)

        def centred(values: np.ndarray) -> np.ndarray:
            return values - np.bincount(frames, values)[frames] / sizes

        fixed = centred(elements @ (self._neutral @ _array(self.fixed)[0]))
        charges = fixed + self._start.total / sizes + transfers.gains()
        sums = Sums(geometry.structures, "coulomb", self._start.width.item(), charges)
        forces, shares = transfers.pull(sums.potentials, geometry.stressed)
        virials = sums.strain_gradients
        if geometry.stressed:
            np.add.at(virials, frames, shares)

        def gradients(direction: Direction) -> dict[Tensor, Tensor]:
            changes = transfers.changes(direction.steps, direction.strains[frames])
            by_charges = sums.source_gradient(direction, changes)
            by_used = self._basis.T @ transfers.table_gradient(by_charges, sums.potentials)
            by_weights = np.zeros(self.weights.shape, np.float32)
            by_used = (by_used * self._units).reshape(weights.shape).swapaxes(2, 3)
            np.add.at(by_weights, kinds, by_used)
            by_fixed = centred(by_charges) @ elements @ self._neutral
            return {
                self.fixed: self.fixed.new_tensor(by_fixed[None]),
                self.weights: self.weights.new_tensor(by_weights),
            }

        like = self.fixed.new_tensor
        return Effect(like(sums.energies), like(sums.forces + forces), like(virials), gradients)


class TrainableDispersion(TrainableTerm):
    """``units`` (elements,) turn the trained numbers into the term's roots."""

    def __init__(self, start: Dispersion, units: np.ndarray) -> None:
        super().__init__()
        self._width, self._units = start.width, units
        self.roots = _parameter(start.roots / units)

    def frozen(self) -> Dispersion:
        return Dispersion(self._width, abs(_array(self.roots)) * self._units)

    def effect(self, batch: Batch) -> Effect:
        assert batch.geometry is not None
        elements, signs = _array(batch.geometry.elements), np.sign(_array(self.roots))
        roots = elements @ self.frozen().roots[0]
        sums = Sums(batch.geometry.structures, "dispersion", self._width.item(), roots)

        def gradients(direction: Direction) -> dict[Tensor, Tensor]:
            by_roots = sums.source_gradient(direction, np.zeros_like(roots)) @ elements
            return {self.roots: self.roots.new_tensor(by_roots * self._units * signs)}

        like = self.roots.new_tensor
        return Effect(
            like(sums.energies), like(sums.forces), like(sums.strain_gradients), gradients
        )


def _parameter(values: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(np.ascontiguousarray(values), dtype=torch.float32))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.numpy(force=True)
