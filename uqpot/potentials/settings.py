"""Every training option under one name, and the kind of descriptor that the options choose."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import PrivateAttr

from uqpot.errors import InputError
from uqpot.files import PathLike
from uqpot.potentials.kinds.base import Kind
from uqpot.potentials.kinds.fixed.kind import FixedKind
from uqpot.potentials.kinds.fixed.options import FixedOptions
from uqpot.potentials.kinds.learned.kind import LearnedKind
from uqpot.potentials.model.model_file import Parameters

KINDS: tuple[Kind, ...] = LearnedKind(), FixedKind()  # The first is the default.


class Settings(FixedOptions):
    """The shared options, and those of every kind."""

    PRESETS: ClassVar = {name: {} for kind in KINDS for name in kind.presets}

    _named: frozenset[str] = PrivateAttr(frozenset())

    @classmethod
    def resolve(
        cls,
        config: PathLike | None,
        options: dict[str, Any],
        begun_with: Mapping[str, Any] | None = None,
        start: Parameters | None = None,
    ) -> Self:
        """The kind is that of a starting model, or else of the descriptor, or of the preset."""
        named = cls._given(config, options)
        given = {**(begun_with or {}), **named}
        if given.get("descriptor") == "default":
            raise InputError("The descriptor 'default' is now named 'fixed'. Give that name.")
        preset = given.get("preset", "default")
        choosing = (k for n in ("descriptor", "preset") for k in KINDS if k.claims(n, given.get(n)))
        kind = next(choosing, KINDS[0]) if start is None else kind_of(start)
        for other in (each for each in KINDS if each is not kind):
            for name in (name for name, value in given.items() if other.claims(name, value)):
                fault = f"{name}: {given[name]} is for {other.name}"
                if start is not None:
                    raise InputError(f"{fault}, and the starting model has {kind.name}. Drop it.")
                wanted = other.presets.get(preset, other.presets["default"])["descriptor"]
                raise InputError(
                    f"{fault}, and this would train {kind.name}. "
                    f"Drop it, or give the option descriptor: {wanted}."
                )
        settings = cls._of(given, kind.presets[preset])
        settings._named = frozenset(named)
        return settings

    @property
    def kind(self) -> Kind:
        return next(kind for kind in KINDS if kind.claims("descriptor", self.descriptor))

    @property
    def given(self) -> frozenset[str]:
        """The options that the user named."""
        return self._named

    @property
    def unused(self) -> set[str]:
        return {name for kind in KINDS if kind is not self.kind for name in kind.own_options}


def kind_of(model: Parameters) -> Kind:
    return next(kind for kind in KINDS if isinstance(model.descriptor, kind.trained))
