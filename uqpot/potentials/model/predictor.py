"""Calls the native engine, and names its results."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from ase.data import atomic_numbers

from uqpot import _native
from uqpot.descriptors.base import VOIGT, Neighbourhood
from uqpot.descriptors.searched import Searched
from uqpot.devices import CUDA_LIBRARY, gpu_index
from uqpot.errors import InputError, unknown_name, warn
from uqpot.potentials.model.model_file import VARIANCE_OUTPUTS, Parameters
from uqpot.potentials.model.runners import BY_FRAME, DeviceRunner, HostRunner, Needs
from uqpot.potentials.terms.long_range import charges_of
from uqpot.structures.checks.charge_states import stated_charge
from uqpot.uq.methods import METHODS

if TYPE_CHECKING:
    from ase import Atoms

PRECISIONS = ("auto", "mixed", "double")
_PARTS = ("epistemic", "aleatoric")
PLAIN = ("energy", "free_energy", "energies", "forces", "stress", "stresses")
_SIGMAS = {
    "total": (
        "force_sigma",
        "force_sigma_xyz",
        "force_sigma_raw",
        "energy_sigma",
        "energy_sigma_raw",
    ),
    "epistemic": (
        "force_sigma_epistemic",
        "energy_sigma_epistemic",
        "member_energies",
        "stress_sigma",
    ),
    "aleatoric": ("force_sigma_aleatoric", "energy_sigma_aleatoric"),
}
OF_CHARGES = ("charges", "born_charges")
_ALL_SIGMAS = tuple(name for names in _SIGMAS.values() for name in names)
RESULTS = (*PLAIN, *OF_CHARGES, *_ALL_SIGMAS, "novelty", "doubt")
NEED_CELL = frozenset(("stress", "stresses", "stress_sigma"))
_FROM_SPREADS = frozenset((*_ALL_SIGMAS, "doubt")) - {"stress_sigma"}
SIGNALS = _FROM_SPREADS | {"novelty"}  # what can come from the same pass as the forces


class Predicted(NamedTuple):
    """One structure of many, with its results or the reason why it has none."""

    origin: str
    atoms: Atoms
    prepared: Any  # for the runner
    results: dict[str, Any]
    fault: InputError | None = None

    def checked(self) -> dict[str, Any]:
        if self.fault is not None:
            raise InputError(f"{self.origin}: {self.fault}")
        return self.results


@dataclass(frozen=True)
class _InUse(Neighbourhood):
    elements: tuple[str, ...]
    cutoff: float


def count_members(parameters: Parameters) -> int:
    n_networks = len(parameters.network_weights)
    return n_networks * (parameters.readout.offsets + (n_networks > 1))


def available_results(parameters: Parameters) -> tuple[str, ...]:
    has = {
        "epistemic": count_members(parameters) > 0,
        "aleatoric": parameters.readout.variances > 0,
    }
    has["total"] = any(has.values())
    sigmas = [name for part, names in _SIGMAS.items() if has[part] for name in names]
    calibration = parameters.record.get("calibration", {})
    has_doubt = has["total"] and ("sigma_limits" in parameters.trust or "tails" in calibration)
    plain = PLAIN + OF_CHARGES * (charges_of(parameters.terms) is not None)
    return (*plain, *sigmas, *["novelty"] * parameters.has_novelty, *["doubt"] * has_doubt)


def needs_of(wanted: set[str]) -> Needs:
    return Needs(
        energies="energies" in wanted,
        forces=not wanted.isdisjoint(("forces", "stress")),
        virials="stresses" in wanted,
        sigma=not wanted.isdisjoint(_FROM_SPREADS),
        novelty="novelty" in wanted,
        doubt="doubt" in wanted,
    )


class Predictor:
    """An engine with a neighbour list, which it keeps while the atoms stay within ``skin``.

    It expands only the elements that it has met. The precision "auto" starts as double."""

    def __init__(
        self,
        parameters: Parameters,
        content: bytes,
        precision: str,
        threads: int | None,
        skin: float,
        device: str,
        member: int | None = None,
    ) -> None:
        if precision not in PRECISIONS:
            raise unknown_name("precision", precision, PRECISIONS)
        if threads is not None and not 1 <= threads <= 4096:
            raise InputError(f"threads must be from 1 to 4096, or None for all, and is {threads}.")
        if not 0 <= skin <= 10:
            raise InputError(f"skin must be from 0 to 10 Å, and is {skin}.")
        if member is not None and not (
            isinstance(member, Integral) and 0 <= member < count_members(parameters)
        ):
            count = count_members(parameters)
            known = f"its members are 0 to {count - 1}" if count else "its method has none"
            raise InputError(f"This model has no member {member!r}: {known}.")
        self._parameters, self._symbols = parameters, parameters.descriptor.elements
        self._available, self._charges = available_results(parameters), charges_of(parameters.terms)
        self._force_scales = np.array([element.force_scale for element in parameters.elements])
        self.engine = _native.Engine(content, precision != "mixed", threads or 0, member)
        self.runner: HostRunner | DeviceRunner
        if (index := gpu_index(device)) is None:
            self.runner = HostRunner(self.engine, parameters.descriptor, skin)
        else:
            gpu = self.engine.on_gpu(str(CUDA_LIBRARY), index)
            self.runner = DeviceRunner(gpu, parameters.descriptor, skin)
        self._met = np.zeros(len(parameters.elements), bool)
        self._expand()
        # (atoms, 3), of the last doubt: its value, and its parts from σ and from distance.
        self.doubts: np.ndarray | None = None

    def predict(self, atoms: Atoms, names: Iterable[str] | None = None) -> dict[str, Any]:
        """The named results, and any that come with them at no cost."""
        wanted = self.wanted(names)
        return self._results([atoms], [self.prepared(atoms, wanted, True)], wanted)[0]

    def predict_many(
        self,
        structures: Iterable[tuple[str, Atoms]],
        names: Iterable[str] | None = None,
        closest: bool = False,
    ) -> Iterator[Predicted]:
        """Each structure comes after a phrase that says where it is from. They are read and
        evaluated a batch at a time, so there may be any number. ``closest`` adds a result of that
        name: the shortest distance between each two elements."""
        wanted, n_atoms = self.wanted(names), 0
        batch: list[Predicted] = []
        for origin, atoms in structures:
            if n_atoms + len(atoms) > self.runner.batch_atoms:
                yield from self._batch(self._prepared_batch(batch, wanted), wanted, closest)
                batch, n_atoms = [], 0
            # A generator may go on to change the structure that it has just given.
            own = _snapshot(atoms)
            batch.append(Predicted(origin, own, atoms if isinstance(atoms, Searched) else own, {}))
            n_atoms += len(atoms) + 1
        yield from self._batch(self._prepared_batch(batch, wanted), wanted, closest)

    def _prepared_batch(self, batch: list[Predicted], wanted: set[str] | None) -> list[Predicted]:
        """All its elements are expanded first, since that renumbers them."""
        present = {number for each in batch for number in np.unique(each.atoms.numbers)}
        self._meet(np.flatnonzero([atomic_numbers[s] in present for s in self._symbols]))

        def prepared(each: Predicted) -> Predicted:
            try:
                return each._replace(prepared=self.prepared(each.prepared, wanted, False))
            except InputError as fault:
                return each._replace(fault=fault)

        return [prepared(each) for each in batch]

    def _meet(self, indices: np.ndarray) -> None:
        if not self._met[indices].all():
            self._met[indices] = True
            self._expand()

    def _expand(self) -> None:
        symbols = self.engine.use_elements(np.flatnonzero(self._met).tolist())
        self._used = [self._symbols.index(symbol) for symbol in symbols]
        self.runner.neighbourhood = _InUse(tuple(symbols), self._parameters.descriptor.cutoff)

    def _batch(
        self, batch: list[Predicted], wanted: set[str] | None, closest: bool
    ) -> list[Predicted]:
        """A batch that is refused is halved, until the structure at fault is alone."""
        if not (sound := [each for each in batch if each.fault is None]):
            return batch
        try:
            parts = [each.prepared for each in sound]
            found = self._results([each.atoms for each in sound], parts, wanted, closest)
        except _native.DeviceError:
            raise
        except InputError as fault:
            if len(batch) == 1:
                return [batch[0]._replace(fault=fault)]
            halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
            return [each for half in halves for each in self._batch(half, wanted, closest)]
        for each, results in zip(sound, found, strict=True):
            each.results.update(results)
        return batch

    def wanted(self, names: Iterable[str] | None) -> set[str] | None:
        if names is None:
            return None
        wanted = {names} if isinstance(names, str) else set(names)
        for name in wanted.difference(self._available):
            raise self.lacks(name)
        return wanted

    def prepared(self, atoms: Atoms, wanted: set[str] | None, single: bool) -> Any:
        if len(self._used) < len(self._symbols):
            self._meet(self._parameters.descriptor.element_indices(atoms.numbers))
        charge = self.total_charge(atoms)
        if self._charges and charge not in (None, usual := self._charges.total.item()):
            warn(
                f"The total charge is {charge:g}, and the model was trained on {usual:g}. The "
                "difference is spread over all atoms and changes no bond, and σ does not show that."
            )
        found = self.runner.prepared(atoms, single, charge)
        if wanted and wanted & NEED_CELL and not _volume(atoms):
            raise InputError("Stress needs a cell with three lattice vectors.")
        return found

    def total_charge(self, atoms: Atoms) -> float | None:
        """That which ``atoms`` states, if the model has charges."""
        return stated_charge(atoms) if self._charges else None

    def _results(
        self,
        structures: list[Atoms],
        parts: list[Any],
        names: set[str] | None,
        closest: bool = False,
    ) -> list[dict[str, Any]]:
        wanted = set(self._available) if names is None else names
        raw = self.runner.evaluate(parts, needs_of(wanted)._replace(closest=closest))
        self.doubts = raw.get("doubts", self.doubts)
        if "stress_sigma" in wanted:
            raw["member_virials"] = self._departures()[2]
        if "born_charges" in wanted:
            raw["born_charges"] = np.concatenate([*map(self._born_charges, structures)])
        if "charges" not in wanted:  # ASE's writers would put them in every file.
            raw.pop("charges", None)
        if closest:
            among_all = np.full((len(parts), *[len(self._symbols)] * 2), np.inf)
            centres, others = np.ix_(self._used, self._used)
            among_all[:, centres, others] = raw["closest"]
            raw["closest"] = among_all
        named, end = [], 0
        for frame, atoms in enumerate(structures):
            rows = slice(end, end := end + len(atoms))
            own = {name: each[frame if name in BY_FRAME else rows] for name, each in raw.items()}
            named.append(self.named(atoms, own))
        return named

    def named(self, atoms: Atoms, raw: dict[str, Any]) -> dict[str, Any]:
        """One structure's results. Those that go by atom may be torch's tensors."""
        energy = float(raw["energy" if "energy" in raw else "energies"].sum())
        results: dict[str, Any] = {"energy": energy, "free_energy": energy}
        plain = "energies", "forces", "novelty", "closest", *OF_CHARGES
        results |= {name: raw[name] for name in plain if name in raw}
        if "doubts" in raw:
            results["doubt"] = raw["doubts"][:, 0]
        if "virial" in raw and (volume := _volume(atoms)):
            for name, virial in (("stress", "virial"), ("stresses", "virials")):
                if virial in raw:
                    results[name] = raw[virial][..., *VOIGT] / -volume
        if "member_virials" in raw and (volume := _volume(atoms)):
            spread = np.linalg.norm(raw["member_virials"][:, *VOIGT], axis=0)
            results["stress_sigma"] = spread * self._parameters.stress_scale / volume
        if "summed_spreads" in raw:
            results |= self._sigmas(atoms, energy, raw)
        return results

    def _born_charges(self, atoms: Atoms) -> np.ndarray:
        """On the host, whatever the device."""
        neighbours = self.runner.neighbourhood.neighbour_list(atoms)
        neighbours.state_charge(self.total_charge(atoms))
        return self.engine.born_charges(neighbours)

    def cause(self, atoms: Atoms, index: int) -> str:
        if not 0 <= index < len(atoms):
            raise InputError(f"There is no atom {index} among {len(atoms)}, counted from 0.")
        part = self.prepared(atoms, self.wanted("doubt"), True)
        doubts = self.runner.evaluate([part], needs_of({"doubt"}))["doubts"]
        return self.engine.cause(
            self.runner.neighbourhood.neighbour_list(atoms), index, doubts[index]
        )

    def near_core(self) -> np.ndarray:
        """(atoms,), for the structure last predicted: whether an atom has a neighbour inside the
        repulsive core, or lies within the cutoff of one that has."""
        return self.runner.core_marks() > 0

    def spread_gradient(self) -> np.ndarray:
        """(atoms, 3): of the raw epistemic energy σ, for the structure last predicted."""
        energies, forces, _ = self._departures()
        departures = energies.sum(axis=0)
        return -np.einsum("k,ika->ia", departures / (np.linalg.norm(departures) or 1.0), forces)

    def _departures(self) -> list[np.ndarray]:
        """The members' raw departures in energies, forces and virials, along the second axis."""
        spreads, *others = self.runner.departures()
        count = count_members(self._parameters)
        return [each[:, :count] for each in (spreads[:, VARIANCE_OUTPUTS:], *others)]

    def _sigmas(self, atoms: Atoms, energy: float, raw: dict[str, Any]) -> dict[str, Any]:
        parameters, forces, summed = self._parameters, raw["force_variances"], raw["summed_spreads"]
        totals = forces[..., 0] + forces[..., 1]
        departures = (
            summed[VARIANCE_OUTPUTS:][: count_members(parameters)] * parameters.energy_scale
        )
        energies = [*self.engine.energy_variances(summed)]
        raw_energy_sigma = math.sqrt(sum(energies)) / parameters.energy_scale
        if parameters.open_zeros is not None:
            shifts = parameters.open_zeros @ parameters.counts(atoms)
            departures = np.append(departures, shifts)
            energies[0] += shifts @ shifts
        results = {
            "force_sigma_xyz": totals**0.5,
            "force_sigma": totals.sum(1) ** 0.5,
            "energy_sigma": math.sqrt(sum(energies)),
            "member_energies": energy + departures * len(departures) ** 0.5,
            "energy_sigma_raw": raw_energy_sigma,
        }
        if isinstance(forces, np.ndarray):
            scales = self._force_scales[parameters.descriptor.element_indices(atoms.numbers)]
            results["force_sigma_raw"] = results["force_sigma"] / scales
        for index, part in enumerate(_PARTS):
            results[f"force_sigma_{part}"] = forces[..., index].sum(1) ** 0.5
            results[f"energy_sigma_{part}"] = math.sqrt(energies[index])
        return {name: value for name, value in results.items() if name in self._available}

    def lacks(self, name: str) -> InputError:
        if name not in RESULTS:
            return unknown_name("result", name, self._available)
        if name in OF_CHARGES:
            return InputError(f"This model has no {name}. Train it with --charges.")
        if "force_sigma" not in self._available or name == "doubt":
            return InputError(f"This model has no {name}. Add uncertainty with `uqpot calibrate`.")
        part = next(part for part in _PARTS if name in _SIGMAS[part])
        others = ", ".join(key for key, method in METHODS.items() if method.has(part))
        return InputError(
            f"This model's method, {self._parameters.record.get('method')}, has no {part} part, "
            f"so it cannot give {name}. These methods have one: {others}."
        )


def _volume(atoms: Atoms) -> float:
    """Zero if it is not finite. Plain floats take a tenth of NumPy's time, which a call notices."""
    (a, b, c), (d, e, f), (g, h, i) = atoms.cell.array.tolist()
    volume = abs(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))
    return volume if math.isfinite(volume) else 0.0


def _snapshot(atoms: Atoms) -> Atoms:
    copy = atoms.copy()
    copy.calc = atoms.calc
    return copy
