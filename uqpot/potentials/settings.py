"""Every training option, its default, and the named presets."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from uqpot.errors import InputError, unknown_name
from uqpot.files import PathLike, read_options
from uqpot.potentials.least_squares import Weights
from uqpot.structures.labels import LabelKeys
from uqpot.uq.methods import DEFAULT_METHOD, METHODS, Head, Method, Posterior

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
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
    },
}
WIMER_CUTOFFS = {"Cu": 4.1, "Ge": 5.6, "Li": 5.2, "Mo": 5.2, "Ni": 3.9, "Si": 5.5, "C": 4.5}


class Settings(BaseModel):
    """docs/training.md describes each field. None means that it is chosen from the data."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    method: str = DEFAULT_METHOD
    head: Head | None = None
    posterior: Posterior | None = None
    preset: str = "default"
    seed: Annotated[int, Field(ge=0, lt=2**62)] = 0
    device: str = "cpu"

    units: Literal["bohr-hartree", "angstrom-ev"] | None = None
    energy_key: str | None = None
    forces_key: str | None = None
    stress_key: str | None = None

    descriptor: Literal["default", "set51", "set30"] = "default"
    element_blind: bool = False
    cutoff: Annotated[float, Field(ge=1, le=12)] | None = None
    scaling: Literal["whiten", "z-score"] = "whiten"

    hidden: tuple[Annotated[int, Field(ge=1, le=1024)], ...] | None = None
    activation: Literal["softplus", "tanh", "gelu", "leaky-relu", "swish"] = "softplus"
    skip: bool = True
    zbl: bool = False

    energy_weight: PositiveFloat = 12.0
    energy_size_exponent: Annotated[float, Field(ge=0, le=1)] = 0.5
    stress_weight: NonNegativeFloat = 1.0
    l2: NonNegativeFloat | None = None

    optimiser: Literal["gauss-newton", "adam"] | None = None
    iterations: PositiveInt = 30
    epochs: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    schedule: Literal["cosine", "plateau"] = "cosine"
    patience: PositiveInt = 20
    batch_atoms: PositiveInt = 256
    memory_gb: NonNegativeFloat = 2.5

    members: Annotated[int, Field(ge=2, le=256)] | None = None
    prediction: Literal["mean", "best"] = "mean"
    components: Annotated[int, Field(ge=2, le=10)] = 3
    isotropic: bool = True
    dropout: Annotated[float, Field(gt=0, lt=1)] = 0.05
    kl_weight: NonNegativeFloat = 1.0
    prior_std: PositiveFloat = 1.0

    @classmethod
    def resolve(cls, config: PathLike | None, options: dict[str, Any]) -> Self:
        """Options win over the config file, and both over the preset. None means unset."""
        given = (read_options(config) if config else {}) | {
            name: value for name, value in options.items() if value is not None
        }
        for name in {*given, *options}.difference(cls.model_fields):
            raise unknown_name("option", name, cls.model_fields)
        for name, known in (("preset", PRESETS), ("method", METHODS)):
            if name in given and str(given[name]) not in known:
                raise unknown_name(name, given[name], known)
        try:
            settings = cls(**PRESETS[given.get("preset", "default")] | given)
        except ValidationError as error:
            faults = (f"{e['loc'][0]} is {e['input']!r}. {e['msg']}." for e in error.errors())
            raise InputError("Option " + " Option ".join(faults)) from None
        if not (settings.combination.has("epistemic") or settings.combination.has("aleatoric")):
            raise InputError("Head 'mean' with posterior 'point' gives no σ. Change one of them.")
        if settings.combination.posterior == "dropout" and settings.hidden == ():
            raise InputError("Dropout needs at least one hidden layer.")
        if settings.combination.head == "mixture" and settings.combination.needs_mean_fit:
            raise InputError(
                "A mixture has no single last layer for a Laplace or shallow posterior."
            )
        return settings

    @property
    def combination(self) -> Method:
        named = METHODS[self.method]
        return Method(self.head or named.head, self.posterior or named.posterior)

    @property
    def method_name(self) -> str:
        names = (name for name, method in METHODS.items() if method == self.combination)
        return next(names, " + ".join(self.combination))

    @property
    def n_members(self) -> int:
        usual = {"ensemble": 4, "dropout": 10, "flipout": 10, "mean-field": 10}
        return self.members or usual.get(self.combination.posterior, 6)

    @property
    def weights(self) -> Weights:
        return Weights(self.energy_weight, self.stress_weight, self.energy_size_exponent)

    @property
    def label_keys(self) -> LabelKeys:
        return LabelKeys(self.energy_key, self.forces_key, self.stress_key)
