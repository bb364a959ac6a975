"""Materials with a cheap truth, warm frames of them, and paths that lead out of those frames."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms, units
from ase.build import add_adsorbate, bulk, fcc100, molecule
from ase.calculators.calculator import Calculator
from ase.calculators.emt import EMT
from ase.calculators.lammpslib import LAMMPSlib
from ase.calculators.singlepoint import SinglePointCalculator
from ase.md.langevin import Langevin

Path_ = Callable[[Atoms, float], None]


def squeeze(atoms: Atoms, share: float) -> None:
    atoms.set_cell(atoms.cell * np.cbrt(1 - 0.35 * share), scale_atoms=True)


def stretch(atoms: Atoms, share: float) -> None:
    atoms.set_cell(atoms.cell * np.cbrt(1 + 0.7 * share), scale_atoms=True)


def shear(atoms: Atoms, share: float) -> None:
    strain = np.eye(3)
    strain[1, 0] = 0.4 * share
    atoms.set_cell(atoms.cell @ strain, scale_atoms=True)


def cleave(atoms: Atoms, share: float) -> None:
    atoms.cell[2, 2] += 5 * share


def _last_bond(atoms: Atoms) -> np.ndarray:
    vectors = atoms.get_distances(-1, range(len(atoms) - 1), mic=True, vector=True)
    return min(vectors, key=np.linalg.norm)


def collide(atoms: Atoms, share: float) -> None:
    atoms.positions[-1] += 0.45 * share * _last_bond(atoms)


def pull(atoms: Atoms, share: float) -> None:
    atoms.positions[-1] -= 1.2 * share * _last_bond(atoms)


def lift(atoms: Atoms, share: float) -> None:
    atoms.positions[-1, 2] += 3 * share


def slide(atoms: Atoms, share: float) -> None:
    atoms.positions[-1, :2] += 1.3 * share


def enrich(atoms: Atoms, share: float) -> None:
    ranked = sorted(set(atoms.numbers), key=lambda number: np.sum(atoms.numbers == number))
    atoms.numbers[np.flatnonzero(atoms.numbers == ranked[-1])[: round(8 * share)]] = ranked[0]


def labelled(atoms: Atoms, labeller: Calculator) -> Atoms:
    frame = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc)
    names = ("energy", "forces", "stress") if atoms.pbc.all() else ("energy", "forces")
    results = {name: labeller.get_property(name, frame) for name in names}
    frame.calc = SinglePointCalculator(frame, **results)
    return frame


class Case(NamedTuple):
    start: Atoms
    hottest: float  # K
    paths: tuple[Path_, ...]
    commands: tuple[str, ...] = ()  # of LAMMPS; without any, EMT labels a solid and xTB a molecule

    def labeller(self) -> Calculator:
        if not self.start.pbc.any():
            from tblite.ase import TBLite

            return TBLite(method="GFN2-xTB", verbosity=0)
        if not self.commands:
            return EMT()
        import lammps

        folder = Path(lammps.__file__).parent / "share/lammps/potentials"
        return LAMMPSlib(
            lmpcmds=[each.format(folder) for each in self.commands],
            atom_types={symbol: k for k, symbol in enumerate(sorted(set(self.start.symbols)), 1)},
            lammps_header=["units metal", "atom_style charge", "atom_modify map array sort 0 0"],
            keep_alive=True,
        )

    def dynamics(self, atoms: Atoms, kelvin: float, seed: int) -> Langevin:
        step = min(np.sqrt(atoms.get_masses().min()) / 2, 3) * units.fs
        rng = np.random.default_rng(seed)
        return Langevin(atoms, step, temperature_K=kelvin, friction=0.15, fixcm=False, rng=rng)

    def warm_frames(self, count: int) -> Iterator[Atoms]:
        """Heated from a third of the highest temperature, in cells strained by up to 1.5%."""
        atoms, rng = self.start.copy(), np.random.default_rng(0)
        atoms.calc = labeller = self.labeller()
        dynamics = self.dynamics(atoms, self.hottest, seed=1)
        for kelvin in np.linspace(1 / 3, 1, count) * self.hottest:
            if squeeze in self.paths:
                atoms.set_cell(self.start.cell * rng.uniform(0.985, 1.015), scale_atoms=True)
            dynamics.set_temperature(temperature_K=kelvin)
            dynamics.run(40)
            yield labelled(atoms, labeller)

    def along(self, path: Path_) -> Iterator[Atoms]:
        for share in np.linspace(0, 1, 21):
            atoms = self.start.copy()
            path(atoms, share)
            atoms.rattle(0.02, seed=1)
            yield atoms


def _crystal(*words: str, a: float) -> Atoms:
    return bulk(*words, a=a, cubic=True).repeat(2)


def _ordered(host: str, corner: str, a: float) -> Atoms:
    cell = bulk(host, "fcc", a=a, cubic=True)
    cell.symbols[0] = corner
    return cell.repeat(2)


def _covered(slab: Atoms, adsorbate: str, height: float, site: str) -> Atoms:
    add_adsorbate(slab, adsorbate, height, site)
    slab.info = {}
    return slab


def _boxed(name: str) -> Atoms:
    return molecule(name, vacuum=7, pbc=True)


def _ions(charge: float, pairs: tuple[str, ...]) -> tuple[str, ...]:
    """The first type has ``charge``. The Coulomb sum is damped, so a local model can hold it."""
    return (
        *(f"set type 1 charge {charge}", f"set type 2 charge {-charge}"),
        "pair_style born/coul/dsf 0.35 7.0",
        *(f"pair_coeff {each}" for each in pairs),
    )


_CRYSTAL = squeeze, stretch, shear, cleave, collide
_AIREBO = "pair_style airebo 3.0", "pair_coeff * * {}/CH.airebo C H"
# Fumi and Tosi's sodium chloride, and Lewis and Catlow's magnesium oxide.
_NACL = (
    "1 1 0.158 0.317 3.17 72.4 145.4",
    "1 2 0.211 0.317 2.755 6.99 8.68",
    "2 2 0.264 0.317 2.34 1.05 0.5",
)
_MGO = "1 1 0 1 0 0 0", "1 2 821.6 0.3242 0 0 0", "2 2 22764 0.149 0 27.88 0"

CASES = {
    "Ge": Case(
        _crystal("Ge", a=5.55),
        1000,
        _CRYSTAL,
        ("pair_style tersoff", "pair_coeff * * {}/Ge.tersoff Ge"),
    ),
    "NaCl": Case(_crystal("NaCl", "rocksalt", a=5.65), 900, _CRYSTAL, _ions(-1, _NACL)),
    "ethane": Case(_boxed("C2H6"), 900, (collide, pull), _AIREBO),
    "Al": Case(_crystal("Al", a=4.0), 600, _CRYSTAL),
    "Si": Case(
        _crystal("Si", a=5.431), 1400, _CRYSTAL, ("pair_style sw", "pair_coeff * * {}/Si.sw Si")
    ),
    "MgO": Case(_crystal("MgO", "rocksalt", a=4.2), 1800, _CRYSTAL, _ions(2, _MGO)),
    "ethanol": Case(molecule("CH3CH2OH"), 600, (collide, pull)),
    "Ni3Pd": Case(_ordered("Ni", "Pd", 3.59), 1000, (*_CRYSTAL, enrich)),
    "N/Cu": Case(
        _covered(fcc100("Cu", (3, 3, 3), a=3.59, vacuum=7, periodic=True), "N", 0.9, "hollow"),
        600,
        (lift, slide, collide),
    ),
}
