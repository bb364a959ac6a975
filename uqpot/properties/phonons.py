"""Harmonic phonon bands, by phonopy's finite displacements along ASE's standard path."""

from collections.abc import Iterator

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.cell import Cell

from uqpot.properties.crystal import Crystal
from uqpot.properties.geometry.cells import SYMMETRY_TOLERANCE
from uqpot.properties.task import Axes, Quantity, Task

_WIDTH = 14.0  # Å, of the supercell
_DISPLACEMENT = 0.01  # Å
_POINTS = 120


def tasks(crystal: Crystal) -> Iterator[Task]:
    from phonopy import Phonopy
    from phonopy.structure.atoms import PhonopyAtoms

    crystal = crystal.with_masses or crystal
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
        phonopy.forces = forces
        phonopy.produce_force_constants(calculate_full_force_constants=False)
        phonopy.run_qpoints(path.kpts)
        found = phonopy.qpoints.frequencies
        return [found.max(), *(found[each] for each in picks.values()), *found.ravel()]

    note = f"{len(supercell)} atoms; a negative frequency is imaginary"
    if own.has("masses"):
        masses = dict.fromkeys(zip(own.symbols, own.get_masses().round(3), strict=True))
        note += "; masses " + ", ".join(f"{symbol} {mass:g}" for symbol, mass in [*masses][:6])
    quantities = [Quantity("phonon_highest", "THz", note), *(Quantity(k, "THz") for k in picks)]
    ticks = list(zip(map(float, places), labels, strict=True))
    yield Task(
        quantities, bands, Axes(x.tolist(), "Wave vector", "Frequency (THz)", n_bands, ticks)
    )
