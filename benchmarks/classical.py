"""Classical potentials as the truth: their labels, and their own dynamics in plain LAMMPS
inputs."""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from itertools import combinations_with_replacement
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import read, write

POTENTIALS = Path(find_spec("lammps").origin).parent / "share/lammps/potentials"
_BLOCKS = 8


class Classical(NamedTuple):
    crystal: Atoms
    commands: str
    melts: float  # K, roughly
    timestep: float  # fs


def _eam(style: str, file: str, symbols: str) -> str:
    return f"pair_style eam/{style}\npair_coeff * * {POTENTIALS / file} {symbols}"


def _salt(rho: float, *pairs: str) -> str:
    """Tosi and Fumi's form with damped, shifted charges. The first type is the cation."""
    lines = ["set type 1 charge 1", "set type 2 charge -1", "pair_style born/coul/dsf 0.22 9"]
    rows = (each.split(None, 1) for each in pairs)
    types = "1 1", "1 2", "2 2"
    lines += (f"pair_coeff {t} {a} {rho} {rest}" for t, (a, rest) in zip(types, rows, strict=True))
    return "\n".join([*lines, "pair_modify shift yes"])


def _cubic(*given: object) -> Atoms:
    return bulk(*given, cubic=True)


def _two(first: str, second: str, a: float) -> Atoms:
    return Atoms([first, second], [[0] * 3, [a / 2] * 3], cell=[a] * 3, pbc=True)


_SW = f"pair_style sw\npair_coeff * * {POTENTIALS / 'Si.sw'} Si"
_NACL = _salt(
    0.317, "0.2637 2.34 1.0486 0.4993", "0.2110 2.755 6.9906 8.6758", "0.1582 3.17 72.402 145.43"
)
MATERIALS = {
    "Cu": Classical(
        _cubic("Cu", "fcc", 3.615), _eam("alloy", "Cu_mishin1.eam.alloy", "Cu"), 1325, 3
    ),
    "Al": Classical(_cubic("Al", "fcc", 4.05), _eam("fs", "Al_mm.eam.fs", "Al"), 930, 3),
    "Si": Classical(_cubic("Si", "diamond", 5.43), _SW, 1680, 1.5),
    "NaCl": Classical(_cubic("NaCl", "rocksalt", 5.65), _NACL, 1070, 3),
    "CuZr": Classical(_two("Cu", "Zr", 3.27), _eam("fs", "CuZr_mm.eam.fs", "Cu Zr"), 1340, 3),
    # The factors of the model's error were chosen on these.
    "Mg": Classical(bulk("Mg"), _eam("fs", "Mg_mm.eam.fs", "Mg"), 915, 3),
    "Fe": Classical(_cubic("Fe", "bcc", 2.86), _eam("fs", "Fe_mm.eam.fs", "Fe"), 1770, 2.5),
}


def _run(material: Classical, atoms: Atoms, commands: str, folder: Path) -> None:
    types = [*dict.fromkeys(material.crystal.symbols)]
    write(folder / "data", atoms, "lammps-data", specorder=types, masses=True, atom_style="charge")
    head = f"units metal\natom_style charge\nread_data data\n{material.commands}\nneighbor 1 bin\n"
    (folder / "in").write_text(f"{head}timestep {material.timestep / 1000}\n{commands}")
    program = Path(sys.executable).with_name("lmp")
    subprocess.run([program, "-in", "in", "-screen", "none"], cwd=folder, check=True)


def _npt(kelvin: float, gpa: float = 0, shape: str = "iso") -> str:
    return f"fix m all npt temp {kelvin} {kelvin} 0.2 {shape} {gpa * 1e4} {gpa * 1e4} 2\n"


def _started(kelvin: float, molten_from: float | None, seed: int = 1) -> str:
    start = f"velocity all create {kelvin} {seed} mom yes\n"
    if molten_from:
        start += f"fix m all nvt temp {molten_from} {molten_from} 0.1\nrun 2000\nunfix m\n"
        start += f"fix m all nvt temp {kelvin} {kelvin} 0.1\nrun 500\nunfix m\n"
    return start


def labelled_frames(material: Classical, cells: list[Atoms], count: int) -> list[Atoms]:
    """Two fifths are crystals, from half the melting point to above it. The rest are liquids, from
    just below it to 1.4 times it. Pressures are within a gigapascal of zero."""
    rng, frames, n_solid = np.random.default_rng(count), [], round(0.4 * count)
    ladders = np.linspace(0.5, 1.05, n_solid), np.linspace(1.4, 0.95, count - n_solid)
    for is_liquid, ladder in enumerate(ladders):
        for index, cell in enumerate(cells):
            kelvins = material.melts * ladder[index :: len(cells)]
            script = _started(kelvins[0], is_liquid * 4 * material.melts, index + 1)
            script += "compute v all pressure NULL virial\nthermo_style custom step pe c_v[*]\n"
            for kelvin in kelvins:
                script += _npt(kelvin, rng.uniform(-0.1, 0.6)) + "run 800\nunfix m\n"
                script += "write_dump all custom frames id type x y z fx fy fz modify append yes "
                script += "sort id format float %.10g\n"
                numbers = " ".join(f"$(c_v[{k}])" for k in (1, 2, 3, 6, 5, 4))
                script += f'print "$(pe) {numbers}" append labels\n'
            with tempfile.TemporaryDirectory() as name:
                _run(material, cell, script, folder := Path(name))
                types = [*dict.fromkeys(material.crystal.symbols)]
                found = read(folder / "frames", ":", "lammps-dump-text", specorder=types)
                for atoms, (energy, *bars) in zip(
                    found, np.loadtxt(folder / "labels", ndmin=2), strict=True
                ):
                    labels = {
                        "energy": energy,
                        "forces": atoms.get_forces(),
                        "stress": -units.bar * np.array(bars),
                    }
                    frames.append(Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True))
                    frames[-1].calc = SinglePointCalculator(frames[-1], **labels)
    return frames


def _with_error(blocks: np.ndarray) -> tuple[float, float]:
    return float(np.mean(blocks)), float(np.std(blocks, ddof=1) / len(blocks) ** 0.5)


def at_temperature(
    material: Classical, cell: Atoms, kelvin: float, is_liquid: bool, steps: int
) -> dict[str, tuple[float, float]]:
    """Each result with its standard error, from eight blocks."""
    types, every, length = [*dict.fromkeys(cell.symbols)], 100, steps // _BLOCKS
    pairs = [*combinations_with_replacement(range(len(types)), 2)]
    shape = "iso" if is_liquid or cell.cell.orthorhombic else "aniso"
    script = _started(kelvin, is_liquid * 4 * material.melts) + _npt(kelvin, 0, shape)
    script += f"""run 4000
reset_timestep 0
compute g all rdf 230 {" ".join(f"{a + 1} {b + 1}" for a, b in pairs)} cutoff 3.68
variable row equal density
variable heat equal (pe+ke*atoms/(atoms-1))/atoms
variable size equal vol
fix a all ave/time 10 {length // 10} {length} v_row v_heat v_size file means format " %.10g"
fix g all ave/time 50 {length // 50} {length} c_g[*] file rdf mode vector
dump d all custom {every} frames xsu ysu zsu
dump_modify d header no sort id
run {steps}
"""
    with tempfile.TemporaryDirectory() as name:
        _run(material, cell, script, folder := Path(name))
        _, density, enthalpy, volume = np.loadtxt(folder / "means").T
        lines = [
            each for each in (folder / "rdf").read_text().splitlines() if len(each.split()) > 2
        ]
        rdf = np.loadtxt(lines).reshape(_BLOCKS, 230, -1)
        fractions = np.loadtxt(folder / "frames").reshape(-1, len(cell), 3)
    found = {"density": _with_error(density), "enthalpy": _with_error(enthalpy)}
    for column, (a, b) in enumerate(pairs):
        if (peaks := _peaks(rdf[0, :, 1], rdf[:, :, 2 + 2 * column])) is not None:
            found[f"rdf_{types[a]}_{types[b]}"] = _with_error(peaks)
    places = fractions @ cell.cell.array * (volume.mean() / cell.cell.volume) ** (1 / 3)
    places -= np.average(places, axis=1, weights=cell.get_masses())[:, None]
    interval = every * material.timestep / 1000
    lag = round(4 / interval)  # The slope is taken from 4 to 8 ps.
    for symbol in types * is_liquid:
        own = places[:, cell.symbols == symbol]
        near, far = (
            ((own[k:] - own[:-k]) ** 2).sum(2).mean(1)[: len(own) - 2 * lag] for k in (lag, 2 * lag)
        )
        slopes = 1e-4 * (far - near) / (6 * lag * interval)
        found[f"diffusion_{symbol}"] = _with_error([*map(np.mean, np.array_split(slopes, _BLOCKS))])
    return found


def _peaks(radii: np.ndarray, blocks: np.ndarray) -> np.ndarray | None:
    """The summit of a quartic through the upper quarter of the highest peak, if that is in
    range."""
    mean = blocks.mean(axis=0)
    if (top := mean > 0.75 * mean.max())[-1] or mean.max() < 1:
        return None
    fine = np.linspace(radii[top][0], radii[top][-1], 2000)
    fits = (np.polynomial.Polynomial.fit(radii[top], each[top], 4) for each in blocks)
    return np.array([fine[fit(fine).argmax()] for fit in fits])


def melting_point(material: Classical, cell: Atoms, steps: int) -> tuple[float, float]:
    """One half is melted while the other is held. Both then share a fixed enthalpy."""
    kelvin, length = material.melts, steps // (_BLOCKS + 2)
    script = f"""{_started(kelvin, None)}{_npt(kelvin, 0, "aniso")}run 1000
variable width equal lx
fix w all ave/time 10 200 3000 v_width
run 2000
variable scale equal $(f_w/lx)
unfix w
unfix m
variable across equal $(v_scale*lx/ly*{cell.cell[1, 1] / cell.cell[0, 0]})
change_box all x scale ${{scale}} y scale ${{across}} remap
region upper block INF INF INF INF $(zlo+0.6*lz) INF units box
group upper region upper
fix m upper nvt temp {2.2 * kelvin} {2.2 * kelvin} 0.1
run 2000
unfix m
velocity all create {kelvin} 2 mom yes
{_npt(kelvin, 0, "z")}run 800
unfix m
reset_timestep 0
fix m all nph z 0 0 2
fix a all ave/time 10 {length // 10} {length} c_thermo_temp file means
run {steps}
"""
    with tempfile.TemporaryDirectory() as name:
        _run(material, cell, script, folder := Path(name))
        blocks = np.loadtxt(folder / "means")[:, 1]
    print("Coexistence, K:", *blocks.round(), file=sys.stderr)
    return _with_error(blocks[2:].reshape(-1, 2).mean(axis=1))


def conductivity(
    material: Classical, cell: Atoms, kelvin: float, steps: int
) -> tuple[float, float]:
    """Of a liquid of one element, by Green and Kubo's integral to 1 ps."""
    length, lags = steps // _BLOCKS, round(500 / material.timestep)
    script = f"""{_started(kelvin, 4 * material.melts)}{_npt(kelvin)}run 4000
variable size equal vol
reset_timestep 0
fix v all ave/time 10 400 4000 v_size
run 4000
variable scale equal $((f_v/vol)^(1/3))
unfix m
unfix v
change_box all x scale ${{scale}} y scale ${{scale}} z scale ${{scale}} remap
reset_timestep 0
fix m all nvt temp {kelvin} {kelvin} 1
compute k all ke/atom
compute p all pe/atom
compute s all stress/atom NULL virial
compute j all heat/flux k p s
fix j all ave/time 2 1 2 c_j[1] c_j[2] c_j[3] file flux
run {steps}
print $(vol) file volume
"""
    with tempfile.TemporaryDirectory() as name:
        _run(material, cell, script, folder := Path(name))
        flux, volume = np.loadtxt(folder / "flux")[1:, 1:], float(np.loadtxt(folder / "volume"))
    factor = 1602.177 * 2 * material.timestep / 1000 / (volume * units.kB * kelvin**2)
    blocks = flux.reshape(_BLOCKS, length // 2, 3)
    products = [
        (blocks[:, k:] * blocks[:, : length // 2 - k]).mean(axis=(1, 2)) for k in range(lags)
    ]
    return _with_error(factor * (np.sum(products, axis=0) - products[0] / 2))
