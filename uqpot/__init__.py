"""Neural-network interatomic potentials with a calibrated uncertainty on every force.

Names load on first use, so that running a trained potential never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uqpot.active.campaign import learn as learn
    from uqpot.active.choosing.selection import select as select
    from uqpot.engines.calculator import Calculator as Calculator
    from uqpot.engines.guard import Guard as Guard
    from uqpot.engines.guard import UncertaintyStop as UncertaintyStop
    from uqpot.engines.lammps_driver import run_lammps as run_lammps
    from uqpot.errors import InputError as InputError
    from uqpot.errors import TrainingInterrupted as TrainingInterrupted
    from uqpot.errors import UqpotWarning as UqpotWarning
    from uqpot.interop.n2p2 import import_n2p2 as import_n2p2
    from uqpot.potentials.model.potential import Model as Model
    from uqpot.potentials.model.potential import load as load
    from uqpot.potentials.model.potential import pretrained as pretrained
    from uqpot.potentials.train.recalibration import calibrate as calibrate
    from uqpot.potentials.train.trainer import train as train
    from uqpot.potentials.trust.evaluation import evaluate as evaluate
    from uqpot.properties.dynamics.average import average as average
    from uqpot.properties.propagation.propagate import propagate as propagate

_HOMES = {
    "Calculator": "engines.calculator",
    "Guard": "engines.guard",
    "InputError": "errors",
    "Model": "potentials.model.potential",
    "UncertaintyStop": "engines.guard",
    "TrainingInterrupted": "errors",
    "UqpotWarning": "errors",
    "average": "properties.dynamics.average",
    "calibrate": "potentials.train.recalibration",
    "import_n2p2": "interop.n2p2",
    "evaluate": "potentials.trust.evaluation",
    "load": "potentials.model.potential",
    "pretrained": "potentials.model.potential",
    "propagate": "properties.propagation.propagate",
    "select": "active.choosing.selection",
    "learn": "active.campaign",
    "run_lammps": "engines.lammps_driver",
    "train": "potentials.train.trainer",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("uqpot")
    if name in ("descriptors", "spectra"):
        return import_module(f"uqpot.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'uqpot' has no attribute '{name}'")
    return getattr(import_module(f"uqpot.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
