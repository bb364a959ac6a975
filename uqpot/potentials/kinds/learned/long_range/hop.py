"""The second hop as a torch module. Its passes run on the host's vector kernels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from uqpot import _native
from uqpot.descriptors.shape import Shape
from uqpot.potentials.data.batches import Batch
from uqpot.potentials.kinds.learned.long_range.sums import Direction
from uqpot.potentials.kinds.learned.long_range.trainable import Effect, TrainableTerm
from uqpot.potentials.kinds.learned.radials import RADIAL_FACTORS, Radials, most_similar, shells
from uqpot.potentials.kinds.learned.recipe import Recipe
from uqpot.potentials.terms.second_hop import (
    CHANNELS,
    GATE_INPUTS,
    GATE_UNITS,
    INPUTS,
    NETWORKS,
    UNITS,
    SecondHop,
)
from uqpot.uq.networks import draws
from uqpot.uq.networks.layers import z_scaling

_REACH = 0.8  # of the cutoff
# No function steepens at short range. A collision would otherwise send its neighbours a huge
# message, and the core fades only the two atoms that collide.
_NO_EDGE = 1e-3
_MESSAGE = 0.5  # the first RMS of a message's vector, along one axis
# The largest move in Å, and strain, of the central difference that gives a force's gradient.
_PROBE_MOVE, _PROBE_STRAIN = 0.02, 0.004
_TAPE = GATE_INPUTS, GATE_UNITS, GATE_UNITS, 2 * CHANNELS, INPUTS, UNITS, UNITS  # see HopWork
_SAMPLED_BATCHES = 20


class TrainableHop(TrainableTerm):
    """``arrays`` are those of a fit of ``SecondHop``, but for a readout in ``energy_unit``."""

    gate_scaling: Tensor
    gate_factors: Tensor
    scaling: Tensor

    def __init__(
        self, radials: Radials, reach: float, arrays: dict[str, Tensor], energy_unit: float
    ) -> None:
        super().__init__()
        self.radials, self._reach, self._unit = radials, reach, energy_unit
        self.gate_layer = nn.Parameter(arrays["gate_layer"])
        self.gate_readout = nn.Parameter(arrays["gate_readout"])
        self.layer, self.readout = nn.Parameter(arrays["layer"]), nn.Parameter(arrays["readout"])
        for name in ("gate_scaling", "gate_factors", "scaling"):
            self.register_buffer(name, arrays[name])

    @classmethod
    def random(
        cls, recipe: Recipe, energy_unit: float, sample: Sequence[Batch], generator: torch.Generator
    ) -> Self:
        def normal(rows: int, columns: int) -> Tensor:
            return draws.normal((rows, columns), generator) / (3 * rows) ** 0.5

        shape, n_elements = _shape_of(recipe.shape), len(recipe.shape.elements)
        drawn = Radials.random(recipe._replace(shape=shape), generator)
        radials = Radials(
            shape,
            drawn.inner,
            torch.full_like(drawn.edges, _NO_EDGE),
            drawn.priors,
            shells(CHANNELS).repeat(1, 3) * torch.tensor([1, 1, 0.3]).repeat_interleave(CHANNELS),
            drawn.specific.detach(),
            drawn.embedding.detach(),
            torch.zeros(0),
        )
        gates = torch.cat([normal(GATE_UNITS, 2 * CHANNELS), torch.ones(1, 2 * CHANNELS)])
        arrays = {
            "gate_scaling": torch.tensor([[0.0], [1.0]]).repeat(1, GATE_INPUTS),
            "gate_layer": normal(GATE_INPUTS + n_elements, GATE_UNITS),
            "gate_readout": gates,
            "gate_factors": torch.ones(2 * CHANNELS),
            "scaling": torch.tensor([[0.0], [1.0]]).repeat(1, INPUTS),
            "layer": normal(INPUTS + n_elements, UNITS),
            "readout": normal(UNITS, 1)[:, 0],
        }
        hop = cls(radials, shape.cutoff, arrays, energy_unit)
        hop._standardise([sample[k] for k in range(min(len(sample), _SAMPLED_BATCHES))])
        return hop

    @classmethod
    def thawed(
        cls, term: SecondHop, fit: int, known: tuple[str, ...], recipe: Recipe, energy_unit: float
    ) -> Self:
        """For the elements of ``recipe``. One that is not ``known`` copies a similar one."""
        own = {name: torch.tensor(x, dtype=torch.float32) for name, x in term.fits[fit].items()}
        shape = replace(_shape_of(recipe.shape), cutoff=term.reach.item())
        sources = [most_similar(element, known) for element in shape.elements]
        factors = [*(own[name] for name in RADIAL_FACTORS), torch.zeros(0)]
        radials = Radials(replace(shape, elements=known), *factors)
        for name in ("gate_layer", "layer"):
            weights, biases = own[name].split([len(own[name]) - len(known), len(known)])
            own[name] = torch.cat([weights, biases[sources]])
        own["readout"] /= energy_unit
        radials = radials.extended(recipe._replace(shape=shape), sources)
        return cls(radials, shape.cutoff, own, energy_unit)

    def penalised(self) -> list[Tensor]:
        radials = self.radials
        return [radials.shared, radials.specific, self.gate_layer, self.layer, self.readout]

    def frozen(self) -> SecondHop:
        own = {name: getattr(self.radials, name).numpy(force=True) for name in RADIAL_FACTORS}
        own |= zip(NETWORKS, self._networks(), strict=True)
        return SecondHop(np.array([self._reach]), ({k: v.copy() for k, v in own.items()},))

    def effect(self, batch: Batch) -> Effect:
        assert batch.geometry is not None
        with torch.enable_grad():
            table = self.radials.table(batch.geometry.occurring)
        native, frames = self._native(batch, table), batch.frame_of_atom.numpy(force=True)
        elements, like = batch.geometry.elements, self.readout.new_tensor

        def gradients(direction: Direction) -> dict[Tensor, Tensor]:
            steps, strains = direction.steps, direction.strains[frames]
            size = max(abs(steps).max() / _PROBE_MOVE, abs(strains).max() / _PROBE_STRAIN, 1e-12)
            weights = [(direction.by_energy[frames] + side * size) / 2 for side in (1, -1)]
            ahead, behind = (
                native.gradients(own, side * steps / size, side * strains / size)
                for own, side in zip(weights, (1, -1), strict=True)
            )
            tape = like(np.hstack([ahead[1], behind[1]]))
            gate_inputs, gate_units, gate_errors, gates, inputs, units, errors = tape.split(_TAPE)
            biased = elements.T.repeat(1, 2)
            by_table = like(ahead[0] + behind[0]).view_as(table)
            return self.radials.gradients(table, by_table) | {
                self.gate_layer: torch.cat([gate_inputs, biased]) @ gate_errors.T,
                self.gate_readout: torch.cat([gate_units @ gates.T, gates.sum(1)[None]]),
                self.layer: torch.cat([inputs, biased]) @ errors.T,
                self.readout: units @ like(np.concatenate(weights)) * self._unit,
            }

        energies, forces, virials = native.predict()
        totals = np.add.reduceat(
            np.column_stack([energies, virials]), np.flatnonzero(np.diff(frames, prepend=-1))
        )
        return Effect(like(totals[:, 0]), like(forces), like(totals[:, 1:]), gradients)

    def _networks(self) -> list[np.ndarray]:
        *others, readout = (getattr(self, name).numpy(force=True) for name in NETWORKS)
        return [*others, readout * np.float32(self._unit)]

    def _native(self, batch: Batch, table: Tensor) -> _native.HopBatch:
        geometry = batch.geometry
        assert geometry is not None
        count, occurring = geometry.elements.shape[1], geometry.occurring
        kinds = np.indices((count, count)) if occurring is None else occurring.numpy(force=True)
        first, second = kinds.reshape(2, -1)
        places = np.zeros((count, count), np.int32)
        places[first, second] = range(len(first))
        return _native.HopBatch(
            *(each.numpy(force=True) for each in (*geometry.pairs, geometry.elements.argmax(1))),
            places[second, first],
            [table.flatten(0, 1).numpy(force=True), *self._networks()],
            self._reach,
        )

    @torch.no_grad()
    def _standardise(self, batches: Sequence[Batch]) -> None:
        """The gates' inputs come first, since the messages depend on their scaling."""

        def taped(part: int) -> Tensor:
            tapes = []
            for batch in batches:
                assert batch.geometry is not None
                n, table = len(batch.frame_of_atom), self.radials.table(batch.geometry.occurring)
                still = np.zeros(n), np.zeros((n, 3)), np.zeros((n, 3, 3))
                tapes.append(self._native(batch, table).gradients(*still)[1])
            return self.readout.new_tensor(np.hstack(tapes)).split(_TAPE)[part].T

        self.gate_scaling = torch.stack(z_scaling(own := taped(0)))
        first, second = torch.triu_indices(CHANNELS, CHANNELS)
        squares = own[:, CHANNELS + 1 :: 2][:, first == second].mean(0) / 3
        # Vectors vanish in a perfect crystal, and would then be scaled without limit.
        floor = 1e-4 * own[:, :CHANNELS].square().mean() + 1e-12
        self.gate_factors[CHANNELS:] = _MESSAGE / (squares + floor).sqrt()
        self.scaling = torch.stack(z_scaling(taped(4)))


def _shape_of(local: Shape) -> Shape:
    reach = round(_REACH * local.cutoff, 2)
    return replace(local, cutoff=reach, angular=CHANNELS, radial=2 * CHANNELS)
