"""The training options that every kind of descriptor has, in four groups."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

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
    add_d3: Annotated[str, Field(min_length=1)] | None = None
    """The labels' functional, such as `pbe`. Its D3(BJ) correction is added to them."""
    keep_outliers: bool = False
    """Whether to train even on labels that look plainly wrong."""
    remember: bool = True
    """Whether the model file keeps training structures, without labels, for fine-tuning."""
    replay: bool | Literal["auto"] = "auto"
    """Whether fine-tuning also trains on the structures that the starting model remembers. `auto`
    does, unless the new labels seem to be of another level of theory."""

    @property
    def label_keys(self) -> LabelKeys:
        return LabelKeys(self.energy_key, self.forces_key, self.stress_key, self.stress_unit)

    def read(self, data: Data | list[Frame], whole: bool = False) -> list[Frame]:
        every = 1 if whole else self.every
        return read_frames(data, self.label_keys, self.units, self.type_map, every=every)


class Architecture(ModelOptions):
    """The descriptor and the terms, beside the network."""

    descriptor: Literal["learned", "fixed", "fast", "accurate", "weighted", "set51", "set30"] = (
        "learned"
    )
    """The learned descriptor, or a set of fixed functions."""
    cutoff: Annotated[float, Field(ge=1, le=12)] | None = None
    """How far an atom sees, in Å."""
    neighbours: Annotated[int, Field(ge=1, le=500)] | None = None
    """How many neighbours of the median atom the cutoff encloses, if no cutoff is given."""
    size: Annotated[int, Field(ge=1, le=10**6)] | None = None
    """About how many weights the first layer has. It also picks a learned descriptor's size."""
    zbl: bool = True
    """Whether the model has the repulsive core, and molecules the bound on loose hydrogen."""
    charges: bool | Literal["auto"] = "auto"
    """Whether atoms have learned charges. `auto` gives them to polar compounds."""
    dispersion: bool | Literal["auto"] = "auto"
    """Whether a trained r⁻⁶ tail goes on beyond the cutoff. `auto` gives it to layers and
    molecules that touch, and to labels with `add_d3`."""
    second_hop: bool | Literal["auto"] = "auto"
    """Whether atoms also hear of their neighbours' surroundings. `auto` gives that to the
    `accurate` preset, if a short trial on held-out frames shows a gain."""
    isotropic: bool = True
    """Whether an atom has one force variance. Three would not turn with the structure."""


class Optimisation(OptimiserOptions):
    """The weights of energies, stress and groups in the loss, and the optimiser."""

    energy_weight: PositiveFloat = 12.0
    """The weight of an error in a frame's energy, beside one in a force component."""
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
    batch_atoms: PositiveInt = 256
    """Atoms in a batch."""


class Hardware(HardwareOptions):
    """What training may keep in memory, beside the device."""

    memory_gb: NonNegativeFloat = 4.0
    """The memory that the whole process may take. What does not fit is computed again."""


class TrainingOptions(Labels, Architecture, Optimisation, Hardware, MethodSettings):
    """The four groups under flat names."""

    HARDWARE: ClassVar[type[HardwareOptions]] = Hardware

    @property
    def combination(self) -> Method:
        """Members agree in a strained crystal, where their errors remain. A little noise keeps
        such frames from setting the scale of σ for the accurate preset's ensembles."""
        if (self.preset, self.method, self.head) == ("accurate", "ensemble", None):
            return super().combination._replace(head="noise")
        return super().combination
