"""Regression on spectra. Usage: spectra.py [accuracy|shift|size]..."""

import sys
import time
from collections.abc import Iterator

import h5py
import numpy as np
from common import WORK, data, measured, table

from uqpot import spectra
from uqpot.spectra.data.samples import folds
from uqpot.spectra.evaluation import Errors, errors_on
from uqpot.uq.methods import METHODS
from uqpot.uq.metrics import auroc

Splits = list[tuple[spectra.Table, spectra.Table]]


def read(name: str) -> spectra.Table:
    return spectra.read_table(data() / f"spectra/{name}.csv.gz")


def tablets(split: str, instrument: int) -> spectra.Table:
    return read("tablets").where({"split": split, "instrument": instrument})


def scored(splits: Splits, targets: list[str], group: str | None) -> Iterator[list[object]]:
    parts, slowest = [], 0.0
    for train, test in splits:
        start = time.perf_counter()
        model = spectra.train(train, targets, group=group, progress=False)
        slowest = max(slowest, time.perf_counter() - start)
        own = errors_on(model, test, group, resample=False)
        parts.append(Errors(own.found, own.labels, own.samples + len(parts) * 10**6))
    for name, found in Errors.join(parts).summary(targets, 1000)["targets"].items():
        low, high = (100 * end for end in found["intervals"]["coverage"])
        covered = f"{100 * found['coverage']:.1f} ({low:.0f} to {high:.0f})"
        yield [name, found["samples"], found["rmse"], found["pls_rmse"], covered, slowest]


def accuracy() -> None:
    soil, steel = read("soil"), read("steel")
    fold = folds(steel.column("target").to_numpy(int), 6, seed=0)
    sets = {
        "soil": ([(soil.where({"train": 1}), soil.where({"train": 0}))], ["Nt", "Ciso", "CEC"]),
        "steel": (
            [(steel.take(fold != k), steel.take(fold == k)) for k in range(6)],
            ["Ni", "Mn", "Mo"],
        ),
        "tablets": ([(tablets("calibrate", 1), tablets("test", 1))], ["assay"]),
    }
    rows = (
        [name, *row]
        for name, own in sets.items()
        for row in scored(*own, "target" if name == "steel" else None)
    )
    header = ["", "target", "test samples", "RMSE", "PLS", "covered, %", "seconds"]
    table("Test errors with the defaults", header, rows)


def shift() -> None:
    train, tests = tablets("calibrate", 1), [tablets("test", k) for k in (1, 2)]

    def row(method: str) -> list[object]:
        model = spectra.train(train, "assay", method=method, progress=False)
        both = [errors_on(model, test, None, resample=False) for test in tests]
        figures = [each.summary(["assay"])["targets"]["assay"] for each in both]
        novelty = [each.found.novelty for each in both]
        pairs = [
            [own["rmse"] for own in figures],
            [100 * own["coverage"] for own in figures],
            [each.found.epistemic.mean() for each in both],
            [own["epistemic_fraction"] for own in figures],
            [np.median(own) for own in novelty],
        ]
        second = np.repeat([False, True], [len(own) for own in novelty])
        cells = [f"{near:.3g} → {far:.3g}" for near, far in pairs]
        return [method, *cells, auroc(np.concatenate(novelty), second)]

    header = ["", "RMSE", "covered, %", "epistemic σ", "epistemic fraction", "novelty", "its AUROC"]
    table("Tablets: instrument 1 → instrument 2", header, map(row, METHODS))


def size() -> None:
    """Simulated spectra, as many as the paper's: sound for memory and time, and nothing else."""
    sample = spectra.read_table(data() / "spectra/chemcam/chemcam_bhvo2_loc1_spectrum.csv")
    path, rng = WORK / "simulated.h5", np.random.default_rng(0)
    lines, labels = rng.exponential(size=(3, len(sample.wavelengths))) ** 3, rng.random((420, 3))
    WORK.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["wavelengths"], file["sample"] = sample.wavelengths, np.arange(420).repeat(200)
        file.update(zip("ABC", labels.repeat(200, axis=0).T, strict=True))
        values = file.create_dataset("spectra", (84_000, lines.shape[1]), "f4")
        for k, own in enumerate(labels):
            values[200 * k : 200 * (k + 1)] = own @ lines + rng.random((200, lines.shape[1]), "f4")
    rows = []
    for name, config in (
        ("default network", "preprocessing: chemcam"),
        ("`chemcam`, one epoch", "{preset: chemcam, epochs: 1}"),
    ):
        (WORK / "simulated.yaml").write_text(config)
        words = "--targets", "A,B,C", "--group", "sample", "--config", WORK / "simulated.yaml"
        cost = measured("spectra", "train", path, *words, "-o", WORK / "big.uqpot")
        rows.append([name, cost.seconds, cost.gigabytes])
    path.unlink()
    table("84,000 simulated spectra, 5,605 channels kept", ["", "seconds", "GB"], rows)


if __name__ == "__main__":
    sections = {each.__name__: each for each in (accuracy, shift, size)}
    for section in sys.argv[1:] or sections:
        sections[section]()
