"""Fixed symmetry functions, as training sees them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uqpot.descriptors.acsf import ACSF
from uqpot.errors import InputError
from uqpot.optimisers.placement import seeded
from uqpot.potentials.data.batched import sample_of
from uqpot.potentials.data.functions import NEIGHBOURS, choose_functions
from uqpot.potentials.data.survey import elements_of
from uqpot.potentials.fit import readouts
from uqpot.potentials.fit.freezing import recentred
from uqpot.potentials.kinds.base import Kind
from uqpot.potentials.kinds.fixed.batches import FixedSet
from uqpot.potentials.kinds.fixed.freezing import deploy, thawed
from uqpot.potentials.kinds.fixed.network_fit import FixedFitter
from uqpot.potentials.kinds.fixed.options import OWN_VALUES, PRESETS, WIMER_CUTOFFS, FixedOptions
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.options import TrainingOptions
from uqpot.structures.labels import Frame
from uqpot.uq.frozen import FrozenNetwork

_SAMPLED_ATOMS = 16_000
_OWN_ERROR = 0.02  # eV/atom: a smaller shift of the zero of energy is left to the fit


class FixedKind(Kind[FixedOptions, ACSF, FixedSet]):
    name, adjective, trained = "fixed functions", "fixed", ACSF
    presets, own_values = PRESETS, OWN_VALUES
    own_options = tuple(FixedOptions.model_fields.keys() - TrainingOptions.model_fields.keys())
    finishes_on_all_frames, continues_between_rounds = False, True
    batches, fitter = FixedSet, FixedFitter

    def recipe(
        self, frames: Sequence[Frame], options: FixedOptions, start: Parameters | None = None
    ) -> ACSF:
        elements = elements_of(frames)
        if start is None:
            name = "default" if options.descriptor == "fixed" else options.descriptor
            cutoffs = WIMER_CUTOFFS if options.preset == "wimer" else {}
            cutoffs = dict.fromkeys(elements, options.cutoff) if options.cutoff else cutoffs
            neighbours = options.neighbours or NEIGHBOURS
            return choose_functions(frames, name, options.element_blind, neighbours, cutoffs)
        assert isinstance(start.descriptor, ACSF)
        if unknown := set(elements) ^ set(start.descriptor.elements):
            raise InputError(
                "The frames must hold the starting model's elements and no others: "
                f"{', '.join(start.descriptor.elements)}. They differ in "
                f"{', '.join(sorted(unknown))}. Only a learned model can take new elements."
            )
        return start.descriptor

    def adapted(self, start: Parameters, frames: Sequence[Frame]) -> Parameters:
        """With the reference energies of the code that labelled the frames."""
        moved = recentred(start, sample_of(frames, _SAMPLED_ATOMS))
        pairs = zip(start.elements, moved.elements, strict=True)
        shift = max(abs(old.reference_energy - new.reference_energy) for old, new in pairs)
        return moved if shift > _OWN_ERROR else start

    def hidden_layers(self, model: Parameters) -> tuple[int, ...]:
        return tuple(map(len, model.elements[0].networks[0].layers))

    def with_uncertainty(
        self, model: Parameters, frames: Sequence[Frame], options: FixedOptions
    ) -> Parameters:
        """New readout rows are fitted on whitened inputs, and appended to the untouched network."""
        data = FixedSet(self.recipe(frames, options, model), frames, [], options, model)
        potential = thawed(model, 0, data, energy_unit=1.0)
        units = readouts.residuals(potential, data.sample_batches).units
        generator = seeded(options.seed)
        readouts.add_uncertainty(potential, data.sample_batches, options, units[1], generator)
        frozen = [[each.freeze()] for each in potential.networks]
        units = readouts.variance_units(options, units)
        fitted = deploy(data, [potential], [frozen], units, options.combination)

        elements = []
        for old, new in zip(model.elements, fitted.elements, strict=True):
            assert new.novelty is not None
            moved = np.eye(len(old.shift)), old.shift - new.shift
            added = new.networks[0].after(*moved).readout[1:]
            network = replace(old.networks[0], readout=np.vstack([old.networks[0].readout, added]))
            novelty = FrozenNetwork((), (), new.novelty).after(*moved).readout
            elements.append(replace(old, networks=(network,), novelty=novelty))
        return replace(
            fitted, elements=tuple(elements), record=model.record, signatures=model.signatures
        )

    def search_space(self, options: FixedOptions) -> dict[str, Any]:
        return {
            "hidden": [[4], [8], [12], [16], [24], [8, 8], [12, 12]],
            "activation": ["softplus", "tanh", "gelu", "swish"],
            "energy_weight": {"low": 4, "high": 36, "log": True},
        }
