"""Regression on spectra. Usage: spectra.py [accuracy|methods|optimisers|shift|transfer|size]..."""

import sys
import time
from collections.abc import Iterator

import h5py
import numpy as np
from common import data, measured
from folders import WORK
from tables import table

from uqpot import spectra
from uqpot.optimisers.run import TrainingRun
from uqpot.spectra.data.dataset import screen, split
from uqpot.spectra.data.samples import folds
from uqpot.spectra.evaluation import Errors, errors_on
from uqpot.spectra.fit.preparation import prepare
from uqpot.spectra.settings import SpectralSettings
from uqpot.spectra.trainer import Trainer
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


def training_rows() -> dict[str, tuple[spectra.Table, list[str], str | None]]:
    """What defaults are chosen on. Steel has no test set, so its first fold stays out."""
    steel = read("steel")
    fold = folds(steel.column("target").to_numpy(int), 6, seed=0)
    return {
        "soil": (read("soil").where({"train": 1}), ["Nt", "Ciso", "CEC"], None),
        "steel": (steel.take(fold != 0), ["Ni", "Mn", "Mo"], "target"),
        "tablets": (tablets("calibrate", 1), ["assay"], None),
    }


def validated(name: str, common: dict[str, object], option: str, values: list[str]) -> list[dict]:
    """Each target's validation figures, for each value of an option, on the same split."""
    base = SpectralSettings.resolve(None, common)
    screened = screen(*training_rows()[name], base.chemcam)
    trainer = Trainer(prepare(split(screened, None, base.seed, base.trains_hidden_layers), base))
    shared, found = TrainingRun(False), []
    for value in values:
        run = shared if option == "method" else TrainingRun(False)
        model = trainer.model(base.changed(**{option: value}), run)
        found.append(model.info["validation"]["targets"])
    return found


def methods() -> None:
    def rows(name: str) -> Iterator[list[object]]:
        both = validated(name, {}, "method", ["laplace", "twin"])
        for target in both[0]:
            cells = [f"{own[target][key]:.4g}" for key in ("crps", "nll") for own in both]
            yield [name, target, *cells]

    header = ["", "target", "CRPS, laplace", "twin", "NLL, laplace", "twin"]
    table("Cross-validated on training rows", header, (r for n in training_rows() for r in rows(n)))


def optimisers() -> None:
    def rows(name: str, network: str) -> Iterator[list[object]]:
        runs = [
            validated(name, {"network": network, "seed": seed}, "optimiser", ["adam", "soap"])
            for seed in range(2)
        ]
        for target in runs[0][0]:
            errors = [[own[target]["rmse"] for own in both] for both in runs]
            yield [name, network, target, *np.mean(errors, axis=0)]

    cases = [
        *((name, "dense") for name in training_rows()),
        ("soil", "chemcam"),
        ("tablets", "chemcam"),
    ]
    header = ["", "network", "target", "Adam", "SOAP"]
    table("RMSE on held-out training rows", header, (row for c in cases for row in rows(*c)))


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


def transfer() -> None:
    """Ten tablets are drawn from the test set on instrument 2, and the other 450 are scored."""
    train, test = tablets("calibrate", 1), tablets("test", 2)

    def row(method: str) -> list[object]:
        model, found = spectra.train(train, "assay", method=method, progress=False), []
        for seed in range(30):
            order = np.random.default_rng(seed).permutation(len(test))
            moved = spectra.calibrate(model, test.take(order[:10]), correct=True)
            own = spectra.evaluate(moved, test.take(order[10:]))["targets"]["assay"]
            found.append([own["rmse"], 100 * own["coverage"], own["rms_sigma"] / own["rmse"]])
        spans = np.quantile(found, [0.5, 0, 1], axis=0).T
        cells = [f"{middle:.3g} ({low:.3g} to {high:.3g})" for middle, low, high in spans]
        return [method, *cells, sum(own[0] < 6 for own in found)]

    header = ["", "RMSE", "covered, %", "RMS σ ÷ RMSE", "draws under 6"]
    title = "Tablets, instrument 2, corrected: median and range of 30 draws"
    table(title, header, map(row, ["laplace", "twin", "ensemble", "mve"]))


def size() -> None:
    """Simulated spectra, as many as the paper's: sound for memory and time, and nothing else."""
    sample = spectra.read_table(data() / "spectra/chemcam/chemcam_bhvo2_loc1_spectrum.csv")
    path, rng = WORK / "simulated.h5", np.random.default_rng(0)
    lines, labels = rng.exponential(size=(3, len(sample.wavelengths))) ** 3, rng.random((420, 3))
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
    sections = {
        each.__name__: each for each in (accuracy, methods, optimisers, shift, transfer, size)
    }
    for section in sys.argv[1:] or sections:
        sections[section]()
