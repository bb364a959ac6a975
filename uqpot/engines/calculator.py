"""The ASE calculator."""

import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from ase import Atoms
from ase.calculators import calculator as ase_calculator
from ase.outputs import Properties

from uqpot.engines.time_steps import TimeSteps
from uqpot.errors import InputError, unknown_name, warn
from uqpot.files import PathLike
from uqpot.potentials.model.potential import Model, as_model
from uqpot.potentials.model.predictor import NEED_CELL, RESULTS, SIGNALS
from uqpot.uq.frozen import KINKED_ACTIVATIONS

_OWN = SIGNALS | {"stress_sigma"}  # the results that atoms carry
_UNKNOWN_TO_ASE = _OWN | {"born_charges"}
_PER_ATOM = frozenset(name for name in _OWN if name.startswith(("force", "novelty", "doubt")))


class Calculator(ase_calculator.Calculator):
    """Energies, forces, stress and their uncertainty, from a model or its path.

    σ, ``novelty`` and ``doubt`` are computed only when asked for, with ``get_property``. If that
    happens at a steady interval, they then come from the same pass as the forces. Until the next
    structure they are also in the atoms' ``arrays`` and ``info``, where ASE's writers find them.

    ``precision`` is "mixed", "double" or "auto": mixed for what dynamics needs on every step, and
    double otherwise. ``threads`` None follows ``OMP_NUM_THREADS``, or uses every core. ``device``
    is "cpu", "cuda" or "cuda:N". The neighbour list is kept until an atom has moved half of
    ``skin`` Å. A ``member``, from 0 to ``model.n_members - 1``, gives the energy, forces and stress
    in the model's place. ``set`` changes any of these. Threads that share a calculator take turns.
    """

    name = "uqpot"  # ASE's traj and db files keep it, and so mark these results as predictions.
    atoms: Atoms | None
    results: dict[str, Any]
    default_parameters: ClassVar[dict[str, Any]] = {
        "precision": "auto",
        "threads": None,
        "device": "cpu",
        "skin": 1.0,
        "member": None,
    }

    def __init__(
        self,
        model: Model | PathLike,
        precision: str = "auto",
        threads: int | None = None,
        device: str = "cpu",
        skin: float = 1.0,
        member: int | None = None,
    ) -> None:
        self.model = as_model(model)
        self.implemented_properties = list(self.model.results)
        self._lock = threading.RLock()
        self._rhythm, self._n_structures = _Rhythm(), 0
        self._annotated: weakref.ref[Atoms] | None = None
        super().__init__(
            precision=precision, threads=threads, device=device, skin=skin, member=member
        )
        networks = self.model.parameters.elements[0].networks
        if kinked := set(networks[0].activations).intersection(KINKED_ACTIVATIONS):
            warn(
                f"This model's {kinked.pop()} activation makes forces jump, so dynamics will not "
                "conserve energy well."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"atoms": self.atoms, "results": self.results, "_steps": self._steps}
        return type(self), (self.model, *map(self.parameters.get, self.default_parameters)), state

    def set(self, **options: Any) -> dict[str, Any]:
        """Change ``precision``, ``threads``, ``device``, ``skin`` or ``member``. Gives the
        changes."""
        for name in options.keys() - self.default_parameters.keys():
            raise unknown_name("option", name, self.default_parameters)
        with self._lock:
            if any(self.parameters[name] != options[name] for name in options) or not hasattr(
                self, "_predictor"
            ):
                self._predictor = self.model.predictor(**self.parameters | options)
                self._steps = TimeSteps()
                self.reset()
            return super().set(**options)

    def todict(self, skip_default: bool = True) -> dict[str, Any]:
        """The options, and any current per-atom σ: ASE's .traj files have no other room for it."""
        with self._lock:
            atoms = self._annotated and self._annotated()
            current = atoms is not None and not self.check_state(atoms)
            signals = {name: self.results[name] for name in _PER_ATOM & self.results.keys()}
            return super().todict(skip_default) | (signals if current else {})

    def export_properties(self) -> Properties:
        with self._lock:
            return _Properties(self.results)

    def calculate_properties(self, atoms: Atoms, properties: Sequence[str]) -> Properties:
        """ASE's own refuses the names that it does not know."""
        for name in {*properties}.difference(self.implemented_properties):
            raise _Unavailable(str(self._predictor.lacks(name)))
        with self._lock:
            self.calculate(atoms, properties, self.check_state(atoms))
            return self.export_properties()

    def check_state(self, atoms: Atoms, tol: float = 1e-15) -> list[str]:
        """What has changed. Comparing bytes is many times faster than ASE's ``allclose``."""
        known = self.atoms
        if known is None:
            return list(ase_calculator.all_changes)
        pairs = {
            "positions": (atoms.positions, known.positions),
            "numbers": (atoms.numbers, known.numbers),
            "cell": (atoms.cell.array, known.cell.array),
            "pbc": (atoms.pbc, known.pbc),
        }
        changes = [name for name, (now, then) in pairs.items() if now.tobytes() != then.tobytes()]
        total = self._predictor.total_charge
        return changes + ["initial_charges"] * (not changes and total(atoms) != total(known))

    def get_property(
        self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True
    ) -> Any:
        if name in RESULTS and name not in self.implemented_properties:
            raise _Unavailable(str(self._predictor.lacks(name)))
        with self._lock:
            if allow_calculation and atoms is not None:
                if self._steps.has_left(atoms):
                    self.reset()
                if name in self.results and not self.check_state(atoms):
                    self._refine([name])
            found = super().get_property(name, atoms, allow_calculation)
            if allow_calculation:
                self._rhythm.note({name})
            if found is None or name in _OWN:
                self._annotate(atoms)
            return found

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = ase_calculator.all_changes,
    ) -> None:
        with self._lock:
            if atoms is not None and (
                system_changes or self.atoms is None or self._steps.has_left(atoms)
            ):
                self.results = {}
                self._annotate(atoms)
                self.atoms = atoms.copy()
                self._n_structures += bool(system_changes)
                self._rhythm.advance()
                if self.parameters["precision"] == "auto":
                    self._steps.advance(atoms)
                    self._predictor.engine.set_double_precision(not self._steps.mixed)
            if self.atoms is None:
                raise InputError("The calculator has no atoms yet. Pass them in.")
            wanted = {*properties}
            if NEED_CELL & wanted and self.atoms.cell.rank < 3:
                raise _Unavailable("Stress needs a cell with three lattice vectors.")
            missing = (wanted | {"forces"} | self._rhythm.due).difference(self.results)
            self._rhythm.note(wanted)
            if missing:
                self.results = self._predictor.predict(self.atoms, missing) | self.results
            self._refine(wanted)
            if not _OWN.isdisjoint(self.results):
                self._annotate(atoms)

    def evaluate(
        self, atoms: Atoms, positions: Any, properties: Iterable[str] = ("energy", "forces")
    ) -> dict[str, Any]:
        """The named results as torch tensors, on the device and of the type of ``positions``.

        ``positions`` is any array with DLPack on the calculator's device, such as torch's, CuPy's
        or JAX's. ``atoms`` gives the elements, the cell and ``pbc``. No array that goes by atom
        passes through the host. With ``precision`` "auto", float32 positions choose mixed.
        """
        from uqpot.engines import device_arrays  # It imports torch.

        with self._lock:
            self.reset()
            self._steps = TimeSteps()
            tensor = device_arrays.checked_positions(positions, atoms, self.parameters["device"])
            if self.parameters["precision"] == "auto":
                self._predictor.engine.set_double_precision(tensor.element_size() == 8)
            return device_arrays.evaluate(self._predictor, atoms, tensor, properties)

    def _refine(self, names: Iterable[str]) -> None:
        """Makes exact those results of a time step that the dynamics itself does not need."""
        exact = {each for name in names for each in self._steps.needs_double(name)}
        if wanted := exact.intersection(self.results):
            assert self.atoms is not None
            self._predictor.engine.set_double_precision(True)
            found = self._predictor.predict(self.atoms, wanted)
            self._predictor.engine.set_double_precision(False)
            self.results |= {name: found[name] for name in wanted}
            self._steps.exact |= wanted

    def _annotate(self, atoms: Atoms | None) -> None:
        """Makes the signals that ``atoms`` carries those of the results, or none."""
        if atoms is None or atoms is self.atoms:
            return
        for held in (atoms.arrays, atoms.info):
            for name in _OWN.intersection(held):
                del held[name]
        for name in sorted(_OWN.intersection(self.results)):
            value = self.results[name]
            held = atoms.arrays if name in _PER_ATOM else atoms.info
            held[name] = value.copy() if isinstance(value, np.ndarray) else value
        self._annotated = weakref.ref(atoms)


class _Properties(Properties):
    """ASE's checked results, and beside them those that it does not know."""

    def __init__(self, results: dict[str, Any]) -> None:
        self._own = {name: results[name] for name in results if name in _UNKNOWN_TO_ASE}
        super().__init__({name: results[name] for name in results if name not in self._own})

    def __len__(self) -> int:
        return super().__len__() + len(self._own)

    def __iter__(self) -> Iterator[str]:
        yield from super().__iter__()
        yield from self._own

    def __getitem__(self, name: str) -> Any:
        return self._own[name] if name in self._own else super().__getitem__(name)


class _Rhythm:
    """Foresees the structures on which a watcher will ask for signals."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._since, self._period = 0, 0  # in structures: since the last request, and before it

    def advance(self) -> None:
        self._since += 1

    def note(self, names: set[str]) -> None:
        if signals := names & SIGNALS:
            if self._since:
                self._period = self._since if self._names else 0
                self._since, self._names = 0, set()
            self._names |= signals

    @property
    def due(self) -> set[str]:
        return self._names if 0 < self._since == self._period else set()


class _Unavailable(InputError, ase_calculator.PropertyNotImplementedError):
    """ASE's writers and optimisers skip a property that raises its own error type."""
