"""The potential in torch: a network for each element, applied to a batch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from uqpot.potentials.data.batches import Batch
from uqpot.uq.networks.layers import Noise
from uqpot.uq.networks.network import Network, Outputs
from uqpot.uq.networks.sensitivity import Sensitivity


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
                energies = energy_sets(out) * self.energy_unit
                gradients[element] = _gradients(energies, inputs, training)
            outputs.append(out)
            totals.append((energies[part.in_frame] * part.present[..., None]).sum(1))
        order = torch.cat([part.atoms for part in batch.parts.values()]).argsort()
        return Prediction(
            Outputs(*(torch.cat(field)[order] for field in zip(*outputs, strict=True))),
            torch.stack(totals).sum(0),
            *_forces_and_stress(batch, gradients, order),
        )

    def penalised(self) -> list[Tensor]:
        """The weights that an L2 penalty acts on."""
        return [dense.weight for network in self.networks for dense in network.dense]

    def readout_features(self, batch: Batch) -> Iterator[tuple[int, Tensor, Tensor]]:
        """For each network in use: its index, its atoms, and what its readout reads."""
        for element, part in batch.parts.items():
            yield element, part.atoms, self.networks[element].features(part.inputs)

    @torch.no_grad()
    def jacobian(self, batch: Batch, readout_only: bool) -> Tensor:
        """Of the energies, forces and stress, row after row. Columns go network by network,
        and are in units of ``energy_unit``."""
        n_rows = sum(label.values.numel() for label in (batch.energy, batch.forces, batch.stress))
        columns = []
        for element, network in enumerate(self.networks):
            fitted = [network.readout.weight[0]] if readout_only else network.parameters()
            width = sum(weight.numel() for weight in fitted)
            if element not in batch.parts:
                columns.append(batch.volumes.new_zeros(n_rows, width))
                continue
            part = batch.parts[element]
            assert part.forces is not None
            sensitivity = Sensitivity(network, part.inputs, readout_only)
            no_stress = batch.volumes.new_zeros(batch.stress.values.numel(), width)
            rows = [
                sensitivity.of_values(part.in_frame, part.present),
                sensitivity.of_slopes(*part.forces).flatten(0, 1),
                sensitivity.of_slopes(*part.stress).flatten(0, 1) if part.stress else no_stress,
            ]
            columns.append(torch.cat(rows))
        return torch.cat(columns, dim=1) if len(columns) > 1 else columns[0]


def energy_sets(out: Outputs) -> Tensor:
    """(atoms, sets), as in ``Prediction``."""
    mixed = out.components if out.components.shape[1] > 1 else out.offsets[:, :0]
    others = [each for each in (mixed, out.offsets) if each.shape[1]]
    return torch.cat([out.mean[:, None], *others], 1) if others else out.components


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
