"""Writes one tiny file of each kind that users keep, with its expected predictions.

In `tests`, `python -m support.archive archive/N` archives a new format version. The others stay.
"""

import contextlib
import json
import shutil
import sys
import warnings
from pathlib import Path

import h5py
import numpy as np
import safetensors
import yaml
from ase.io import read, write

import uqpot
from support.formats.n2p2 import write_potential
from support.spectra import cells, simulated, text
from support.structures import alloy_frames
from uqpot import spectra
from uqpot.descriptors import ACSF, Function
from uqpot.potentials.model.model_file import ElementParameters, Parameters
from uqpot.uq.frozen import FrozenNetwork
from uqpot.uq.methods import METHODS

TINY = {"descriptor": "fast", "element_blind": True, "cutoff": 4.0, "hidden": [2], "members": 2}
TINY |= {"iterations": 2, "epochs": 2, "components": 2, "dropout": 0.4}
TINY_LEARNED = {"cutoff": 4.0, "size": 40, "hidden": [2], "members": 2, "epochs": 2}
TINY_SPECTRAL = {"features": 8, "scores": 3, "members": 2, "refine_epochs": 2, "components": 2}
CNN = {"network": "chemcam", "optimiser": "adam", "epochs": 4, "learning_rate": 3e-3}
CAMPAIGN = {
    "folder": "campaign",
    "data": "train.extxyz",
    "labeller": "ase.calculators.emt:EMT",
    "temperatures": [3000],
    "steps": 60,
    "timestep": 3,
    "walkers": 2,
    "save": 0.001,
    "stop": 0.02,
    "budget": 2,
    "batch": 2,
    "train": TINY,
}


def train_potential(**options):
    return uqpot.train("train.extxyz", valid="valid.extxyz", progress=False, **TINY | options)


def train_learned(**options):
    options = TINY_LEARNED | options
    return uqpot.train("train.extxyz", valid="valid.extxyz", progress=False, **options)


def train_spectral(**options):
    options = TINY_SPECTRAL | options
    return spectra.train("train.csv", ["A", "B"], valid="valid.csv", progress=False, **options)


def weighted_model():
    functions = [Function("g2", each, (), 4.0, 0.3, 2.0, weightings=(1,)) for each in ("Cu", "Au")]
    acsf = ACSF(("Cu", "Au"), tuple(functions), weights=((1.0, 1.0), (0.7, -0.7)))
    element = ElementParameters(-1.0, np.ones(1), (FrozenNetwork((), (), np.array([[0.5, 0.2]])),))
    return uqpot.Model.from_parameters(Parameters(acsf, (element, element)))


def predictions(path):
    """As plain data, with the current folder an archive."""
    if Path(path).parent.name == "spectra":
        return spectra.load(path).predict("valid.csv")[:2].to_dict("list")
    model = uqpot.load(path)
    found = model.predict(read("valid.extxyz", 0)[:3])
    if model.method:
        found["limits"] = [model.thresholds(500), model.thresholds(500, "novelty")]
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def keys(path):
    """The names that a file stores things under."""

    def of_json(value, prefix=""):
        if isinstance(value, list):
            return {key for each in value for key in of_json(each, prefix)}
        pairs = value.items() if isinstance(value, dict) and prefix != ".settings" else ()
        return {prefix}.union(*(of_json(each, f"{prefix}.{name}") for name, each in pairs))

    if path.suffix == ".json":
        return of_json(json.loads(path.read_text()))
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            found = set(file.attrs)
            file.visit(found.add)
            return found
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
        return {*file.keys(), *metadata, *of_json(json.loads(metadata.get("record", "{}")))}


def write_archive(folder, methods=METHODS):
    folder.mkdir(parents=True)
    with contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
        write("train.extxyz", alloy_frames(10))
        write("valid.extxyz", alloy_frames(4, 100))
        for name, count in ("train", 40), ("valid", 12):
            table = simulated(count, count, grid=np.linspace(1000, 1236, 30))
            Path(f"{name}.csv").write_text(text(cells(table)))
        for method in methods:
            train_potential(method=method).save(f"potentials/{method}.uqpot")
            train_spectral(method=method).save(f"spectra/{method}.uqpot")
        train_potential(zbl=True, descriptor="set30").save("potentials/zbl.uqpot")
        train_learned(checkpoint="learned.checkpoint").save("potentials/learned.uqpot")
        train_learned(method="ensemble").save("potentials/learned-ensemble.uqpot")
        terms = dict.fromkeys(("charges", "dispersion", "second_hop"), True)
        train_learned(**terms).save("potentials/long-range.uqpot")
        weighted_model().save("potentials/weighted.uqpot")
        Path("n2p2").mkdir()
        imported = uqpot.import_n2p2(write_potential(Path("n2p2"), {}), "angstrom-ev")
        imported.save("potentials/imported.uqpot")
        shutil.rmtree("n2p2")
        train_spectral(hidden=[3], epochs=3, checkpoint="spectra.checkpoint").save(
            "spectra/dense.uqpot"
        )
        moved = simulated(12, 7, grid=np.linspace(1000, 1236, 30))
        Path("transfer.csv").write_text(text(cells(moved)))
        corrected = spectra.calibrate(train_spectral(), "transfer.csv", correct=True)
        corrected.save("spectra/corrected.uqpot")
        train_spectral(**CNN).save("spectra/cnn.uqpot")
        train_potential(method="mve", checkpoint="potential.checkpoint")
        Path("campaign.yaml").write_text(yaml.safe_dump(CAMPAIGN))
        uqpot.learn("campaign.yaml", progress=False)
        for unwanted in "campaign/report.html", "campaign/.lock":
            Path(unwanted).unlink(missing_ok=True)
        expected = {str(path): predictions(path) for path in sorted(Path().glob("*/*.uqpot"))}
        Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    write_archive(Path(sys.argv[1]))
