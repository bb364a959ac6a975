"""The potential in torch: a network for each element, applied to a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from uqpot.potentials.batches import Batch
from uqpot.uq.layers import Noise
from uqpot.uq.network import Network, Outputs


class Prediction(NamedTuple):
    """The last axis of ``energies``, ``forces`` and ``stress`` holds the mean, then any mixture
    components, then any offsets."""

    atoms: Outputs  # the networks' outputs, in the batch's order of atoms
    energies: Tensor  # (frames, sets)
    forces: Tensor  # (atoms, 3, sets)
    stress: Tensor  # (frames, 6, sets)


class TrainablePotential(nn.Module):
    """Energies are the networks' outputs times ``energy_unit``, in eV."""

    def __init__(self, networks: Sequence[Network], energy_unit: float) -> None:
        super().__init__()
        self.networks = list(networks)
        self._registered = nn.ModuleList(networks)
        self.energy_unit = energy_unit

    def forward(self, batch: Batch, generator: torch.Generator | None = None) -> Prediction:
        """With a ``generator``, each frame sees its own draw of dropout masks or weights."""
        training = torch.is_grad_enabled()
        outputs, totals, gradients = [], [], {}
        for element, part in batch.parts.items():
            noise = generator and Noise(generator, batch.frame_of_atom[part.atoms])
            with torch.enable_grad():
                inputs = part.inputs.detach().requires_grad_()
                out: Outputs = self.networks[element](inputs, noise)
                mixed = out.components if out.components.shape[1] > 1 else out.offsets[:, :0]
                energies = torch.cat([out.mean[:, None], mixed, out.offsets], 1) * self.energy_unit
                gradients[element] = _gradients(energies, inputs, training)
            outputs.append(out)
            totals.append((energies[part.in_frame] * part.present[..., None]).sum(1))
        order = torch.cat([part.atoms for part in batch.parts.values()]).argsort()
        return Prediction(
            Outputs(*(torch.cat(field)[order] for field in zip(*outputs, strict=True))),
            torch.stack(totals).sum(0),
            *_forces_and_stress(batch, gradients, order),
        )


def _forces_and_stress(
    batch: Batch, gradients: dict[int, Tensor], order: Tensor
) -> tuple[Tensor, Tensor]:
    if batch.products:
        return batch.products.contract(gradients, order)
    first = next(iter(gradients.values()))
    forces, stress = (
        first.new_zeros(*label.values.shape, first.shape[1])
        for label in (batch.forces, batch.stress)
    )
    for element, part in batch.parts.items():
        if part.forces:
            forces = forces + part.forces.contract(gradients[element])
        if part.stress:
            stress = stress + part.stress.contract(gradients[element])
    return forces, stress


def _gradients(energies: Tensor, inputs: Tensor, training: bool) -> Tensor:
    """(centres, sets, inputs)"""
    columns = [
        torch.autograd.grad(total, inputs, retain_graph=True, create_graph=training)[0]
        for total in energies.sum(0)
    ]
    return torch.stack(columns, dim=1)
