"""Active learning. Usage: active.py [pool|loop|stream]..."""

import shutil
import sys
import time
import warnings

import numpy as np
import yaml
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.io import read, write
from ase.md.langevin import Langevin
from ase.neighborlist import neighbor_list
from common import WORK, data, measured, silicon_model, table

import uqpot
from uqpot.optimisers.course import Course
from uqpot.potentials.data.functions import choose_descriptor
from uqpot.potentials.fit.fixed.batches import FixedSet
from uqpot.potentials.fit.fixed.fitter import FixedFitter
from uqpot.potentials.settings import Settings
from uqpot.structures.readers import read_frames

SIZES = (10, 20, 30, 40, 60, 80)


def fitted(frames: list[Atoms], seed: int) -> uqpot.Model:
    """Selection only ranks σ, so these fits skip its calibration."""
    settings = Settings.resolve(None, {"seed": seed, "hidden": [8], "iterations": 15})
    labelled = read_frames(frames)
    prepared = FixedSet(choose_descriptor(labelled, settings), labelled, [], settings)
    return uqpot.Model._of(FixedFitter(prepared, Course(False)).fit(settings))


def pool() -> None:
    rows = []
    for element in ("Si", "Mo"):
        frames, test = (
            read(data() / f"mlearn/{element}-{part}.extxyz", ":") for part in ("train", "test")
        )
        for index, frame in enumerate(frames):
            frame.info["index"] = index
        for strategy, sizes in (("diverse", SIZES[:4]), ("random", SIZES)):
            curves = []
            for seed in range(5):
                taken, curve = (
                    np.random.default_rng(seed).permutation(len(frames))[:10].tolist(),
                    [],
                )
                for size, following in zip(sizes, (*sizes[1:], None), strict=True):
                    model = fitted([frames[k] for k in taken], seed)
                    curve.append(1e3 * uqpot.evaluate(model, test)["all"]["forces"]["rmse"])
                    if following:
                        rest = [frame for k, frame in enumerate(frames) if k not in taken]
                        picks = uqpot.select(
                            model, rest, following - size, strategy=strategy, seed=seed
                        )
                        taken += [pick.info["index"] for pick in picks]
                curves.append(curve)
            cells = [f"{np.mean(each):.0f} ± {np.std(each):.0f}" for each in np.transpose(curves)]
            rows.append([element, strategy, *cells, *[None] * (len(SIZES) - len(sizes))])
            print(rows[-1], file=sys.stderr)
    table(
        "Test force RMSE in meV/Å, over five seeds",
        ["", "strategy", *(f"{n} frames" for n in SIZES)],
        rows,
    )


def thermostatted(atoms: Atoms, calculator: object, kelvin: float, seed: int = 0) -> Langevin:
    atoms.calc, rng = calculator, np.random.default_rng(seed)
    return Langevin(atoms, 4 * units.fs, temperature_K=kelvin, friction=0.02, fixcm=False, rng=rng)


def rdf(dynamics: Langevin, steps: int) -> np.ndarray:
    atoms, edges, counts = dynamics.atoms, np.arange(0, 7.01, 0.1), []
    for _ in range(steps // 25):
        dynamics.run(25)
        counts.append(np.histogram(neighbor_list("d", atoms, 7.0), edges)[0])
    ideal = len(atoms) ** 2 / atoms.get_volume() * 4 * np.pi / 3 * np.diff(edges**3)
    return np.mean(counts, axis=0) / ideal


def loop() -> None:
    folder, cold = WORK / "loop", []
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    crystal = bulk("Cu", a=3.6, cubic=True).repeat(3)
    dynamics = thermostatted(crystal.copy(), EMT(), 300)
    for _ in range(12):
        dynamics.run(60)
        cold.append(dynamics.atoms.copy())
        cold[-1].calc = EMT()
        cold[-1].get_stress()
    write(folder / "cold.extxyz", cold)
    config = {
        **{
            "folder": "run",
            "data": "cold.extxyz",
            "labeller": "ase.calculators.emt:EMT",
            "budget": 150,
        },
        **{"temperatures": [600, 1200, 1800, 2400], "pressures": [0], "steps": 2500, "timestep": 4},
        "train": {"descriptor": "default"},
    }
    (folder / "campaign.yaml").write_text(yaml.safe_dump(config))
    start = time.perf_counter()
    outcome = uqpot.learn(folder / "campaign.yaml")
    print(
        f"\n{outcome.status} with {outcome.n_labels} labels in {time.perf_counter() - start:.0f} s."
    )

    liquid = bulk("Cu", a=3.8, cubic=True).repeat(3)
    dynamics = thermostatted(liquid, uqpot.Calculator(outcome.model), 2200)
    uqpot.Guard(liquid).watch(dynamics, interval=10)
    dynamics.run(2500)
    dynamics.set_temperature(temperature_K=1600)
    dynamics.run(500)
    melted, began = liquid.copy(), liquid.positions.copy()
    ours = rdf(dynamics, 25000)
    moved = np.mean(
        np.sum((liquid.positions - began - np.mean(liquid.positions - began, 0)) ** 2, 1)
    )
    theirs = rdf(thermostatted(melted, EMT(), 1600, seed=1), 5000)
    print(f"100 ps at 1,600 K with no stop; mean square displacement {moved:.0f} Å².")
    print(
        f"g(r): peak {ours.max():.3f}, EMT {theirs.max():.3f}; "
        f"largest difference {np.abs(ours - theirs).max():.3f}."
    )

    first = uqpot.load(folder / "run/rounds/000/model.uqpot")
    dynamics = thermostatted(crystal, uqpot.Calculator(first), 2200)
    uqpot.Guard(crystal).watch(dynamics, interval=1)
    try:
        dynamics.run(2500)
    except uqpot.UncertaintyStop as stop:
        error = np.sqrt(np.mean((crystal.get_forces() - EMT().get_forces(crystal)) ** 2))
        ratio = error / first.info["validation"]["all"]["forces"]["rmse"]
        print(
            f"The starting model stops at step {stop.step}, "
            f"with {ratio:.1f} times its validation error."
        )


def stream() -> None:
    path, model = WORK / "pool.extxyz", silicon_model()
    if not path.exists():
        frames = [f for f in read(data() / "mlearn/Si-train.extxyz", ":") if len(f) == 64]
        rng, atoms = np.random.default_rng(0), frames[0].copy()
        header = ["64", "", ""]
        with path.open("w") as file:
            for index in range(100_000):
                atoms = frames[index % len(frames)]
                cell = " ".join(map(str, atoms.cell.array.ravel()))
                header[1] = f'Lattice="{cell}" Properties=species:S:1:pos:R:3'
                positions = atoms.positions + rng.normal(0, 0.03, (64, 3))
                file.write(
                    "\n".join(header) + "Si %.8f %.8f %.8f\n" * 64 % tuple(positions.ravel())
                )
    seconds, _, peak = measured("select", model, path, "-n", 50, "-o", WORK / "picks.extxyz")
    print(f"50 of 100,000 frames: {seconds:.0f} s, {peak:.2f} GB.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", uqpot.UqpotWarning)
    sections = {each.__name__: each for each in (pool, loop, stream)}
    for name in sys.argv[1:] or sections:
        sections[name]()
