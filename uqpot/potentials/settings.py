"""Every training option, its default, and the named presets."""

import warnings
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
)

from uqpot.errors import InputError, UqpotWarning
from uqpot.files import PathLike
from uqpot.structures.formats.type_names import symbols_in
from uqpot.structures.labels import Frame, LabelKeys
from uqpot.structures.readers import Data, read_frames
from uqpot.uq.methods import Method
from uqpot.uq.settings import (
    HardwareOptions,
    MethodSettings,
    ModelOptions,
    OptimiserOptions,
    Options,
)

# What each preset means with fixed functions. A learned descriptor's recipe reads the name.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {"descriptor": "fast", "neighbours": 26, "size": 400},
    # One larger network overfits a few hundred frames, where a mean of several does not.
    "accurate": {
        "descriptor": "accurate",
        "neighbours": 50,
        "iterations": 24,
        "method": "ensemble",
    },
    # Wimer et al., J. Cheminform. 2026, with one architecture from the middle of its search space.
    "wimer": {
        "descriptor": "set51",
        "element_blind": True,
        "scaling": "z-score",
        "hidden": (32, 32),
        "activation": "tanh",
        "skip": False,
        "optimiser": "adam",
        "schedule": "plateau",
        "epochs": 1000,
        "learning_rate": 1e-3,
        "l2": 1e-5,
        "energy_weight": 1.0,
        "energy_size_exponent": 0.0,
        "stress_weight": 0.0,
        "members": 10,
        "dropout": 0.1,
        "isotropic": False,
        "prediction": "best",
        "zbl": False,
    },
}
FIXED_NEIGHBOURS, FIXED_SIZE = 44, 1500
_FIXED = {"descriptor": "default", "neighbours": FIXED_NEIGHBOURS, "size": FIXED_SIZE}
_LEARNED = {"descriptor": "learned", "activation": "swish", "batch_atoms": 200}
# Errors per atom. These go together, so a user who gives one gets the usual values of the others.
_LEARNED_WEIGHTS = {"energy_weight": 120.0, "stress_weight": 8.0, "energy_size_exponent": 1.0}
_ONLY_FIXED = ("iterations", "element_blind", "scaling", "cache")
WIMER_CUTOFFS = {"Cu": 4.1, "Ge": 5.6, "Li": 5.2, "Mo": 5.2, "Ni": 3.9, "Si": 5.5, "C": 4.5}


class Labels(Options):
    """Where the files keep their labels, in which units, and whether to trust them all."""

    units: Literal["bohr-hartree", "angstrom-ev"] | None = None
    """Of n2p2's data files, which do not state them."""
    energy_key: str | None = None
    """The energy's name in the files, if it is unusual."""
    forces_key: str | None = None
    """The forces' name in the files, if it is unusual."""
    stress_key: str | None = None
    """The name of the stress or virial in the files, if it is unusual."""
    stress_unit: str | None = None
    """`ev`, `gpa`, `kbar` or `bar`. Add `-pressure` if compression is positive."""
    type_map: Annotated[tuple[str, ...] | None, BeforeValidator(symbols_in)] = None
    """The element of each atom type, in files that only number them, such as `[Pb, Te]`."""
    every: PositiveInt = 1
    """Of each file, take one frame in so many. Validation frames are all taken."""
    keep_outliers: bool = False
    """Whether to train even on labels that look plainly wrong."""

    @property
    def label_keys(self) -> LabelKeys:
        return LabelKeys(self.energy_key, self.forces_key, self.stress_key, self.stress_unit)

    def read(self, data: Data | list[Frame], whole: bool = False) -> list[Frame]:
        every = 1 if whole else self.every
        return read_frames(data, self.label_keys, self.units, self.type_map, every=every)


class Architecture(ModelOptions):
    """The descriptor and the core, beside the network."""

    descriptor: Literal["learned", "default", "fast", "accurate", "weighted", "set51", "set30"] = (
        "learned"
    )
    """The learned descriptor, or a set of fixed functions."""
    element_blind: bool = False
    """Whether fixed functions pool the neighbours' elements, as KLIFF's do."""
    cutoff: Annotated[float, Field(ge=1, le=12)] | None = None
    """How far an atom sees, in Å."""
    neighbours: Annotated[int, Field(ge=1, le=500)] | None = None
    """How many neighbours of the median atom the cutoff encloses, if no cutoff is given."""
    scaling: Literal["whiten", "z-score"] = "whiten"
    """How the values of fixed functions are scaled."""
    size: Annotated[int, Field(ge=1, le=10**6)] | None = None
    """About how many weights the first layer has. It also picks a learned descriptor's size."""
    zbl: bool = True
    """Whether the model has the repulsive core, and molecules the bound on loose hydrogen."""
    isotropic: bool = True
    """Whether an atom has one force variance. Three would not turn with the structure."""

    @property
    def is_learned(self) -> bool:
        return self.descriptor == "learned"


class Optimisation(OptimiserOptions):
    """The weights of energies, stress and groups in the loss, and the optimiser."""

    energy_weight: PositiveFloat = 12.0
    """The weight of an error in a frame's energy, beside one in a force component. If you set it,
    `stress_weight` or `energy_size_exponent`, the others take their defaults for fixed
    functions."""
    energy_size_exponent: Annotated[float, Field(ge=0, le=1)] = 0.5
    """Errors in energy and virial are divided by the atom count to this power."""
    stress_weight: NonNegativeFloat = 1.0
    """The weight of an error in a frame's virial. 0 leaves stress out."""
    group_weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    """Weights by `config_type`, such as `{Surface: 3}`."""
    huber: PositiveFloat | None = None
    """Force errors above this, in eV/Å, count in proportion and not by their square."""

    optimiser: Literal["soap", "gauss-newton", "adam"] | None = None
    """`gauss-newton` is for fixed functions, and the learned descriptor takes `soap`."""
    iterations: PositiveInt = 30
    """Steps of Gauss-Newton."""
    batch_atoms: PositiveInt = 256
    """Atoms in a batch."""


class Hardware(HardwareOptions):
    """What training may keep in memory and on disk, beside the device."""

    memory_gb: NonNegativeFloat = 4.0
    """The memory that the whole process may take. What does not fit is computed again."""
    cache: Path | None = None
    """A folder in which to keep the derivatives of fixed functions."""


class Settings(Labels, Architecture, Optimisation, Hardware, MethodSettings):
    """The four groups under flat names."""

    PRESETS: ClassVar = PRESETS
    HARDWARE: ClassVar = Hardware

    _version: int = PrivateAttr(2)
    _named: frozenset[str] = PrivateAttr(frozenset())

    @classmethod
    def resolve(
        cls,
        config: PathLike | None,
        options: dict[str, Any],
        learned: bool | None = None,
        version: int = 2,
    ) -> Self:
        """Options win over the config file, and both over the preset. None means unset.

        The options choose the kind of descriptor, unless a starting model's is ``learned`` or not.
        ``version`` 1 gives the defaults of work that was begun in that format.
        """
        given = cls._given(config, options)
        fixing = _fixing(given)
        if given.get("descriptor") == "learned" and fixing:
            name = next(iter(fixing))
            raise InputError(
                f"{name}: {given[name]} is for fixed functions, and the descriptor is learned. "
                "Leave out one of the two."
            )
        if learned and fixing:
            message = (
                f"The starting model is learned, so these have no effect: {', '.join(fixing)}."
            )
            warnings.warn(message, UqpotWarning, stacklevel=3)
        if learned is None:
            learned = given.get("descriptor") == "learned" or (version > 1 and not fixing)
        if learned:
            kept = {k: v for k, v in given.items() if k not in (*fixing, *_ONLY_FIXED)}
            weighs = (
                any(kept.get(name) for name in _LEARNED_WEIGHTS) or "energy_size_exponent" in kept
            )
            method = {"method": _learned_method(given)}
            settings = cls._of(kept, _LEARNED | method | ({} if weighs else _LEARNED_WEIGHTS))
        else:
            defaults = _FIXED | {"zbl": version > 1} | PRESETS[given.get("preset", "default")]
            if given.get("descriptor") == "learned":
                given["descriptor"] = defaults["descriptor"]
            settings = cls._of(given, defaults)
        settings._version, settings._named = version, frozenset(given)
        return settings

    def changed(self, **options: Any) -> Self:
        current = self.model_dump(exclude=set(_ONLY_FIXED) if self.is_learned else None)
        return self.resolve(None, current | options, version=self._version)

    @property
    def given(self) -> frozenset[str]:
        """The options that the user named."""
        return self._named

    @property
    def in_first_format(self) -> bool:
        """Whether this goes on with work that was begun in format version 1, under its rules."""
        return self._version == 1

    @property
    def identity(self) -> dict[str, Any]:
        unused = _ONLY_FIXED if self.is_learned else ()
        return {name: value for name, value in super().identity.items() if name not in unused}

    @property
    def combination(self) -> Method:
        """Members agree in a strained crystal, where their errors remain. A little noise keeps
        such frames from setting the scale of σ for the accurate preset."""
        if (self.preset, self.method, self.head) == ("accurate", "ensemble", None):
            return super().combination._replace(head="noise")
        return super().combination


def _learned_method(given: dict[str, Any]) -> str:
    """A head or a posterior that is given alone is joined to the other half of Laplace."""
    if given.get("preset") == "accurate":
        return "ensemble"
    return "laplace" if given.get("head") or given.get("posterior") else "twin"


def _fixing(given: dict[str, Any]) -> list[str]:
    """The options that only fixed functions have."""
    named = [name for name in _ONLY_FIXED if given.get(name) is not None]
    if given.get("descriptor") == "learned" and given.get("element_blind") is False:
        named.remove("element_blind")
    chosen = {
        "descriptor": given.get("descriptor") not in (None, "learned"),
        "optimiser": given.get("optimiser") == "gauss-newton",
        "preset": given.get("preset") == "wimer",
    }
    return named + [name for name, is_fixed in chosen.items() if is_fixed]
