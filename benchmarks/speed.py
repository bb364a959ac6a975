"""uqpot's speed beside its peers', as ratios from one run. Usage: speed.py [SECTION...]"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from accuracy import title
from arithmetic import share_of_peak
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.calculator import Calculator
from ase.io import read
from ase.md.verlet import VelocityVerlet
from classical import POTENTIALS
from common import ROUNDS, data, frames_of, interleaved, silicon_model, system, trained_model
from folders import WORK
from lammps_runs import Run, peer_lmp, symbols, uqpot_pair
from tables import Row, Table, table

import uqpot
from uqpot import _native

VECTOR_KERNELS = _native.instruction_sets()[-2::-1]
N2P2 = {"Si": "Si-zuo", "Mo": "Mo-zuo", "Li": "Li-zuo", "Cu": "Cu-zuo", "H2O": "H2O"}


def hdnnp_pair(name: str, atoms: Atoms) -> str:
    folder = data() / "peers/n2p2" / N2P2[name]
    cutoff = uqpot.import_n2p2(folder, "bohr-hartree").cutoff
    return (
        f"pair_style hdnnp {cutoff + 1e-4} dir {folder} showew no showewsum 0 resetew yes "
        f"maxew 1000000000 cflength {1 / units.Bohr} cfenergy {1 / units.Hartree}\n"
        f"pair_coeff * * {' '.join(symbols(atoms))}\n"
    )


def imported() -> None:
    rows = []
    for name, folder in N2P2.items():
        if not (data() / "peers/n2p2" / folder).exists():
            continue
        atoms, path = system(name), WORK / f"{folder}.uqpot"
        uqpot.import_n2p2(data() / "peers/n2p2" / folder, "bohr-hartree").save(path)
        steps = 50 if name == "H2O" else 200
        cases = {
            "hdnnp": Run(atoms, hdnnp_pair(name, atoms), steps // 10, lmp=peer_lmp()),
            "mixed": Run(atoms, uqpot_pair(path, atoms), steps),
            "double": Run(atoms, uqpot_pair(path, atoms, "precision double"), steps // 2),
        }
        peer, mixed, double = interleaved(cases, ROUNDS).values()
        rows.append([name, len(atoms), peer, mixed, peer / mixed, double, peer / double])
    header = ["potential", "atoms", "hdnnp", "mixed", "ratio", "double", "ratio"]
    table("The same n2p2 potential, µs per atom and step", header, rows)


def _ratios(atoms: Atoms, base: str, commands: dict[str, str], steps: int) -> Iterator[Row]:
    """The time of each of ``commands`` over that of ``base``, with each set of kernels."""
    cases = {
        f"{name} {kernels}": Run(atoms, each, steps, environment={"UQPOT_SIMD": kernels})
        for kernels in VECTOR_KERNELS
        for name, each in ({"base": base} | commands).items()
    }
    times = interleaved(cases, 2 * ROUNDS)
    for name in commands:
        yield [name, *(times[f"{name} {k}"] / times[f"base {k}"] for k in VECTOR_KERNELS)]


def tersoff() -> Iterator[Row]:
    atoms = system("Si")
    pairs = {
        "Silicon, `fast` ÷ Tersoff's": uqpot_pair(silicon_model("fast"), atoms),
        "Silicon ÷ Tersoff's": uqpot_pair(silicon_model(), atoms),
        "In double precision ÷ Tersoff's": uqpot_pair(silicon_model(), atoms, "precision double"),
    }
    base = f"pair_style tersoff\npair_coeff * * {POTENTIALS}/Si.tersoff Si\n"
    return _ratios(atoms, base, pairs, 500)


def carbon() -> Iterator[Row]:
    atoms = bulk("C", a=3.57, cubic=True).repeat(5)
    pair = uqpot_pair(trained_model("GAP-20"), atoms)
    for name, base in {
        "Tersoff's": f"pair_style tersoff\npair_coeff * * {POTENTIALS}/SiC.tersoff C\n",
        "AIREBO's": f"pair_style airebo 3.0\npair_coeff * * {POTENTIALS}/CH.airebo C\n",
    }.items():
        yield from _ratios(atoms, base, {f"Diamond, from GAP-20 ÷ {name}": pair}, 100)


def cell_of(name: str) -> Atoms:
    """About 1,000 atoms, from a test frame. A molecule's copies do not touch."""
    frame = read(frames_of(name, "test"), 0)
    if not frame.pbc.any():
        frame.center(4)
        frame.pbc = True
    frame.set_cell(frame.cell.standard_form()[0], scale_atoms=True)
    return frame.repeat(round((1000 / len(frame)) ** (1 / 3)))


def accurate() -> Iterator[Row]:
    for name in "water", "BaTiO3", "LGPS", "acac":
        atoms = cell_of(name)
        base, pair = (
            uqpot_pair(trained_model(name, each), atoms) for each in ("default", "accurate")
        )
        yield from _ratios(atoms, base, {f"{title(name)}: `accurate` ÷ the default": pair}, 50)


def call_time(calculator: Calculator, atoms: Atoms) -> float:
    """In µs for each atom. Each call is on another order, and so needs a new neighbour list."""
    start = time.perf_counter()
    for frame in [atoms[::-1], atoms[:]] * 3:
        calculator.get_forces(frame)
    return 1e6 * (time.perf_counter() - start) / (6 * len(atoms))


def uncertainty() -> Iterator[Row]:
    def watched(signal: str, interval: int) -> str:
        return (
            f"compute s all uqpot/atom {signal}\ncompute w all reduce max c_s\n"
            f"variable w equal c_w\nfix stop all halt {interval} v_w > 1e20\n"
        )

    watches = {
        "`fix uqpot/guard 10`": "fix guard all uqpot/guard 10\n",
        "`fix uqpot/guard 1`": "fix guard all uqpot/guard 1\n",
        "σ on every step": watched("force_sigma", 1),
        "`novelty` on every step": watched("novelty", 1),
    }
    pair = uqpot_pair(silicon_model(), atoms := system("Si"))
    commands = {f"{name} ÷ forces alone": pair + each for name, each in watches.items()}
    return _ratios(atoms, pair, commands, 300)


def peak() -> Iterator[Row]:
    yield ["Silicon's multiply-adds ÷ the core's peak", *map(share_of_peak, VECTOR_KERNELS)]


def health() -> None:
    """Not a timing: a large run at a temperature that the training data holds must not stop."""
    model, atoms = uqpot.load(silicon_model()), system("Si", 24)
    watch = ""
    for signal in ("force_sigma", "novelty"):
        limit = model.thresholds(len(atoms), signal).stop
        watch += (
            f"compute {signal} all uqpot/atom {signal}\n"
            f"compute w{signal} all reduce max c_{signal}\n"
            f"variable {signal} equal c_w{signal}\nfix {signal} all halt 10 v_{signal} > {limit}\n"
        )
    heat = "fix heat all langevin 1500 1500 0.1 1\n"
    Run(atoms, uqpot_pair(silicon_model(), atoms) + watch + heat, 1000, ranks=2)()
    print(f"\n{len(atoms):,} silicon atoms ran 1,000 steps at 1,500 K under the suggested limits.")


def scaling() -> None:
    atoms, rows = system("Si"), []
    pair = uqpot_pair(silicon_model(), atoms)
    sizes = {n: Run(atoms, pair, max(500 // n**3, 10), replicate=n) for n in (1, 2, 5, 10)}
    timings = interleaved({str(n): run for n, run in sizes.items()}, 3)
    empty = "pair_style zero 0.1\npair_coeff * *\nneighbor 2.0 bin\nneigh_modify binsize 4\n"
    for n, run in sizes.items():
        bare = Run(atoms, empty, 1, replicate=n)
        bare()
        size, cost = len(atoms) * n**3, timings[str(n)]
        extra = (run.peak_bytes - bare.peak_bytes) / size if n == max(sizes) else None
        rows.append([f"{size:,}", cost, cost / timings["1"], extra])
    table(
        "Size",
        ["atoms", "µs per atom and step", "ratio", "bytes per atom, with the neighbour list"],
        rows,
    )

    two_threads = uqpot_pair(silicon_model(), atoms, "threads 2")
    cases = {
        "one core": Run(atoms, pair, 100, replicate=2),
        "two threads": Run(atoms, two_threads, 100, replicate=2),
        "two ranks": Run(atoms, pair, 100, ranks=2, replicate=2),
        "two separate runs": lambda: _side_by_side(Run(atoms, pair, 100, replicate=2)),
    }
    _relative("Two cores, 8,000 atoms", cases)


def ase() -> None:
    def in_dynamics(atoms: Atoms) -> float:
        """Seconds inside the calculator for each step of a real trajectory."""
        atoms = atoms.copy()
        atoms.calc = calculator = uqpot.Calculator(silicon_model(), threads=1)
        spread = np.sqrt(300 * units.kB * atoms.get_masses())[:, None]
        atoms.set_momenta(spread * np.random.default_rng(0).normal(size=(len(atoms), 3)))
        dynamics, frames = VelocityVerlet(atoms, units.fs), []
        dynamics.attach(lambda: frames.append(atoms.copy()))
        dynamics.run(300)
        start = time.perf_counter()
        for frame in frames:
            calculator.get_forces(frame)
        return (time.perf_counter() - start) / len(frames)

    def start_up() -> float:
        script = (
            "import time; start = time.perf_counter(); import uqpot; "
            f"uqpot.Calculator({str(silicon_model())!r}); print(time.perf_counter() - start)"
        )
        return float(subprocess.check_output([sys.executable, "-c", script]))

    large, small = system("Si"), system("Si", 2)
    cases: dict[str, Callable[[], float]] = {
        "LAMMPS step": Run(large, uqpot_pair(silicon_model(), large), 300),
        "ASE call": lambda: 1e6 * in_dynamics(large) / len(large),
    }
    _relative("ASE beside LAMMPS, 1,000 atoms", cases)
    small_ms, seconds = interleaved(
        {"call": lambda: 1e3 * in_dynamics(small), "start": start_up}, ROUNDS
    ).values()
    print(f"\nOne call at 64 atoms: {small_ms:.2f} ms. Importing and loading: {seconds:.2f} s.")


def descriptors() -> None:
    python = Path(__file__).parents[1] / ".venv-kliff/bin/python"
    subprocess.run(
        [shutil.which(python) or sys.executable, Path(__file__).with_name("descriptors.py")],
        check=True,
    )


def _side_by_side(run: Run) -> float:
    """What two cores give when nothing passes between them, and the slower sets the pace."""
    with ThreadPoolExecutor(2) as pool:
        return max(pool.map(Run.__call__, [run, run])) / 2


def _relative(title: str, cases: dict) -> None:
    timings = interleaved(cases, ROUNDS)
    first = next(iter(timings.values()))
    table(
        title,
        ["", "µs per atom and step", "ratio"],
        [[k, v, v / first] for k, v in timings.items()],
    )


_RATIOS = {f.__name__: f for f in (carbon, tersoff, uncertainty, accurate, peak)}


def ratios(section: str) -> Iterator[Row]:
    return _RATIOS[section]()


_KERNELS = [each.upper().replace("512", "-512") for each in VECTOR_KERNELS]
RATIOS = Table(["A step", *_KERNELS], ratios, [*_RATIOS], _RATIOS.keys() - {"carbon"})
SECTIONS: dict[str, Callable[[], None]] = {k: partial(RATIOS.show, [k]) for k in RATIOS.cases}
SECTIONS |= {f.__name__: f for f in (imported, scaling, ase, descriptors, health)}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= SECTIONS.keys():
        sys.exit(f"{__doc__}\nSections: {' '.join(SECTIONS)}")
    print(f"Kernels: {_native.instruction_sets()[0]}")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
