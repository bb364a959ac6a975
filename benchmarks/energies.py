"""Energy errors by kind of frame, on the training and test frames of MLEARN."""

import warnings

from common import CRYSTALS, SETS, data, table, trained_model

import uqpot

GROUPS = "Elastic", "Vacancy", "AIMD-NVT", "Surface"


def row(name: str) -> list[object]:
    parts = (data() / SETS[name].format(part) for part in ("train", "test"))
    found = [uqpot.evaluate(trained_model(name), part)["groups"] for part in parts]
    errors = ([1e3 * each[group]["energy"]["rmse"] for each in found] for group in GROUPS)
    return [name, *(f"{seen:.2g}, {unseen:.2g}" for seen, unseen in errors)]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* are training frames")
    table("meV/atom, in training and in test", ["", *GROUPS], map(row, CRYSTALS))
