"""What a starting model decides, whatever the options say, and what it does not."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from uqpot.descriptors.learned import Learned
from uqpot.errors import UqpotWarning
from uqpot.potentials.data.batched import sample_of
from uqpot.potentials.fit.freezing import recentred
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.model.potential import Model
from uqpot.potentials.settings import Settings
from uqpot.structures.labels import Frame

_SAMPLED_ATOMS = 16_000
_OWN_ERROR = 0.02  # eV/atom: a smaller shift is left to the fit
_SHAPING = (
    "cutoff",
    "neighbours",
    "size",
    "hidden",
    "activation",
    "skip",
    "descriptor",
    "element_blind",
)


def decided_by(start: Model, settings: Settings) -> Settings:
    """``settings``, with the starting model's descriptor and network in place of their own."""
    network, stored = start.parameters.elements[0].networks[0], start.info.get("settings", {})
    actual: dict[str, Any] = {name: stored[name] for name in _SHAPING if name in stored}
    actual |= {"cutoff": start.cutoff, "hidden": tuple(map(len, network.layers))}
    if isinstance(start.descriptor, Learned):
        actual.pop("element_blind", None)
        trained = start.parameters.factors[0]  # These layers hold no switch for lone atoms.
        actual["hidden"] = tuple(
            len(trained.get(f"layer{k}", ())) for k in range(len(network.layers))
        )
    unheeded = [
        name
        for name in _SHAPING
        if name in settings.given and not _same(getattr(settings, name), actual.get(name))
    ]
    if unheeded:
        warnings.warn(
            "The starting model decides the descriptor and the network, so these have no effect: "
            f"{', '.join(unheeded)}.",
            UqpotWarning,
            stacklevel=3,
        )
    unknown = {name: Settings.model_fields[name].default for name in unheeded}
    unknown.pop("descriptor", None)  # It also tells the two kinds apart.
    return settings.model_copy(update=unknown | actual)


def on_the_same_zero(start: Parameters, frames: Sequence[Frame]) -> Parameters:
    """With the reference energies of the frames' code. A learned fit finds these by itself."""
    moved = recentred(start, sample_of(frames, _SAMPLED_ATOMS))
    pairs = zip(start.elements, moved.elements, strict=True)
    shift = max(abs(old.reference_energy - new.reference_energy) for old, new in pairs)
    return moved if shift > _OWN_ERROR else start


def _same(given: Any, actual: Any) -> bool:
    if isinstance(given, float) and actual is not None:
        return bool(np.isclose(given, actual))
    return bool(given == actual)
