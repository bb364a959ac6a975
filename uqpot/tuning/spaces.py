"""Search spaces, and the training options that a point in one stands for."""

import json
from pathlib import Path
from typing import Any, TypeVar

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from uqpot.errors import InputError, unknown_name
from uqpot.files import read_options
from uqpot.potentials.settings import Settings as PotentialSettings
from uqpot.spectra.settings import SpectralSettings
from uqpot.uq.settings import MethodSettings

Settings = TypeVar("Settings", bound=MethodSettings)
Space = dict[str, Any]  # a list of choices, or {"low", "high", "log"}, for each name
Point = dict[str, Any]  # a choice is held as its JSON, since Optuna takes no lists

# The options that leave the prepared inputs as they are, so that trials can share those.
_TUNABLE = {
    *("hidden", "activation", "skip", "l2", "learning_rate", "schedule", "patience", "members"),
    *("components", "dropout", "kl_weight", "prior_std", "energy_weight", "huber", "optimiser"),
    *("scores", "features", "length_scale", "linear_share", "refine_rate"),
}
_BLOCKS = ("first_block", "second_block")  # each the width of two layers, or 0 for none
_WIDTHS = [2, 4, 8, 16, 32, 64, 128, 256]


def choose_space(name: str, settings: MethodSettings) -> Space:
    """``name`` is "uqpot", "wimer", or a YAML file."""
    if name in ("uqpot", "wimer"):
        return _wimer(settings) if name == "wimer" else _own(settings)
    if not Path(name).is_file():
        raise unknown_name("search space", name, ["uqpot", "wimer", "a YAML file"])
    space = read_options(name)
    if not space:
        raise InputError(f"{name} names no option to search over.")
    known = sorted(_TUNABLE.intersection(type(settings).model_fields))
    for option, given in space.items():
        if option not in known:
            raise unknown_name("option to search over", option, known)
        ends = _distribution(option, given)
        for value in getattr(ends, "choices", None) or (given["low"], given["high"]):
            settings_at(settings, {option: value if isinstance(given, list) else float(value)})
    return space


def distributions(space: Space) -> dict[str, BaseDistribution]:
    return {name: _distribution(name, given) for name, given in space.items()}


def settings_at(base: Settings, point: Point) -> Settings:
    options = {k: json.loads(v) if isinstance(v, str) else v for k, v in point.items()}
    if _BLOCKS[0] in options:
        widths = [options.pop(block) for block in _BLOCKS]
        options["hidden"] = [width for width in widths if width for _ in range(2)]
    return base.changed(**options)


def _distribution(name: str, given: Any) -> BaseDistribution:
    try:
        if isinstance(given, list):
            return CategoricalDistribution([json.dumps(choice) for choice in given])
        if name in ("patience", "members", "components", "scores", "features"):
            return IntDistribution(**given)
        # YAML reads 1e-6, without a decimal point, as text.
        return FloatDistribution(**given | {end: float(given[end]) for end in ("low", "high")})
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(
            f"The space for {name} must be a list, or {{low: A, high: B, log: true}}: {error}"
        ) from None


def _wimer(settings: MethodSettings) -> Space:
    """Table 2 of Wimer et al. An empty first block is the same network as an empty second."""
    space = {
        "activation": ["tanh", "gelu", "leaky-relu", "swish"],
        "l2": _logarithmic(1e-6, 1e-3),
        "first_block": _WIDTHS,
        "second_block": [0, *_WIDTHS],
    }
    return space | _of_method(settings, {"low": 0.1, "high": 0.5})


def _own(settings: MethodSettings) -> Space:
    if isinstance(settings, SpectralSettings):
        space, rate = _for_spectra(settings), "refine_rate"
    else:
        assert isinstance(settings, PotentialSettings)
        space, rate = settings.kind.search_space(settings), "learning_rate"
    if settings.combination.has_own_loss:
        space.setdefault(rate, _logarithmic(2e-4, 5e-3))
    if settings.combination.posterior in ("flipout", "mean-field"):
        space["kl_weight"] = _logarithmic(1e-3, 1)
    return space | _of_method(settings, _logarithmic(0.01, 0.3))


def _for_spectra(settings: SpectralSettings) -> Space:
    scores = {"scores": [10, 20, 40, 80, 150]}
    if settings.network_kind == "random-features":
        shape = {"length_scale": _logarithmic(0.5, 8), "linear_share": {"low": 0, "high": 1}}
        return scores | shape | {"l2": _logarithmic(1e-4, 10)}
    space: Space = {"l2": _logarithmic(0.01, 30), "learning_rate": _logarithmic(1e-4, 3e-2)}
    if settings.network_kind == "dense":
        space |= scores | {"hidden": [[16], [32], [64], [32, 32]]}
    return space


def _of_method(settings: MethodSettings, dropout: dict[str, Any]) -> Space:
    head, posterior = settings.combination
    space: Space = {"components": {"low": 2, "high": 10}} if head == "mixture" else {}
    return space | ({"dropout": dropout} if posterior == "dropout" else {})


def _logarithmic(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True}
