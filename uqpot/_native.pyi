from collections.abc import Mapping, Sequence

import numpy as np

from uqpot.errors import InputError

def instruction_sets() -> list[str]: ...

class Neighbours:
    searches: int
    n_atoms: int
    n_pairs: int
    owners: np.ndarray
    shifts: np.ndarray
    def __init__(self, cutoff: float, skin: float) -> None: ...
    def closest(self, n_elements: int) -> np.ndarray: ...
    def measures(self, n_elements: int) -> np.ndarray: ...
    def join(self, parts: Sequence[Neighbours]) -> None: ...
    def state_charge(self, total: float | None) -> None: ...
    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
    def update(
        self, positions: np.ndarray, elements: np.ndarray, cell: np.ndarray, pbc: Sequence[bool]
    ) -> None: ...

class Descriptor:
    def __init__(
        self,
        table: np.ndarray,
        n_elements: int,
        element_blind: bool,
        cutoff_shape: int,
        cutoff_alpha: float,
        weights: Sequence[float],
        double_precision: bool,
        threads: int,
    ) -> None: ...
    def values(self, neighbours: Neighbours) -> np.ndarray: ...
    def vjp(self, neighbours: Neighbours, cotangents: np.ndarray) -> np.ndarray: ...
    def jvp(self, neighbours: Neighbours, tangents: np.ndarray) -> np.ndarray: ...
    def jacobian(
        self, neighbours: Neighbours
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...

class DeviceDescriptor:
    def __init__(
        self,
        table: np.ndarray,
        n_elements: int,
        element_blind: bool,
        cutoff_shape: int,
        cutoff_alpha: float,
        weights: Sequence[float],
        double_precision: bool,
        library: str,
        device: int,
    ) -> None: ...
    def run(
        self,
        neighbours: Neighbours,
        operation: int,
        positions: int,
        vector: int,
        result: int,
        stream: int,
    ) -> None: ...

class LearnedShape:
    width: int
    def __init__(
        self,
        n_elements: int,
        n_intervals: int,
        n_radial: int,
        n_angular: int,
        n_cubic: int,
        degree: int,
        cutoff: float,
    ) -> None: ...
    def radial_basis(self, inner: float, size: int, edge: float) -> np.ndarray: ...

class SingleBatch:
    def __init__(
        self,
        shape: LearnedShape,
        counts: np.ndarray,
        neighbours: np.ndarray,
        kinds: np.ndarray,
        vectors: np.ndarray,
        table: np.ndarray,
        mix: np.ndarray,
    ) -> None: ...
    def values(self) -> np.ndarray: ...
    def pull(self, seeds: np.ndarray, with_virials: bool) -> tuple[np.ndarray, np.ndarray]: ...
    def pair_gradients(self, seeds: np.ndarray) -> np.ndarray: ...
    def push(self, moves: np.ndarray, strains: np.ndarray | None) -> np.ndarray: ...
    def weight_gradients(
        self, seeds: np.ndarray, change_seeds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]: ...

class DoubleBatch(SingleBatch): ...
class DeviceError(InputError): ...

class Engine:
    instruction_set: str
    def __init__(
        self, model: bytes, double_precision: bool, threads: int, member: int | None = None
    ) -> None: ...
    def on_gpu(self, library: str, index: int) -> GpuEngine: ...
    def energy_variances(self, summed_spread: np.ndarray) -> tuple[float, float]: ...
    def set_double_precision(self, double_precision: bool) -> None: ...
    def core_marks(self, neighbours: Neighbours) -> np.ndarray: ...
    def cause(self, neighbours: Neighbours, atom: int, doubt: Sequence[float]) -> str: ...
    def use_elements(self, indices: list[int]) -> list[str]: ...
    def verify(self) -> None: ...
    def evaluate(
        self,
        neighbours: Neighbours,
        forces: bool,
        virials: bool,
        sigma: bool,
        novelty: bool,
        doubt: bool = False,
    ) -> dict[str, np.ndarray]: ...
    def born_charges(self, neighbours: Neighbours) -> np.ndarray: ...
    def departures(self, neighbours: Neighbours) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

class GpuEngine:
    seconds: float
    searches: int
    def core_marks(self) -> np.ndarray: ...
    def run(
        self,
        positions: np.ndarray | int,
        elements: np.ndarray,
        first_atoms: Sequence[int],
        cells: np.ndarray,
        pbc: np.ndarray,
        total_charges: Sequence[float | None],
        skin: float,
        wanted: Mapping[str, int],
        every_channel: bool,
        stream: int,
    ) -> dict[str, np.ndarray]: ...

class DeviceBatch:
    def __init__(
        self, shape: LearnedShape, double_precision: bool, library: str, device: int
    ) -> None: ...
    def workspace_bytes(self, n_atoms: int, n_pairs: int) -> int: ...
    def run(
        self,
        operation: int,
        n_atoms: int,
        n_pairs: int,
        batch: Sequence[int],
        given: Sequence[int],
        rows: int,
        sums: Sequence[int],
        stream: int,
    ) -> None: ...

class FieldSolver:
    def solve(
        self,
        positions: np.ndarray,
        cell: np.ndarray,
        pbc: Sequence[bool] | np.ndarray,
        kind: str,
        width: float,
        sources: np.ndarray,
        fine: bool = False,
        with_virials: bool = False,
        threads: int = 1,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
        """Potentials, forces, virial and atoms' virials. ``kind`` is coulomb or dispersion."""

class HopBatch:
    def __init__(self, *pairs_and_weights: np.ndarray | list[np.ndarray] | float) -> None: ...
    def predict(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
    def gradients(
        self, weights: np.ndarray, steps: np.ndarray, strains: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]: ...

class Transfers:
    def __init__(self, *pairs_table_and_cutoff: np.ndarray | float) -> None: ...
    def gains(self) -> np.ndarray: ...
    def pull(self, potentials: np.ndarray, with_virials: bool) -> tuple[np.ndarray, np.ndarray]: ...
    def changes(self, steps: np.ndarray, strains: np.ndarray) -> np.ndarray: ...
    def table_gradient(self, seeds: np.ndarray, potentials: np.ndarray) -> np.ndarray: ...

class GuardTuning:
    save_level: float

class GuardStop:
    signal: str
    id: int
    value: float
    limit: float
    cause: str

class GuardVerdict:
    save: bool
    stop: GuardStop | None

class GuardPolicy:
    tuning: GuardTuning
    def __init__(
        self, save: Sequence[float | None] = ..., stop: Sequence[float | None] = ...
    ) -> None: ...
    def check(
        self,
        step: int,
        n_atoms: int,
        ids: np.ndarray,
        elements: np.ndarray,
        signals: np.ndarray,
        in_dynamics: bool = True,
    ) -> GuardVerdict: ...
