"""The training options that every kind of model has."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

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
from uqpot.uq.methods import METHODS, Head, Method, Posterior


class Options(BaseModel):
    """One group of options. None means that a value is chosen from the data or the method."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class ModelOptions(Options):
    """The network, and the method that gives it a σ."""

    preset: str = "default"
    """A named set of defaults: `fast`, `accurate` or `wimer` for potentials, and `chemcam` for
    spectra."""
    hidden: tuple[Annotated[int, Field(ge=1, le=1024)], ...] | None = None
    """The widths of the network's hidden layers."""
    activation: Literal["softplus", "tanh", "gelu", "leaky-relu", "swish"] = "softplus"
    """Of the hidden layers. `leaky-relu` makes forces jump."""
    skip: bool = True
    """Whether the last layer also reads the network's input."""

    method: str = "laplace"
    """How σ is made: `twin`, `laplace`, `ensemble`, `dropout`, `mve`, `mdn`, `bnn`, `variational`
    or `shallow`."""
    head: Head | None = None
    """What the network outputs, in place of the method's own choice."""
    posterior: Posterior | None = None
    """How members are made, in place of the method's own choice."""
    members: Annotated[int, Field(ge=2, le=256)] | None = None
    """How many members there are. For a twin, the last-layer members of each fit."""
    prediction: Literal["mean", "best"] = "mean"
    """Whether an ensemble predicts with its mean or with its best member."""
    components: Annotated[int, Field(ge=2, le=10)] = 3
    """How many Gaussians a mixture has."""
    dropout: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The share of the hidden units that each mask drops."""


class OptimiserOptions(Options):
    """The loss, and how it is minimised."""

    seed: Annotated[int, Field(ge=0, lt=2**62)] = 0
    """Of the split and the starting weights."""
    l2: NonNegativeFloat | None = None
    """The penalty on the squared weights."""
    kl_weight: NonNegativeFloat = 1.0
    """The weight of the prior in `bnn` and `variational`."""
    prior_std: PositiveFloat = 1.0
    """The width of that prior."""

    epochs: PositiveInt | None = None
    """Passes over the data. A method that refines a first fit adds a few more."""
    learning_rate: PositiveFloat | None = None
    """The optimiser's largest step size."""
    schedule: Literal["cosine", "plateau", "constant"] = "cosine"
    """How the learning rate falls. `plateau` halves it after `patience` epochs without gain."""
    patience: PositiveInt = 20
    """Epochs without gain that `plateau` waits for."""


class HardwareOptions(Options):
    """Where the work is done. None of these shapes the model."""

    device: str = "cpu"
    """`cpu`, `cuda` or `cuda:N`."""


class MethodSettings(ModelOptions, OptimiserOptions, HardwareOptions):
    """The groups together, under the flat names that users give."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {"default": {}}
    HARDWARE: ClassVar[type[HardwareOptions]] = HardwareOptions

    @classmethod
    def resolve(
        cls,
        config: PathLike | None,
        options: dict[str, Any],
        begun_with: Mapping[str, Any] | None = None,
    ) -> Self:
        """Options win over the config file, both over those that stored work was ``begun_with``,
        and all over the preset. None means unset."""
        given = {**(begun_with or {}), **cls._given(config, options)}
        return cls._of(given, cls.PRESETS[given.get("preset", "default")])

    @classmethod
    def _given(cls, config: PathLike | None, options: dict[str, Any]) -> dict[str, Any]:
        given = (read_options(config) if config else {}) | {
            name: value for name, value in options.items() if value is not None
        }
        for name in {*given, *options}.difference(cls.model_fields):
            raise unknown_name("option", name, cls.model_fields)
        for name, known in (("preset", cls.PRESETS), ("method", METHODS)):
            if name in given and str(given[name]) not in known:
                raise unknown_name(name, given[name], known)
        return given

    @classmethod
    def _of(cls, given: dict[str, Any], defaults: Mapping[str, Any]) -> Self:
        try:
            settings = cls(**{**defaults, **given})
        except ValidationError as error:
            faults = (f"{e['loc'][0]} is {e['input']!r}. {e['msg']}." for e in error.errors())
            raise InputError("Option " + " Option ".join(faults)) from None
        if not (settings.combination.has("epistemic") or settings.combination.has("aleatoric")):
            raise InputError("Head 'mean' with posterior 'point' gives no σ. Change one of them.")
        if settings.combination.posterior == "dropout" and settings.hidden == ():
            raise InputError("Dropout needs at least one hidden layer.")
        if settings.combination.posterior == "twin" and settings.combination.learns_variance:
            raise InputError(
                "A twin takes the head 'noise' or 'mean'. For another head, also give a method "
                "or a posterior, such as method: laplace."
            )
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
        usual = {"twin": 3, "ensemble": 4, "dropout": 10, "flipout": 10, "mean-field": 10}
        return self.members or usual.get(self.combination.posterior, 6)

    @property
    def unused(self) -> set[str]:
        """The options that mean nothing for this model."""
        return set()

    @property
    def identity(self) -> dict[str, Any]:
        """The options that shape the model, as plain data, without those that place the work."""
        return self.model_dump(mode="json", exclude={*self.HARDWARE.model_fields, *self.unused})

    def changed(self, **options: Any) -> Self:
        return self.resolve(None, self.model_dump(exclude=self.unused) | options)
