"""How σ behaves inside and outside the training distribution.

The outside set holds the surfaces and the fifth of all frames with the largest forces. The rest is
shuffled into a training set (85%) and an inside set (15%). accuracy.py has the far frames of the
compounds.
"""

import argparse
import sys
import time

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.io import read
from common import CRYSTALS, data
from folders import WORK
from tables import Row, Table, table

import uqpot
from uqpot.optimisers.run import TrainingRun
from uqpot.potentials.settings import Settings
from uqpot.potentials.train.plan import prepare
from uqpot.potentials.train.trainer import audited
from uqpot.potentials.trust.evaluation import Rows, collect_errors, measure
from uqpot.structures.readers import read_frames
from uqpot.uq.methods import METHODS
from uqpot.uq.metrics import auroc

_SCORES = ["meV/Å", "Forces covered", "Energies covered", "ρ", "Outside: meV/Å", "Covered"]
_SCORES += ["RMS σ ÷ error", "AUROC"]
HEADER = ["Data", "Method", *_SCORES, "Training, s", "µs: forces", "With σ"]


def split(name: str) -> list[list[Atoms]]:
    """The training, inside and outside frames."""
    files = (
        ["carbon/gap17-test.extxyz.gz"]
        if name == "C"
        else [f"mlearn/{name}-{part}.extxyz" for part in ("train", "test")]
    )
    frames = [atoms for file in files for atoms in read(data() / file, ":")]
    sizes = np.array([np.sqrt(np.mean(atoms.get_forces() ** 2)) for atoms in frames])
    outside = (sizes > np.quantile(sizes, 0.8)) | [
        a.info["config_type"] == "Surface" for a in frames
    ]
    rest = np.random.default_rng(0).permutation(np.flatnonzero(~outside))
    parts = [*np.split(rest, [int(0.85 * len(rest))]), np.flatnonzero(outside)]
    return [[frames[index] for index in part] for part in parts]


def scores(model: uqpot.Model, inside: list[Atoms], outside: list[Atoms]) -> list[float]:
    near, far = (collect_errors(model, read_frames(frames)) for frames in (inside, outside))
    large = float(np.quantile(near["forces"].error_lengths, 0.99))
    energy, forces, shifted = (
        measure(r, large) for r in (near["energy"], near["forces"], far["forces"])
    )
    both = Rows.join([near["forces"], far["forces"]])
    return [
        *(1e3 * forces["rmse"], 100 * forces["coverage"], 100 * energy["coverage"]),
        *(forces["spearman"], 1e3 * shifted["rmse"], 100 * shifted["coverage"]),
        shifted["rms_sigma"] / shifted["rmse"],
        auroc(both.sigma_lengths, both.error_lengths > large),
    ]


def of_the_default(name: str) -> list[Row]:
    training, inside, outside = split(name)
    return [[name, *scores(uqpot.train(training, progress=False), inside, outside)]]


_SETS = "Si", "Mo", "Cu", "Li", "C"
DEFAULT = Table(["Data", *_SCORES], of_the_default, _SETS, _SETS)


def costs(model: uqpot.Model, frames: list[Atoms]) -> list[float]:
    """µs per atom on one core in a large cell, for forces and then with σ."""
    atoms, predictor = max(frames, key=len).repeat(2), model.predictor("mixed", 1, skin=1.0)
    best = [np.inf, np.inf]
    for _ in range(30):
        for index, wanted in enumerate((["forces"], ["forces", "force_sigma"])):
            start = time.process_time()
            predictor.predict(atoms, wanted)
            best[index] = min(best[index], 1e6 * (time.process_time() - start) / len(atoms))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=_SETS, help="Si, Mo, Cu, Li or C")
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--descriptor", help="such as fixed, for fixed functions")
    arguments, rows = parser.parse_args(), []
    for name in arguments.sets:
        training, inside, outside = split(name)
        start, shared = time.perf_counter(), 0.0
        settings = Settings.resolve(
            None, {"preset": arguments.preset, "descriptor": arguments.descriptor}
        )
        first = settings.changed(method=arguments.methods[0])
        trainer = audited(prepare(training, None, settings), first, TrainingRun())
        for method in arguments.methods:
            model = trainer.model(settings.changed(method=method))
            # Later methods reuse the first one's fit, and are charged for it.
            seconds = shared + time.perf_counter() - start
            shared = shared or seconds
            model.save(WORK / f"{name}-split-{method}.uqpot")
            rows.append(
                [name, method, *scores(model, inside, outside), seconds, *costs(model, inside)]
            )
            print(rows[-1], file=sys.stderr, flush=True)
            start = time.perf_counter()
        if name in CRYSTALS:
            lattice, constant, _ = CRYSTALS[name]
            squeezed = model.predict(bulk(name, lattice, a=constant * 0.75 ** (1 / 3)))
            print(f"{name} compressed by 25% in volume: novelty {squeezed['novelty'].max():.3g}")
    table("Uncertainty under a shift", HEADER, rows)


if __name__ == "__main__":
    main()
