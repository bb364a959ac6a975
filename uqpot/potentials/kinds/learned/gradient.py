"""The gradient of the least-squares loss, written out, since nearly all of training is this."""

import torch
from torch import Tensor

from uqpot.potentials.data.batches import Batch
from uqpot.potentials.fit.least_squares import Weights
from uqpot.potentials.kinds.learned.long_range.trainable import direction_of
from uqpot.potentials.kinds.learned.potential import LearnedPotential, by_frame, expansion_of
from uqpot.uq.networks.slopes import Slopes


@torch.no_grad()
def mean_gradient(
    potential: LearnedPotential, batch: Batch, weights: Weights, at_least: bool = False
) -> tuple[dict[Tensor, Tensor], Tensor]:
    """Of half the sum of the weighted residuals' squares, by parameter. Also gives the sum of the
    force residuals' squares, in which outliers count as little as they do in the gradient.
    With ``at_least``, an energy above its label has no residual."""
    assert batch.geometry is not None
    radials, network, unit = potential.radials, potential.networks[0], potential.energy_unit
    with torch.enable_grad():
        table = radials.table(batch.geometry.occurring)
    expansion = expansion_of(potential.shape, batch, table.detach(), radials.mix.detach())
    found, width = Slopes(network, potential.inputs(batch, expansion.values)), len(potential.scale)
    scale = potential.scale * unit
    seeds = found.slopes[:, :width] * scale
    forces, virials = expansion.pull(seeds, batch.geometry.stressed)
    energies = by_frame(
        batch, found.outputs.addmv_(batch.geometry.elements, potential.offsets, beta=unit)
    )
    effects = [term.effect(batch) for term in potential.terms]
    for effect in effects:
        energies, forces = energies + effect.energies, forces + effect.forces

    of_energy, of_forces, of_stress = weights.of(batch)
    force_errors = (forces - batch.forces.values) * of_forces
    energy_errors = (energies - batch.energy.values) * of_energy
    if at_least:
        energy_errors.clamp_(max=0)
    by_energy = weights.influence(energy_errors) * of_energy
    by_forces, by_virials, by_totals = weights.influence(force_errors), None, None
    if batch.geometry.stressed:
        stress = sum((each.virials for each in effects), by_frame(batch, virials))
        stress = stress / batch.volumes[:, None]
        by_stress = weights.influence((stress - batch.stress.values) * of_stress) * of_stress
        by_totals = by_stress / batch.volumes[:, None]
        by_virials = by_totals[batch.frame_of_atom]

    changes = expansion.push(seeds, by_forces * of_forces, by_virials).mul_(scale)
    changes = torch.nn.functional.pad(changes, (0, len(potential.offsets)))
    layers, by_inputs = found.gradients(by_energy[batch.frame_of_atom] * unit, changes)
    by_table, by_mix = expansion.weight_gradients(by_inputs[:, :width] * potential.scale)
    gradients = radials.gradients(table, by_table)
    gradients |= {dense.weight: own for dense, own in zip(network.dense, layers, strict=True)}
    for effect in effects:
        gradients |= effect.gradients(direction_of(by_energy, by_forces * of_forces, by_totals))
    return gradients | {radials.mix: by_mix}, torch.vdot(
        by_forces.flatten(), force_errors.flatten()
    )
