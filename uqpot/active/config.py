"""A campaign's YAML file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from ase import Atoms
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationError,
)

from uqpot.active.shape import is_ionic
from uqpot.errors import InputError, unknown_name
from uqpot.files import PathLike, read_options
from uqpot.slurm import ONE_OR_MORE, Slurm, slurm_options

if TYPE_CHECKING:
    from uqpot.potentials.settings import Settings

_Paths = Annotated[list[Path], ONE_OR_MORE, Field(min_length=1)]
_Kelvins = Annotated[list[PositiveFloat], ONE_OR_MORE, Field(min_length=1)]
# These change neither what is explored nor what is trained.
_UNRECORDED = {"folder", "data", "structures", "budget", "batch", "target", "seed", "max_atoms"}
_UNRECORDED |= {"timeout", "inputs", "slurm", "ray", "cpus_per_task", "goals"}
DYNAMICS = "dynamics"
# In Å. Narrow cells hide the forces of ions just beyond the cutoff.
_CELL_WIDTH, _IONIC_WIDTH = 7.0, 10.0
_CHEAP_WIDTH = 11.0  # for SevenNet, which sees far, and xtb, which has no k-points
# YAML reads NO as false.
_Formula = Annotated[str, BeforeValidator(lambda value: "NO" if value is False else value)]


class Aim(BaseModel):
    """A goal's σ, and the conditions of a result of dynamics."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    sigma: PositiveFloat
    """The σ to reach, in the result's unit."""
    temperature: _Kelvins | None = None
    """In K. Otherwise it is the highest of `temperatures`, or all of them for a slope."""
    pressure: float | None = None
    """In GPa."""
    melt: bool | None = None
    """Whether the result is the liquid's."""
    atoms: Annotated[int, Field(ge=2, le=50_000)] | None = None
    """About how many the cell has."""
    minutes: PositiveFloat | None = None
    """The budget of the runs in each round, in core-minutes for each temperature."""

    def refuse_conditions(self, name: str) -> None:
        if given := sorted(self.model_fields_set - {"sigma"}):
            raise InputError(
                f"The goal {name} is no result of dynamics, so it takes no {given[0]}."
            )


_Aim = Annotated[Aim, BeforeValidator(lambda x: x if isinstance(x, dict) else {"sigma": x})]


class Config(BaseModel):
    """One field for each key of the file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    folder: Path
    """Where the results go. All paths are relative to the YAML file."""
    data: _Paths | None = None
    """Labelled frames to start from, if there are any."""
    structures: _Paths | None = None
    """Where walkers start, in turn. Without it they start from the data's frames."""
    cell_width: Annotated[float, Field(ge=0, le=50)] | None = None
    """Structures are repeated until images are this many Å apart. By default it is 7, or 10 for an
    ionic compound, or 11 for `sevennet` and `xtb`, but no more than the cells of any `data` have.
    A structure with a charge or a `multiplicity` is never repeated."""
    swaps: bool | None = None
    """`true` lets any atoms change places, in the first frames and in every second walker. Without
    `data`, those of an alloy do unless it is `false`."""
    vacancies: bool = False
    """Adds a structure with a vacancy of each element."""
    surfaces: bool = False
    """Adds slabs of up to three low-index planes."""
    adsorbates: Annotated[list[_Formula], ONE_OR_MORE] = []
    """Atoms or molecules, by formula or file, to be placed on the slabs and pulled off them."""

    labeller: str
    """`espresso`, `vasp`, `cp2k`, `xtb`, `sevennet`, `folder`, or `module:callable`."""
    labeller_options: dict[str, Any] = {}
    """The labeller's own settings."""
    inputs: Literal["espresso", "vasp"] | None = None
    """With `labeller: folder`, the code whose inputs are written too."""
    timeout: Annotated[float, Field(gt=0, le=1e7)] | None = None
    """The most seconds that a label may take. Otherwise it follows the labels so far."""
    teacher: str | None = None
    """A cheap labeller, named as `labeller` is, whose many labels the real ones correct."""
    teacher_options: dict[str, Any] = {}
    """The teacher's own settings."""
    goals: dict[str, _Aim] = {}
    """From a property's name, or `module:callable`, to the σ that it must reach."""
    target: PositiveFloat | None = None
    """The force RMSE to reach, in eV/Å. Otherwise it is 5% of the RMS force, and at least 0.01.
    With `goals`, it counts only if it is given."""
    budget: NonNegativeInt = 100
    """Real labels in all, failed ones included. It may be 0 if there is `data`."""
    batch: PositiveInt = 10
    """Labels in a round."""
    max_atoms: PositiveInt = 500
    """From a larger frame a smaller cell is cut."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Of the first frames, the walkers, the sample and the training."""
    train: dict[str, Any] = {}
    """Training options."""

    explore: Annotated[list[str], ONE_OR_MORE] = [DYNAMICS]
    """The walkers: `dynamics`, any `module:callable` that takes an ASE calculator, and the paths of
    LAMMPS inputs."""
    engine: Literal["ase", "lammps"] = "ase"
    """What runs the walkers of `dynamics`."""
    temperatures: _Kelvins = [300, 600, 1000]
    """In K. Each walker climbs them in order."""
    pressures: Annotated[list[float | None], ONE_OR_MORE, Field(min_length=1)] = [None]
    """In GPa. Each has its own walkers, and `null` keeps the cell. A structure with vacuum or with
    fixed atoms keeps its cell at any pressure."""
    steps: PositiveInt = 5000
    """Time steps at each temperature."""
    timestep: PositiveFloat = 1.0
    """In fs. Unless it is given, it is 0.5 for a structure with hydrogen."""
    interval: PositiveInt = 10
    """Steps between checks of σ."""
    walkers: PositiveInt = 4
    """For each pressure. Unless it is given, there is also one for each structure, up to 24."""
    bias: Annotated[NonNegativeFloat, Field(le=1)] = 0.0
    """Adds a force toward larger energy σ, as this share of the true force. It needs `ase`."""
    save: PositiveFloat | None = None
    """A frame with a larger `force_sigma` is kept as a candidate. Otherwise `doubt` decides."""
    stop: PositiveFloat | None = None
    """A larger `force_sigma` stops a walker. Otherwise `doubt` decides."""

    slurm: Slurm | None = None
    """Sends the labels to Slurm, with the options below."""
    ray: str | None = None
    """`local`, or the address of a Ray cluster, to run walkers and labels on."""
    cpus_per_task: PositiveInt = 1
    """The cores of each task on Ray."""

    _home: Path = PrivateAttr()

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Paths in the file are relative to its folder."""
        given, home = read_options(path), Path(path).absolute().parent
        for name in set(given).difference(cls.model_fields):
            raise unknown_name("campaign option", name, cls.model_fields)
        if given.get("slurm", False) is not False:
            given["slurm"] = slurm_options(given["slurm"], path)
        else:
            given.pop("slurm", None)
        try:
            config = cls(**given)
        except ValidationError as error:
            faults = (f"{_place(fault['loc'])}: {fault['msg']}." for fault in error.errors())
            raise InputError(f"In {path}, " + " ".join(faults)) from None
        places: dict[str, Any] = {"folder": home / config.folder.expanduser()}
        for name, paths in ("data", config.data), ("structures", config.structures):
            places[name] = paths and [home / each.expanduser() for each in paths]
        config = config.model_copy(update=places)
        config._home = home
        config._check()
        return config

    def _check(self) -> None:
        if not (self.data or self.structures):
            raise InputError("Give `structures` to start from, labelled `data`, or both.")
        if not (self.explore or self.goals or self.adsorbates):
            raise InputError("With nothing to `explore`, give `goals`.")
        if self.teacher == "folder" or (self.teacher_options and not self.teacher):
            raise InputError("`teacher` must name a labeller that runs, such as sevennet.")
        if self.goals and not self.settings.combination.has("epistemic"):
            raise InputError("`goals` need a method with members.")
        if self.bias and self.engine != "ase":
            raise InputError("Uncertainty-biased exploration needs `engine: ase`.")
        if self.bias and not self.settings.combination.has("epistemic"):
            raise InputError("Uncertainty-biased exploration needs a method with members.")
        if self.inputs and self.labeller != "folder":
            raise InputError("`inputs` is for `labeller: folder`.")
        if self.slurm and self.labeller == "folder":
            raise InputError("`slurm` needs a labeller to run, and not `folder`.")
        serial = self.labeller == "espresso" and "command" not in self.labeller_options
        if self.slurm and self.slurm.tasks > 1 and serial:
            raise InputError("To use several Slurm tasks, give a `command` such as `srun pw.x`.")

    def usual_width(self, structures: Sequence[Atoms]) -> float:
        if self.labeller in ("sevennet", "xtb"):
            return _CHEAP_WIDTH
        return _IONIC_WIDTH if any(map(is_ionic, structures)) else _CELL_WIDTH

    @property
    def home(self) -> Path:
        return self._home

    @property
    def recorded(self) -> dict[str, Any]:
        """What a round's result depends on, as it reads back from JSON."""
        return json.loads(json.dumps(self.model_dump(exclude=_UNRECORDED), default=str))

    @property
    def settings(self) -> "Settings":
        # It imports torch, which walkers do without.
        from uqpot.potentials.settings import Settings

        given = {name.replace("-", "_"): value for name, value in self.train.items()}
        return Settings.resolve(None, {"seed": self.seed} | given)


def _place(location: tuple[int | str, ...]) -> str:
    return ".".join(map(str, location[: {"slurm": 2, "goals": 3}.get(str(location[0]), 1)]))
