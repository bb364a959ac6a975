"""Energy errors by kind of frame, on the training and test frames of MLEARN."""

import warnings
from collections.abc import Iterator

from common import CRYSTALS, frames_of, trained_model
from tables import Row, Table

import uqpot

GROUPS = {
    "Elastic": "Strained crystal",
    "Vacancy": "Vacancy",
    "AIMD-NVT": "Dynamics",
    "Surface": "Surface",
}


def rows(name: str) -> Iterator[Row]:
    parts = (frames_of(name, part) for part in ("train", "test"))
    with warnings.catch_warnings(action="ignore", category=uqpot.UqpotWarning):
        found = [uqpot.evaluate(trained_model(name), part)["groups"] for part in parts]
    errors = ([1e3 * each[group]["energy"]["rmse"] for each in found] for group in GROUPS)
    yield [name, *(f"{seen:.2f}, {unseen:.2f}" for seen, unseen in errors)]


BY_KIND = Table(["Data", *GROUPS.values()], rows, [*CRYSTALS], CRYSTALS)

if __name__ == "__main__":
    BY_KIND.show()
