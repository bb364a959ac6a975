"""The losses that descent minimises, for every head and posterior, and a watch on them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from uqpot.optimisers.placement import seeded
from uqpot.potentials.data.batched import TrainingSet
from uqpot.potentials.data.batches import Batch
from uqpot.potentials.fit.least_squares import Weights
from uqpot.potentials.fit.potential import Prediction, TrainablePotential
from uqpot.uq.networks.losses import gaussian_nll, mixture_nll, mixture_variance

_VARIANCE_FLOOR = 1e-3  # of the typical variance, where members' spread vanishes by symmetry


@dataclass(frozen=True)
class Objective:
    """Summed over a batch's frames.

    Without variances or offsets: half the weighted squares of all the residuals over
    ``noise``. With them, a likelihood of forces and energy replaces the force squares, and the
    energy squares remain as the term that keeps a variance from excusing a poor mean.
    """

    potential: TrainablePotential
    weights: Weights
    noise: float  # the variance that scales the squares
    units: tuple[float, float]  # of the energy and force variance outputs

    def __call__(self, batch: Batch, generator: torch.Generator | None) -> Tensor:
        return self.of(batch, self.potential(batch, generator))

    def of(self, batch: Batch, prediction: Prediction) -> Tensor:
        energy, forces, stress = self.weights.residuals(batch, prediction)
        squares = (energy.square().sum() + stress.square().sum()) / self.noise
        atoms = prediction.atoms
        if atoms.variances.shape[2] == 0 and atoms.offsets.shape[1] == 0:
            return (squares + forces.square().sum() / self.noise) / 2
        return squares + self._force_nll(batch, prediction) + self._energy_nll(batch, prediction)

    def _force_nll(self, batch: Batch, prediction: Prediction) -> Tensor:
        """A mixture for each atom. Its components differ as the forces of their energies do, and
        their mean is the exact gradient of the mixed energy."""
        atoms, n_offsets = prediction.atoms, prediction.atoms.offsets.shape[1]
        errors = self.weights.softened(prediction.forces[..., 0] - batch.forces.values)[:, None]
        n_components = atoms.log_weights.shape[1]
        if n_components > 1:
            components = prediction.forces[..., 1 : 1 + n_components].mT
            mean = (atoms.log_weights.exp()[..., None] * components).sum(1, keepdim=True)
            errors = errors + components - mean
        variances = atoms.variances[..., 1:] if atoms.variances.shape[2] else errors.new_zeros(())
        variances = (variances + _VARIANCE_FLOOR * bool(n_offsets)) * self.units[1]
        if n_offsets:
            variances = variances + prediction.forces[..., -n_offsets:].square().sum(-1)[:, None]
        return mixture_nll(errors, variances, atoms.log_weights) @ batch.forces.known[:, 0] ** 2

    def _energy_nll(self, batch: Batch, prediction: Prediction) -> Tensor:
        """The total of independent atomic energies, as a Gaussian with its mean and variance."""
        atoms, n_offsets = prediction.atoms, prediction.atoms.offsets.shape[1]
        variances = batch.n_atoms * _VARIANCE_FLOOR * self.units[0]
        if atoms.variances.shape[2]:
            means = atoms.components * self.potential.energy_unit
            each = mixture_variance(
                means, atoms.variances[..., 0] * self.units[0], atoms.log_weights
            )
            variances = variances.index_add(0, batch.frame_of_atom, each)
        if n_offsets:
            variances = variances + prediction.energies[:, -n_offsets:].square().sum(-1)
        errors = prediction.energies[:, 0] - batch.energy.values
        return gaussian_nll(errors, variances) @ batch.energy.known**2


class Watcher:
    """An objective on the watched frames, and their errors in words."""

    def __init__(self, objective: Objective, data: TrainingSet) -> None:
        self._objective, self._batches, self._errors = objective, data.watched, ""
        self._kind = "validation" if data.validates else "training"

    @torch.no_grad()
    def loss(self) -> float:
        same_draws, rows = seeded(0), []
        for batch in self._batches.quickly():
            prediction = self._objective.potential(batch, same_draws)
            energy = (prediction.energies[:, 0] - batch.energy.values) / batch.n_atoms
            forces = prediction.forces[..., 0] - batch.forces.values
            sums = [self._objective.of(batch, prediction), batch.n_atoms.sum()]
            for errors, known in (
                (forces, batch.forces.known > 0),
                (energy, batch.energy.known > 0),
            ):
                sums += [(errors.square() * known).sum(), known.sum()]
            rows.append(torch.stack(sums))
        totals = torch.stack(rows).double().sum(0)
        loss, forces, energy = (totals[::2] / totals[1::2]).tolist()
        self._errors = f"{1e3 * forces**0.5:.1f} meV/Å, {1e3 * energy**0.5:.2f} meV/atom"
        return loss

    def latest(self) -> str:
        return f"{self._kind} error {self._errors}"

    def measured(self) -> str:
        self.loss()
        return self.latest()
