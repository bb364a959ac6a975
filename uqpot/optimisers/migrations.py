"""What a checkpoint or a search was asked to do, brought up to today's format on opening."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from uqpot.files import check_format

FORMAT_VERSION = 3
# Up to version 2, other options chose these.
_ONCE_IMPLIED = ("descriptor", "method", "optimiser")
_ONCE_IMPLIED_WEIGHTS = ("energy_weight", "stress_weight", "energy_size_exponent")
_NEIGHBOURS = {"fast": 28, "default": 46, "accurate": 64}
_LATER_TERMS = ("charges", "dispersion", "second_hop")


class Header(NamedTuple):
    identity: dict[str, Any]  # what must be the same for the work to go on
    begun_with: dict[str, Any]  # options that it keeps unless they are given

    @classmethod
    def read(cls, what: str, stored: Mapping[str, Any], format_name: str) -> "Header":
        version = check_format(what, stored, format_name, FORMAT_VERSION)
        header = cls(dict(stored["identity"]), dict(stored.get("begun_with", {})))
        for migration in (_from_version_1, _from_version_2)[version - 1 :]:
            header = migration(header)
        return header


def _from_version_1(header: Header) -> Header:
    """Spectra had only Adam. The core was off by default, and no weight depends on it."""
    identity = {name: value for name, value in header.identity.items() if name != "zbl"}
    return Header({"optimiser": "adam"} | identity, {})


def _from_version_2(header: Header) -> Header:
    identity = dict(header.identity)
    if identity.get("descriptor") == "default":
        identity["descriptor"] = "fixed"
    is_spectral = "preprocessing" in identity
    if is_spectral and (identity["epochs"] or identity["learning_rate"]):
        identity["optimiser"] = identity["optimiser"] or "adam"
    names = *_ONCE_IMPLIED, *_ONCE_IMPLIED_WEIGHTS
    begun_with = {k: identity[k] for k in names if identity.get(k) is not None}
    # Its weights have none of these terms.
    local: dict[str, Any] = {} if is_spectral else dict.fromkeys(_LATER_TERMS, False)
    if identity.get("descriptor") == "learned" and not identity.get("neighbours"):
        # With these named, a tetrahedral lattice keeps the degree that its weights have.
        local["neighbours"] = _NEIGHBOURS.get(identity.get("preset", ""), _NEIGHBOURS["default"])
        identity.pop("neighbours", None)
    return Header(identity, begun_with | local)
