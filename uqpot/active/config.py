"""A campaign's YAML file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from uqpot.active.store import Store
from uqpot.descriptors.learned import Learned
from uqpot.errors import InputError, unknown_name
from uqpot.files import PathLike, read_options
from uqpot.potentials.model import Model
from uqpot.potentials.settings import Settings

# With fixed functions each round goes on from the last one's weights, so it needs few iterations.
_FIXED_TRAINING = {"zbl": True, "hidden": [8], "iterations": 8}
_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Paths = Annotated[list[Path], _ONE_OR_MORE, Field(min_length=1)]


class Config(BaseModel):
    """docs/active-learning.md describes each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    folder: Path
    data: _Paths
    structures: _Paths | None = None
    labeller: str
    labeller_options: dict[str, Any] = {}
    budget: PositiveInt = 100
    batch: PositiveInt = 10
    max_atoms: PositiveInt = 500
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    train: dict[str, Any] = {}

    engine: Literal["ase", "lammps"] = "ase"
    temperatures: Annotated[list[PositiveFloat], _ONE_OR_MORE, Field(min_length=1)]
    pressures: Annotated[list[float | None], _ONE_OR_MORE, Field(min_length=1)] = [None]
    steps: PositiveInt = 5000
    timestep: PositiveFloat = 1.0
    interval: PositiveInt = 10
    walkers: PositiveInt = 4
    bias: Annotated[NonNegativeFloat, Field(le=1)] = 0.0
    save: PositiveFloat | None = None
    stop: PositiveFloat | None = None

    ray: str | None = None
    cpus_per_task: PositiveInt = 1

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Paths in the file are relative to its folder."""
        given, home = read_options(path), Path(path).absolute().parent
        for name in set(given).difference(cls.model_fields):
            raise unknown_name("campaign option", name, cls.model_fields)
        try:
            config = cls(**given)
        except ValidationError as error:
            faults = (f"{fault['loc'][0]}: {fault['msg']}." for fault in error.errors())
            raise InputError(f"In {path}, " + " ".join(faults)) from None
        if config.bias and config.engine != "ase":
            raise InputError("Uncertainty-biased exploration needs `engine: ase`.")
        places = {
            "folder": home / config.folder.expanduser(),
            "data": [home / each.expanduser() for each in config.data],
            "structures": config.structures
            and [home / each.expanduser() for each in config.structures],
        }
        config = config.model_copy(update=places)
        if config.bias and not config.settings.combination.has("epistemic"):
            raise InputError("Uncertainty-biased exploration needs a method with members.")
        return config

    @property
    def settings(self) -> Settings:
        return self.settings_from(None)

    def settings_from(self, previous: Model | None) -> Settings:
        """The ``previous`` round's model decides the kind of descriptor."""
        learned = None if previous is None else isinstance(previous.descriptor, Learned)
        given = {name.replace("-", "_"): value for name, value in self.train.items()}
        given, version = {"seed": self.seed} | given, Store(self.folder).version
        settings = Settings.resolve(None, given, learned, version)
        if settings.is_learned:
            return settings
        return Settings.resolve(None, _FIXED_TRAINING | given, learned, version)
