"""Every training option, its default, and the named presets."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from uqpot.potentials.least_squares import Weights
from uqpot.structures.labels import LabelKeys
from uqpot.uq.methods import Method
from uqpot.uq.settings import MethodSettings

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
    },
}
WIMER_CUTOFFS = {"Cu": 4.1, "Ge": 5.6, "Li": 5.2, "Mo": 5.2, "Ni": 3.9, "Si": 5.5, "C": 4.5}


class Settings(MethodSettings):
    """docs/training.md describes each field. None means that it is chosen from the data."""

    PRESETS: ClassVar = PRESETS

    units: Literal["bohr-hartree", "angstrom-ev"] | None = None
    energy_key: str | None = None
    forces_key: str | None = None
    stress_key: str | None = None
    stress_unit: str | None = None

    descriptor: Literal["default", "fast", "accurate", "weighted", "set51", "set30"] = "default"
    element_blind: bool = False
    cutoff: Annotated[float, Field(ge=1, le=12)] | None = None
    neighbours: Annotated[int, Field(ge=1, le=500)] = 44
    scaling: Literal["whiten", "z-score"] = "whiten"

    size: Annotated[int, Field(ge=1, le=10**6)] = 1500
    zbl: bool = False

    energy_weight: PositiveFloat = 12.0
    energy_size_exponent: Annotated[float, Field(ge=0, le=1)] = 0.5
    stress_weight: NonNegativeFloat = 1.0
    group_weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    huber: PositiveFloat | None = None

    optimiser: Literal["gauss-newton", "adam"] | None = None
    iterations: PositiveInt = 30
    batch_atoms: PositiveInt = 256
    memory_gb: NonNegativeFloat = 4.0
    cache: Path | None = None

    isotropic: bool = True

    @property
    def combination(self) -> Method:
        """Members agree in a strained crystal, where their errors remain. A little noise keeps
        such frames from setting the scale of σ for the accurate preset."""
        if (self.preset, self.method, self.head) == ("accurate", "ensemble", None):
            return super().combination._replace(head="noise")
        return super().combination

    @property
    def weights(self) -> Weights:
        return Weights(
            self.energy_weight, self.stress_weight, self.energy_size_exponent, self.huber
        )

    @property
    def label_keys(self) -> LabelKeys:
        return LabelKeys(self.energy_key, self.forces_key, self.stress_key, self.stress_unit)
