"""Finds a frame's energy, forces and stress under the names that codes give them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from ase.stress import full_3x3_to_voigt_6_stress

from uqpot.errors import InputError, unknown_name
from uqpot.files import fingerprint
from uqpot.structures import predictions
from uqpot.structures.predictions import Fields
from uqpot.structures.weights import Weights, weights_of
from uqpot.structures.withheld import reason_withheld
from uqpot.structures.zeroed_forces import zeroed_atoms

_TENSIONS = {"ev": 1.0, "gpa": units.GPa, "kbar": 1000 * units.bar, "bar": units.bar}
# What turns a stress into eV/Å³, tension positive. "-pressure" is for compression positive.
STRESS_UNITS = _TENSIONS | {f"{name}-pressure": -unit for name, unit in _TENSIONS.items()}
CONVERTED_STRESS = "eV/A^3, converted"  # marks a frame whose file stated another unit
_UNWEIGHTED = Weights()
_RESULTS = re.compile("energ|stress|virial|weight$", re.IGNORECASE)
_PER_ATOM_RESULTS = re.compile("energ|stress|virial|force|gradient|^for$", re.IGNORECASE)
_NAMES = {
    "free_energy": "free_energy",
    "energy": "energy",
    "forces": "forces|force|for",
    "stress": "stress|virial|virials",
}


@dataclass(frozen=True)
class Frame:
    """A structure and its labels in ASE's units. A label that the frame lacks is None."""

    atoms: Atoms
    origin: str  # where it came from, for messages
    energy: float | None
    forces: np.ndarray | None  # (atoms, 3)
    stress: np.ndarray | None  # (6,), in Voigt order
    uses_free_energy: bool = False
    weights: Weights = _UNWEIGHTED  # A label whose weight is 0 is None.
    masked: np.ndarray | None = None  # (atoms,): those whose force a constraint has replaced
    has_d3: bool = False  # whether uqpot has added that correction to the labels
    twin: "Frame | None" = None  # Where a model made the labels, those of that model's twin.
    anchored: str = ""  # "energy" or "all": the labels that a result rests on, and a fit must meet

    @property
    def has_force(self) -> np.ndarray:
        """(atoms,): whether each one's force is a label."""
        if self.forces is None or self.masked is None:
            return np.full(len(self.atoms), self.forces is not None)
        return ~self.masked

    @property
    def known_forces(self) -> np.ndarray:
        """(labelled atoms, 3)."""
        return np.zeros((0, 3)) if self.forces is None else self.forces[self.has_force]

    def group(self, key: str = "config_type") -> str | None:
        values = (value for name, value in self.atoms.info.items() if name.lower() == key.lower())
        if (value := next(map(str, values), None)) is not None or not self.file:
            return value
        if key == "folder":
            return str(Path(self.file).parent)
        return self.file if key == "file" else None

    @property
    def file(self) -> str:
        """Empty for a frame that came from none."""
        return self.origin.rpartition(", frame")[0]


@dataclass(frozen=True)
class LabelKeys:
    """The user's names for the labels. None accepts the usual ones."""

    energy: str | None = None
    forces: str | None = None
    stress: str | None = None
    stress_unit: str | None = None

    def __post_init__(self) -> None:
        if self.stress_unit is not None and self.stress_unit.lower() not in STRESS_UNITS:
            raise unknown_name("stress unit", self.stress_unit, STRESS_UNITS)


def fingerprint_of(frames: Iterable[Frame]) -> str:
    """Changes with any structure, label, group or weight, and with their order."""
    return fingerprint(
        *(
            fingerprint(
                *(f.atoms.numbers.astype(np.int64), f.atoms.positions, f.atoms.cell.array),
                *(f.atoms.pbc, f.energy, f.forces, f.stress, f.group()),
                *(f.weights if f.weights != _UNWEIGHTED else ()),
                *filter(None, [f.anchored]),
            )
            for f in frames
        )
    )


def stored_fields(atoms: Atoms) -> Fields:
    """Everything stored with a frame. A calculator's results count only if they are current."""
    arrays = [item for item in atoms.arrays.items() if item[0] not in ("numbers", "positions")]
    calc = atoms.calc
    current = hasattr(calc, "results") and not calc.check_state(atoms, tol=1e-12)
    return [*(calc.results.items() if current else ()), *atoms.info.items(), *arrays]


def given_fields(atoms: Atoms) -> Fields:
    """What is stored with a frame, less a model's predictions."""
    fields = stored_fields(atoms)
    if isinstance(atoms.calc, SinglePointCalculator) and atoms.calc.name == "uqpot":
        # ASE's traj and db files name the calculator. An energy in info alone is that of the
        # frame from which the run began.
        kept = [
            (name, value) for name, value in fields if value is not atoms.calc.results.get(name)
        ]
        is_labelled = any(re.search("forces?$", name, re.IGNORECASE) for name, _ in kept)
        fields = kept if is_labelled else [each for each in kept if not _RESULTS.search(each[0])]
    return predictions.without(predictions.predictions_in(fields), fields)


def is_from_a_model(atoms: Atoms) -> bool:
    """Whether uqpot has written to the frame, which may have been labelled since."""
    named = isinstance(atoms.calc, SinglePointCalculator) and atoms.calc.name == "uqpot"
    return named or "force_sigma" in atoms.arrays or predictions.MARK + "energy" in atoms.info


def settings_of(atoms: Atoms) -> dict[str, np.ndarray]:
    """The arrays that steer a calculation, such as the starting magnetic moments."""
    names = "initial_magmoms", "initial_charges", "tags"
    return {name: atoms.arrays[name].copy() for name in names if name in atoms.arrays}


def without_results(atoms: Atoms) -> Atoms:
    """A copy with no calculator, and no energy, force or stress under any usual name."""
    bare = atoms.copy()
    bare.info = {name: value for name, value in bare.info.items() if not _RESULTS.search(str(name))}
    for name in [name for name in bare.arrays if _PER_ATOM_RESULTS.search(name)]:
        del bare.arrays[name]
    return bare


def without_labels(atoms: Atoms) -> Atoms:
    """The structure with its settings, and what ``info`` holds but energies, stress and weights."""
    info = {name: value for name, value in atoms.info.items() if not _RESULTS.search(name)}
    bare = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc, info=info)
    bare.arrays |= settings_of(atoms)
    return bare


def label(atoms: Atoms, origin: str, keys: LabelKeys) -> Frame:
    if reason := reason_withheld(atoms):
        raise InputError(reason)
    fields = given_fields(atoms)
    has_virial = any(re.fullmatch("((ref|dft)_)?virials?", name.lower()) for name, _ in fields)
    weights = weights_of(atoms.info, has_virial)
    if str(atoms.info.get("config_type")) == "IsolatedAtom" and not weights.energy:
        weights = _UNWEIGHTED  # MACE takes its reference energies from these, whatever the weight.
    energy = free = forces = stress = None
    if weights.energy:
        energy = _agreed(atoms, fields, "energy", keys.energy)
        free = None if keys.energy else _agreed(atoms, fields, "free_energy", None)
    if weights.forces:
        forces = _agreed(atoms, fields, "forces", keys.forces)
    if weights.stress and atoms.cell.rank == 3:
        unit = STRESS_UNITS[(keys.stress_unit or "ev").lower()]
        if atoms.info.get("stress_unit") == CONVERTED_STRESS:  # The option still gives the sign.
            unit = np.sign(unit)
        stress = _agreed(atoms, fields, "stress", keys.stress, unit)
    masked = None if forces is None else zeroed_atoms(atoms, forces)
    chosen = energy if free is None else free  # With smearing, forces are the latter's gradient.
    return Frame(
        atoms,
        origin,
        None if chosen is None else float(chosen[0]),
        None if masked is None or masked.all() else forces,
        stress,
        uses_free_energy=free is not None and energy is not None and free[0] != energy[0],
        weights=weights,
        masked=masked if masked is not None and masked.any() else None,
    )


def _agreed(
    atoms: Atoms, fields: Fields, quantity: str, key: str | None, unit: float = 1.0
) -> np.ndarray | None:
    pattern = re.escape(key) if key else f"((ref|dft)_)?({_NAMES[quantity]})"
    found = [
        (name, _convert(atoms, quantity, name, value, unit))
        for name, value in fields
        if re.fullmatch(pattern, name, re.IGNORECASE)
    ]
    for name, value in found[1:]:
        if not np.allclose(value, found[0][1], rtol=0 if "energy" in quantity else 1e-4, atol=1e-5):
            option = quantity.removeprefix("free_")
            raise InputError(
                f"'{found[0][0]}' and '{name}' disagree. Choose one with --{option}-key "
                f"({option}_key in Python)."
            )
    return found[0][1] if found else None


def _convert(atoms: Atoms, quantity: str, name: str, value: Any, unit: float) -> np.ndarray:
    try:
        numbers = np.array(value, dtype=float).ravel()
    except (TypeError, ValueError):
        raise InputError(f"'{name}' is not numeric: {value!r:.60}.") from None
    if isinstance(value, bool | np.bool_):  # ASE reads a key with no value as True.
        raise InputError(f"'{name}' has no numeric value.")
    if not np.isfinite(numbers).all():
        raise InputError(f"'{name}' holds NaN or infinity. Remove that label or the frame.")
    sizes = {"forces": (3 * len(atoms),), "stress": (6, 9)}.get(quantity, (1,))
    if numbers.size not in sizes:
        raise InputError(
            f"'{name}' has {numbers.size} numbers, not {' or '.join(map(str, sizes))}."
        )
    if quantity == "forces":
        return numbers.reshape(-1, 3)
    if quantity == "stress":
        voigt = numbers if numbers.size == 6 else full_3x3_to_voigt_6_stress(numbers.reshape(3, 3))
        return -voigt / atoms.get_volume() if "virial" in name.lower() else voigt * unit
    return numbers
