"""The potential in torch: learned radial functions, and one network that all elements share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from uqpot.descriptors.learned import Shape
from uqpot.descriptors.native_expansion import NativeExpansion
from uqpot.descriptors.plain_expansion import PlainExpansion
from uqpot.devices import CUDA_LIBRARY
from uqpot.potentials.data.batches import Batch
from uqpot.potentials.fit.potential import Prediction, TrainablePotential, energy_sets
from uqpot.potentials.kinds.learned.long_range.trainable import TrainableTerm
from uqpot.potentials.kinds.learned.radials import Radials
from uqpot.uq.networks.layers import Noise, activated, with_bias, z_scaling
from uqpot.uq.networks.network import Network

Expansion = NativeExpansion | PlainExpansion
# By device. A uqpot that was built without CUDA trains on a GPU in plain torch.
EXPANSIONS: dict[str, type[Expansion]] = {"cpu": NativeExpansion}
if CUDA_LIBRARY.exists():
    EXPANSIONS["cuda"] = NativeExpansion


class LearnedPotential(TrainablePotential):
    """The network reads the values' z-scores, and then the atom's element as a one-hot row."""

    shift: Tensor
    scale: Tensor
    offsets: Tensor  # added to the energy of an atom of each element

    def __init__(
        self,
        shape: Shape,
        radials: Radials,
        network: Network,
        energy_unit: float,
        terms: Sequence[TrainableTerm] = (),
    ) -> None:
        super().__init__([network], energy_unit)
        self.shape, self.radials = shape, radials
        self.terms, self._registered_terms = list(terms), nn.ModuleList(terms)
        self.register_buffer("shift", torch.zeros(shape.width))
        self.register_buffer("scale", torch.ones(shape.width))
        self.register_buffer("offsets", torch.zeros(len(shape.elements)))

    @torch.no_grad()
    def standardise(self, batches: Iterable[Batch]) -> None:
        values = torch.cat([self.expand(batch).values.detach() for batch in batches])
        self.shift, self.scale = z_scaling(values)

    @torch.no_grad()
    def recentre(self, batches: Iterable[Batch]) -> None:
        """Move the offsets as little as will take the mean errors out of the energies."""
        rows = []
        for batch in batches:
            assert batch.geometry is not None
            errors = batch.energy.values - self(batch).energies[:, 0]
            both = torch.column_stack([by_frame(batch, batch.geometry.elements), errors])
            rows.append(both * (batch.energy.known / batch.n_atoms.sqrt())[:, None])
        table = torch.cat(rows).double().nan_to_num(0, 0, 0)
        self.offsets += torch.linalg.pinv(table[:, :-1], rtol=1e-4) @ table[:, -1]

    def penalised(self) -> list[Tensor]:
        return [*super().penalised(), self.radials.shared, self.radials.specific, self.radials.mix]

    def expand(self, batch: Batch) -> Expansion:
        assert batch.geometry is not None
        table = self.radials.table(batch.geometry.occurring)
        return expansion_of(self.shape, batch, table, self.radials.mix)

    def forward(self, batch: Batch, generator: torch.Generator | None = None) -> Prediction:
        training, expansion = torch.is_grad_enabled(), self.expand(batch)
        noise = generator and Noise(generator, batch.frame_of_atom, len(batch.n_atoms))
        with torch.enable_grad():
            values = expansion.values if training else expansion.values.detach().requires_grad_()
            out = self.networks[0](self.inputs(batch, values), noise)
            energies = energy_sets(out) * self.energy_unit
            seeds = [
                torch.autograd.grad(total, values, None, True, training)[0]
                for total in energies.sum(0)
            ]
        assert batch.geometry is not None
        n_whole = energies.shape[1] - out.offsets.shape[1]  # The others are departures.
        is_whole = torch.arange(energies.shape[1]) < n_whole
        energies = energies.addmm(batch.geometry.elements, self.offsets[:, None] * is_whole)
        energies, (forces, stress) = (
            by_frame(batch, energies),
            self._pulled(batch, expansion, seeds),
        )
        for effect in (term.effect(batch) for term in self.terms):  # Only the mean fit trains them.
            energies = energies + effect.energies[:, None] * is_whole
            forces = forces + effect.forces[..., None] * is_whole
            stress = stress + (effect.virials / batch.volumes[:, None])[..., None] * is_whole
        return Prediction(out, energies, forces, stress)

    def readout_features(self, batch: Batch) -> Iterator[tuple[int, Tensor, Tensor]]:
        inputs = self.inputs(batch, self.expand(batch).values)
        yield 0, torch.arange(len(inputs)), self.networks[0].features(inputs)

    @torch.no_grad()
    def jacobian(self, batch: Batch, readout_only: bool) -> Tensor:
        assert readout_only, "Gauss-Newton needs fixed functions"
        expansion, network = self.expand(batch), self.networks[0]
        features = with_bias(network.features(self.inputs(batch, expansion.values)))
        # Each way takes a pass over the pairs for each of what it goes by.
        is_small = 3 * int(batch.n_atoms.max()) < features.shape[1] / 2
        slopes = (self._by_coordinate if is_small else self._by_feature)(batch, expansion)
        constant = features.shape[1] - slopes.shape[1]
        return torch.cat([by_frame(batch, features), pad(slopes, (0, constant))])

    def inputs(self, batch: Batch, values: Tensor) -> Tensor:
        assert batch.geometry is not None
        return torch.cat([(values - self.shift) * self.scale, batch.geometry.elements], dim=1)

    def _by_feature(self, batch: Batch, expansion: Expansion) -> Tensor:
        """The forces, and then the stress, of each feature that follows the positions."""
        network, width = self.networks[0], self.shape.width
        skip = network.skip or not network.activations
        with torch.enable_grad():
            values = expansion.values.detach().requires_grad_()
            features = network.features(self.inputs(batch, values))
            totals = features[:, : features.shape[1] - skip * (width + len(self.offsets))].sum(0)

        def seeds() -> Iterator[Tensor]:
            for row in torch.eye(len(totals)):
                yield torch.autograd.grad(totals, values, row, retain_graph=True)[0]
            for row in self.scale.diag()[: skip * width]:
                yield row.expand_as(values).contiguous()

        return torch.cat([each.flatten(0, 1) for each in self._pulled(batch, expansion, seeds())])

    def _by_coordinate(self, batch: Batch, expansion: Expansion) -> Tensor:
        """The same rows. One pass moves the nth coordinate of every frame, or strains them all."""
        frames, atoms = batch.frame_of_atom, torch.arange(len(batch.frame_of_atom))
        coordinates = 3 * (atoms - torch.searchsorted(frames, frames))[:, None] + torch.arange(3)
        moves = one_hot(coordinates).to(self.scale).unbind(2)
        strains = torch.eye(6)[:, None].repeat(1, len(atoms), 1).to(self.scale)
        changes = [expansion.changes(each.contiguous(), None) for each in moves]
        assert batch.geometry is not None
        if batch.geometry.stressed:
            changes += [expansion.changes(0 * moves[0], each) for each in strains]
        network, hidden = self.networks[0], self.inputs(batch, expansion.values)
        tangents = direct = torch.stack(changes, 1).mul_(self.scale)
        for dense, name in zip(network.dense, network.activations, strict=False):
            hidden, slopes, _ = activated(name, dense(hidden))
            tangents = tangents @ dense.weight[:, : tangents.shape[2]].T * slopes[:, None]
        read = [tangents, direct] if network.skip else [tangents]
        totals = torch.cat([by_frame(batch, each) for each in read], dim=2)
        forces, virials = totals[frames[:, None], coordinates], totals[:, len(moves) :]
        stress = pad(virials, (0, 0, 0, 6 - virials.shape[1])) / batch.volumes[:, None, None]
        return torch.cat([forces.flatten(0, 1), stress.flatten(0, 1)])

    def _pulled(
        self, batch: Batch, expansion: Expansion, seeds: Iterable[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Forces (atoms, 3, sets) and stress (frames, 6, sets), which is zero if unlabelled."""
        assert batch.geometry is not None
        forces, virials = zip(
            *(expansion.pull(each, batch.geometry.stressed) for each in seeds), strict=True
        )
        if batch.geometry.stressed:
            stress = by_frame(batch, torch.stack(virials, 2)) / batch.volumes[:, None, None]
        else:
            stress = batch.volumes.new_zeros(len(batch.volumes), 6, len(forces))
        return torch.stack(forces, 2), stress


def expansion_of(shape: Shape, batch: Batch, table: Tensor, mix: Tensor) -> Expansion:
    assert batch.geometry is not None
    kind = EXPANSIONS.get(table.device.type, PlainExpansion)
    shape = replace(shape, elements=shape.elements[: len(table)])  # A kernel only counts them.
    return kind(shape, batch.geometry.pairs, table, mix)


def by_frame(batch: Batch, rows: Tensor) -> Tensor:
    totals = rows.new_zeros(len(batch.n_atoms), *rows.shape[1:])
    return totals.index_add(0, batch.frame_of_atom, rows)
