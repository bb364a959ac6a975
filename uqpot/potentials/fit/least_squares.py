"""Fitting the mean energy, forces and stress as a weighted least-squares problem."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from uqpot.potentials.data.batches import Batch
from uqpot.potentials.fit.potential import Prediction, TrainablePotential
from uqpot.potentials.options import Optimisation


@dataclass(frozen=True)
class Weights:
    """What multiplies each residual, relative to a force component's.

    An energy's is ``energy / atoms**size_exponent``; a virial component's is ``stress`` over the
    same power. With ``huber``, a weighted residual counts by its square up to about that size, and
    in proportion beyond it.
    """

    energy: float
    stress: float
    size_exponent: float = 0.5
    huber: float | None = None

    @classmethod
    def given(cls, options: Optimisation) -> "Weights":
        return cls(
            options.energy_weight,
            options.stress_weight,
            options.energy_size_exponent,
            options.huber,
        )

    def of(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """For the energy, forces and stress, shaped like them; 0 where a label is missing."""
        size = batch.n_atoms**-self.size_exponent
        return (
            batch.energy.known * self.energy * size,
            batch.forces.known,
            batch.stress.known * (self.stress * size * batch.volumes)[:, None],
        )

    def residuals(self, batch: Batch, prediction: Prediction) -> list[Tensor]:
        labels = batch.energy, batch.forces, batch.stress
        return [
            self.softened((predicted[..., 0] - label.values) * weight)
            for predicted, label, weight in zip(prediction[1:], labels, self.of(batch), strict=True)
        ]

    def softened(self, residuals: Tensor) -> Tensor:
        """Residuals whose squares are the pseudo-Huber loss."""
        if self.huber is None:
            return residuals
        return residuals * (2 / (1 + (1 + (residuals / self.huber) ** 2).sqrt())).sqrt()

    def influence(self, residuals: Tensor) -> Tensor:
        """The derivative of half a softened residual's square."""
        if self.huber is None:
            return residuals
        return residuals * (residuals / self.huber).square_().add_(1).rsqrt_()

    def softening_slope(self, softened: Tensor) -> Tensor:
        squares = (softened / (self.huber or torch.inf)) ** 2
        return (1 + squares / 4).sqrt() / (1 + squares / 2)


class MeanFit:
    """The least-squares problem of a potential's first output."""

    def __init__(
        self, potential: TrainablePotential, batches: Sequence[Batch], weights: Weights
    ) -> None:
        self._potential, self._batches, self._weights = potential, batches, weights
        self.parameters = list(potential.parameters())

    def residuals(self) -> Iterator[Tensor]:
        for batch in self._batches:
            yield self._residuals(batch)

    def linearised(self, readout_only: bool = False) -> Iterator[tuple[Tensor, Tensor]]:
        """Each batch's residuals and their Jacobian, whose columns go element by element."""
        for batch in self._batches:
            with torch.no_grad():
                residuals, jacobian = self._residuals(batch), self._jacobian(batch, readout_only)
                if self._weights.huber is not None:
                    jacobian *= self._weights.softening_slope(residuals)[:, None]
            yield residuals, jacobian

    def _residuals(self, batch: Batch) -> Tensor:
        parts = self._weights.residuals(batch, self._potential(batch))
        return torch.cat([part.flatten() for part in parts])[self._row_weights(batch) != 0]

    def _row_weights(self, batch: Batch) -> Tensor:
        return torch.cat([weight.flatten() for weight in self._weights.of(batch)])

    def _jacobian(self, batch: Batch, readout_only: bool) -> Tensor:
        weights = self._row_weights(batch)
        jacobian = self._potential.jacobian(batch, readout_only)
        return jacobian.mul_(weights[:, None] * self._potential.energy_unit)[weights != 0]
