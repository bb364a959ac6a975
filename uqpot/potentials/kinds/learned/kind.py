"""The learned descriptor, as training sees it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from uqpot.descriptors.learned import Learned
from uqpot.errors import InputError, warn
from uqpot.potentials.data.survey import elements_of
from uqpot.potentials.kinds.base import Kind
from uqpot.potentials.kinds.learned.batches import PairSet
from uqpot.potentials.kinds.learned.joint_fit import LearnedFitter
from uqpot.potentials.kinds.learned.long_range.planning import choose_reach
from uqpot.potentials.kinds.learned.recipe import Recipe, choose_recipe
from uqpot.potentials.kinds.learned.trial import hop_gains
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.options import TrainingOptions
from uqpot.potentials.terms.second_hop import SecondHop
from uqpot.structures.labels import Frame

_DEFAULTS = {
    "descriptor": "learned",
    "method": "twin",
    "activation": "swish",
    "batch_atoms": 200,
    "energy_weight": 120.0,
    "stress_weight": 8.0,
    "energy_size_exponent": 1.0,
}
# The recipe also reads the preset's name.
_PRESETS = dict.fromkeys(("default", "fast", "accurate"), _DEFAULTS)
_OWN_VALUES: dict[str, list[Any]] = {
    "descriptor": ["learned"],
    "charges": [True],
    "dispersion": [True],
    "second_hop": [True],
}


class LearnedKind(Kind[TrainingOptions, Recipe, PairSet]):
    name, adjective, trained = "the learned descriptor", "learned", Learned
    presets, own_values = _PRESETS, _OWN_VALUES
    finishes_on_all_frames = True
    # A fresh fit has the cutoff, the size and the σ of the data as it is now.
    continues_between_rounds = False
    batches, fitter = PairSet, LearnedFitter

    def recipe(
        self, frames: Sequence[Frame], options: TrainingOptions, start: Parameters | None = None
    ) -> Recipe:
        recipe = self._local_recipe(frames, options, start)
        inner = float(recipe.edges.min())
        recipe = recipe._replace(reach=choose_reach(frames, recipe.shape, inner, options, start))
        if options.second_hop != "auto":
            return recipe._replace(second_hop=options.second_hop)
        if start is not None:
            return recipe._replace(second_hop=any(isinstance(t, SecondHop) for t in start.terms))
        wanted = options.preset == "accurate" and hop_gains(recipe, frames, options)
        return recipe._replace(second_hop=wanted)

    def choices(self, recipe: Recipe) -> str:
        terms = [name for name in ("charges", "dispersion") if getattr(recipe.reach, name)]
        terms += ["a second hop"] * recipe.second_hop
        return f" Beyond the cutoff: {' and '.join(terms)}." if terms else ""

    def distils(self, recipe: Recipe, options: TrainingOptions) -> bool:
        is_wanted = options.preset == "accurate" and options.combination.posterior == "twin"
        return is_wanted and not recipe.second_hop and not recipe.molecular

    def _local_recipe(
        self, frames: Sequence[Frame], options: TrainingOptions, start: Parameters | None
    ) -> Recipe:
        if start is None:
            return choose_recipe(frames, options)
        descriptor, elements = start.descriptor, elements_of(frames)
        assert isinstance(descriptor, Learned)
        if lost := [element for element in descriptor.elements if element not in elements]:
            warn(f"The frames hold no {', '.join(lost)}, so the new model will not either.")
        recipe = choose_recipe(frames, options, descriptor.cutoff)
        return recipe._replace(shape=replace(descriptor.shape, elements=elements))

    def adapted(self, start: Parameters, frames: Sequence[Frame]) -> Parameters:
        return start  # The fit finds the frames' zero of energy by itself.

    def hidden_layers(self, model: Parameters) -> tuple[int, ...]:
        # Unlike the deployed layers, the trained ones hold no switch for lone atoms.
        depth = len(model.elements[0].networks[0].layers)
        return tuple(len(model.factors[0].get(f"layer{k}", ())) for k in range(depth))

    def with_uncertainty(
        self, model: Parameters, frames: Sequence[Frame], options: TrainingOptions
    ) -> Parameters:
        raise InputError("A learned model gets its σ in training. Train on with --start.")

    def search_space(self, options: TrainingOptions) -> dict[str, Any]:
        weight = options.energy_weight
        return {
            "hidden": [[16], [32], [16, 16], [32, 32], [64, 32], [64, 64]],
            "activation": ["softplus", "tanh", "gelu", "swish"],
            "energy_weight": {"low": weight / 3, "high": weight * 3, "log": True},
            "learning_rate": {"low": 3e-3, "high": 3e-2, "log": True},
        }
