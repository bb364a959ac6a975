"""Elastic constants, from the stress of strained cells whose atoms have relaxed."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
from ase import units
from ase.calculators.calculator import Calculator

from uqpot.descriptors.base import VOIGT
from uqpot.properties.crystal import Crystal
from uqpot.properties.relaxation import Relaxation
from uqpot.properties.task import Quantity, Task

Stiffness = Callable[..., np.ndarray]
_STRAIN = 0.003
_IN_PLANE = [0, 1, 5]
_SHEET = np.ix_(_IN_PLANE, _IN_PLANE)
_USUAL = [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2), (3, 3), (4, 4), (5, 5)]
_ORDER = _USUAL + [(i, j) for i in range(6) for j in range(i, 6) if (i, j) not in _USUAL]
# (6, 3, 3): the tensor of each unit Voigt strain, in which a shear counts twice.
_STRAINS = np.einsum("ka,kb->kab", np.eye(3)[VOIGT[0]], np.eye(3)[VOIGT[1]])
_STRAINS = (_STRAINS + _STRAINS.transpose(0, 2, 1)) / 2


def tasks(crystal: Crystal) -> Iterator[Task]:
    return _of_sheet(crystal) if crystal.is_sheet else _of_bulk(crystal)


def _of_bulk(crystal: Crystal) -> Iterator[Task]:
    """Each constant needs one strain. A soft shear then spoils no other constant."""
    whole = _stiffness(crystal, range(6))
    for i, j in _independent(crystal.turns):
        yield Task(
            [Quantity(f"C{i + 1}{j + 1}", "GPa")],
            partial(_constant, whole, i, j),
            caveat=lambda calculator: _born(whole(calculator)),
        )


def _constant(stiffness: Stiffness, i: int, j: int, calculator: Calculator) -> list[float]:
    return [stiffness(calculator, j)[i, j] / units.GPa]


def _of_sheet(crystal: Crystal) -> Iterator[Task]:
    """Stress times the cell's height is force per length, in which the vacuum cancels."""
    constants = [(0, 0), (1, 1), (0, 1), (5, 5)]
    if {(0, 5), (1, 5)} & set(_independent(crystal.turns)):
        constants += [(0, 5), (1, 5)]
    stiffness = _stiffness(crystal, _IN_PLANE)

    def elastic_constants(calculator: Calculator) -> list[float]:
        found = stiffness(calculator) * crystal.atoms.cell[2, 2] / (units.J / units.m**2)
        compliance = np.linalg.pinv(found[_SHEET])[:2, :2]
        youngs = 1 / compliance.diagonal()
        moduli = [1 / compliance.sum(), *youngs, *(-compliance[0, 1] * youngs)]
        return [*(found[each] for each in constants), *moduli]

    quantities = [
        *(Quantity(f"C{i + 1}{j + 1}", "N/m", "of a sheet" * (j == 0)) for i, j in constants),
        Quantity("layer_modulus", "N/m", "under equal tension in all directions of the plane"),
        *(Quantity(f"youngs_modulus_{axis}", "N/m") for axis in "xy"),
        *(Quantity(f"poisson_ratio_{axis}", "", f"under tension along {axis}") for axis in "xy"),
    ]
    yield Task(quantities, elastic_constants, caveat=lambda each: _born(stiffness(each)[_SHEET]))


def _born(stiffness: np.ndarray) -> str:
    """Born's criterion: every strain must cost energy."""
    return "unstable to strain" * bool(np.linalg.eigvalsh(stiffness + stiffness.T)[0] <= 0)


def _stiffness(crystal: Crystal, columns: Iterable[int]) -> Stiffness:
    """A function that gives these columns of the (6, 6) matrix, in eV/Å³, or only one of them."""
    relaxations = {(j, sign): Relaxation(fmax=1e-5) for j in columns for sign in (1, -1)}

    is_averaged = crystal.average or crystal.is_sheet

    def stiffness(calculator: Calculator, only: int | None = None) -> np.ndarray:
        rest, found = crystal.relaxed(calculator), np.zeros((6, 6))
        for (j, sign), relaxation in relaxations.items():
            if only not in (None, j) and not is_averaged:
                continue
            atoms = rest.copy()
            atoms.set_cell(rest.cell @ (np.eye(3) + sign * _STRAIN * _STRAINS[j]), scale_atoms=True)
            found[:, j] += sign * relaxation(atoms, calculator).get_stress() / (2 * _STRAIN)
        return _averaged(found, crystal.turns) if is_averaged else found

    return stiffness


def _averaged(stiffness: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Over the point group. A random supercell has that symmetry only on average."""
    turned = np.einsum("gab,kbc,gdc->gkad", turns, _STRAINS, turns)[..., VOIGT[0], VOIGT[1]]
    turned[..., 3:] *= 2
    return (turned @ stiffness @ turned.transpose(0, 2, 1)).mean(axis=0)


def _independent(turns: np.ndarray) -> list[tuple[int, int]]:
    """The constants that symmetry neither makes zero nor ties to earlier ones."""
    turned = np.einsum("gab,kbc,gdc->gkad", turns, _STRAINS, turns)
    rows: list[np.ndarray] = []
    found = []
    for i, j in _ORDER:
        # A constant is the stiffness contracted with this tensor, so with its symmetric part.
        tensor = np.einsum("gab,gcd->abcd", turned[:, i], turned[:, j]) / len(turns)
        row = (tensor + tensor.transpose(2, 3, 0, 1)).ravel()
        if np.linalg.matrix_rank(np.array([*rows, row]), tol=1e-6) > len(rows):
            rows.append(row)
            found.append((i, j))
    return found
