"""Trains with `uqpot train` and no options, and scores on the published test split."""

import argparse
from pathlib import Path

from ase.io import read
from common import SETS, data, measured, model_path, table

import uqpot

HEADER = ["", "preset", "meV/Å", "meV/atom", "in ±1.96σ, %", "σ ÷ error", "core-seconds", "GB"]


def figures(model: Path | uqpot.Model, test: Path, group: str | None = None) -> list[float | None]:
    frames = [a for a in read(test, ":") if group in (None, a.info.get("config_type"))]
    found = uqpot.evaluate(model, frames)["all"]
    coverage = found["forces"].get("coverage")
    return [
        1e3 * found["forces"]["rmse"],
        1e3 * found["energy"]["rmse"],
        coverage and 100 * coverage,
        coverage and found["forces"]["rms_sigma"] / found["forces"]["rmse"],
    ]


def rows(name: str, preset: str) -> list[list[object]]:
    train, test = (data() / SETS[name].format(part) for part in ("train", "test"))
    path = model_path(name, preset)
    cost = measured("train", train, "--preset", preset, "-o", path)
    found = [[name, preset, *figures(path, test), cost.core_seconds, cost.gigabytes]]
    if (folder := data() / f"peers/n2p2/{name}-zuo").exists() and preset == "default":
        peer = uqpot.import_n2p2(folder, "bohr-hartree")
        found.append([name, "n2p2", *figures(peer, test), None, None])
    if name == "NbMoTaW":
        found.append(
            ["`Multinary_Test`", preset, *figures(path, test, "Multinary_Test"), None, None]
        )
    if name == "acac":
        hot = data() / SETS[name].format("test-600K")
        found.append(["at 600 K", preset, *figures(path, hot), None, None])
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    present = [name for name, path in SETS.items() if (data() / path.format("train")).exists()]
    parser.add_argument("sets", nargs="*", default=present, help=", ".join(SETS))
    parser.add_argument("--preset", default="default")
    given = parser.parse_args()
    table("Test errors", HEADER, (row for name in given.sets for row in rows(name, given.preset)))
