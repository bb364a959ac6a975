"""Harmonic phonon bands, by phonopy's finite displacements along ASE's standard path."""

from collections.abc import Iterator

import numpy as np
from ase import Atoms, units
from ase.calculators.calculator import Calculator
from ase.cell import Cell

from uqpot.properties.crystal import Crystal
from uqpot.properties.geometry.cells import SYMMETRY_TOLERANCE
from uqpot.properties.task import Axes, Quantity, Task

_WIDTH = 14.0  # Å, of the supercell
_DISPLACEMENT = 0.01  # Å
_POINTS = 120
_COULOMB = units.Hartree * units.Bohr


def tasks(crystal: Crystal) -> Iterator[Task]:
    from phonopy import Phonopy
    from phonopy.structure.atoms import PhonopyAtoms

    is_polar, crystal = crystal.is_polar, crystal.with_masses or crystal
    own = crystal.atoms
    fractions, repeats = own.get_scaled_positions(wrap=False), np.array(crystal.repeats(_WIDTH))
    unit = PhonopyAtoms(
        symbols=list(own.symbols),
        cell=own.cell.array,
        scaled_positions=fractions,
        masses=own.get_masses(),
    )
    phonopy = Phonopy(unit, np.diag(repeats), crystal.centring, symprec=SYMMETRY_TOLERANCE / 10)
    phonopy.generate_displacements(_DISPLACEMENT, is_plusminus=True)
    supercell = phonopy.supercell
    sources = [supercell.u2u_map[index] for index in supercell.s2u_map]
    path = Cell(phonopy.primitive.cell).bandpath(
        npoints=_POINTS, pbc=[True, True, not crystal.is_sheet]
    )
    x, places, labels = path.get_linear_kpoint_axis()
    n_bands = 3 * len(phonopy.primitive)

    # The top and bottom at each special point, but for the acoustic zeros at Γ.
    picks = {
        f"phonon_{label}_{end}": (np.abs(path.kpts - path.special_points[label]).sum(1).argmin(), k)
        for label in labels
        for end, k in (("lowest", 0), ("highest", -1))
        if label != "G" or (k == -1 and n_bands > 3)
    }

    elements = [*dict.fromkeys(own.symbols)]
    primitive_atoms = [sources[index] for index in phonopy.primitive.p2s_map]
    at_gamma = ~path.kpts.any(axis=1)
    wave_vectors = _beside_gamma(path.kpts, x) if is_polar else path.kpts

    def frequencies() -> np.ndarray:
        phonopy.run_qpoints(wave_vectors)
        return phonopy.qpoints.frequencies

    def with_field(rest: Atoms, born: np.ndarray) -> np.ndarray:
        """Screened charges need a dielectric constant of 1. The splitting goes as Z² / V."""
        if np.isnan(born).any():
            return np.where(at_gamma[:, None], np.nan, frequencies())
        scaled = born[primitive_atoms] * (own.cell.volume / rest.cell.volume) ** 0.5
        phonopy.nac_params = {"born": scaled, "dielectric": np.eye(3), "factor": _COULOMB}
        return frequencies()

    def bands(calculator: Calculator) -> list[float]:
        # In reduced coordinates the bands depend only on the force constants, so one Phonopy
        # serves every potential, each at its own relaxed cell.
        rest, forces = crystal.relaxed(calculator), []
        moved = (rest.get_scaled_positions(wrap=False) - fractions)[sources] / repeats
        perfect = Atoms(
            supercell.symbols,
            cell=repeats[:, None] * rest.cell.array,
            scaled_positions=supercell.scaled_positions + moved,
            pbc=True,
        )
        for each in phonopy.dataset["first_atoms"]:
            atoms = perfect.copy()
            atoms.positions[each["number"]] += each["displacement"]
            forces.append(calculator.get_forces(atoms))
        phonopy.nac_params, phonopy.forces = None, forces
        phonopy.produce_force_constants(calculate_full_force_constants=False)
        found, polar = frequencies(), []
        if is_polar:
            born, transverse = _born_charges(rest, calculator), found[at_gamma].max()
            found = with_field(rest, born)
            means = [np.trace(born[own.symbols == each].mean(axis=0)) / 3 for each in elements]
            polar = [found[at_gamma].max(), transverse, *means]
        return [found.max(), *(found[each] for each in picks.values()), *polar, *found.ravel()]

    note = f"{len(supercell)} atoms; a negative frequency is imaginary"
    if own.has("masses"):
        masses = dict.fromkeys(zip(own.symbols, own.get_masses().round(3), strict=True))
        note += "; masses " + ", ".join(f"{symbol} {mass:g}" for symbol, mass in [*masses][:6])
    quantities = [Quantity("phonon_highest", "THz", note), *(Quantity(k, "THz") for k in picks)]
    if is_polar:
        quantities += [
            Quantity("phonon_LO", "THz", "the highest at Γ, with its electric field"),
            Quantity("phonon_TO", "THz", "the highest at Γ, without"),
            *(Quantity(f"born_charge_{each}", "e", "screened: over √ε∞") for each in elements),
        ]
    ticks = list(zip(map(float, places), labels, strict=True))
    yield Task(
        quantities, bands, Axes(x.tolist(), "Wave vector", "Frequency (THz)", n_bands, ticks)
    )


def _born_charges(atoms: Atoms, calculator: Calculator) -> np.ndarray:
    """NaN from a reference that has none."""
    if "born_charges" not in getattr(calculator, "implemented_properties", ()):
        return np.full((len(atoms), 3, 3), np.nan)
    return calculator.get_property("born_charges", atoms.copy())


def _beside_gamma(points: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """At Γ the field depends on the direction, so each is moved a little along its own leg."""
    moved = points.copy()
    for index in np.flatnonzero(~points.any(axis=1)):
        goes_on = index + 1 < len(points) and distances[index + 1] > distances[index] + 1e-9
        moved[index] = 0.02 * points[index + 1 if goes_on else index - 1]
    return moved
