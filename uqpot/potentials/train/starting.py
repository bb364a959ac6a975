"""What a starting model decides, whatever the options say."""

from typing import Any

import numpy as np

from uqpot.errors import warn
from uqpot.potentials.model.potential import Model
from uqpot.potentials.settings import Settings

SHAPING = (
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
    stored = start.info.get("settings", {})
    actual: dict[str, Any] = {name: stored[name] for name in SHAPING if name in stored}
    actual |= {"cutoff": start.cutoff, "hidden": settings.kind.hidden_layers(start.parameters)}
    unheeded = [
        name
        for name in SHAPING
        if name in settings.given and not _same(getattr(settings, name), actual.get(name))
    ]
    if unheeded:
        warn(
            "The starting model decides the descriptor and the network, so these have no effect: "
            f"{', '.join(unheeded)}."
        )
    unknown = {name: Settings.model_fields[name].default for name in unheeded}
    unknown.pop("descriptor", None)  # It also tells the two kinds apart.
    if "add_d3" not in settings.given:  # New labels must mean what the earlier ones did.
        actual["add_d3"] = start.added_d3
    return settings.model_copy(update=unknown | actual)


def _same(given: Any, actual: Any) -> bool:
    if isinstance(given, float) and actual is not None:
        return bool(np.isclose(given, actual))
    return bool(given == actual)
