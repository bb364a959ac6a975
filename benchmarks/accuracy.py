"""Trains with `uqpot train`, and scores on the published test split."""

import argparse

from common import WORK, data, measured, table

import uqpot

ELEMENTS = ("Si", "Mo", "Cu", "Li")
FILES = {name: f"mlearn/{name}-{{}}.extxyz" for name in ELEMENTS}
FILES |= {"C": "carbon/gap17-{}.extxyz.gz", "NbMoTaW": "nbmotaw/{}.extxyz.gz"}
HEADER = ["", "preset", "seconds", "GB", "meV/atom", "meV/Å", "RMS σ", "forces in 1.96σ, %"]


def figures(found: dict) -> list[float | None]:
    energy, forces = found["energy"], found["forces"]
    errors = [1e3 * energy["rmse"], 1e3 * forces["rmse"]]
    sigma = [1e3 * forces["rms_sigma"], 100 * forces["coverage"]] if "coverage" in forces else []
    return errors + (sigma or [None, None])


def rows(name: str, preset: str, config: str | None) -> list[list[object]]:
    train, test = (data() / FILES[name].format(part) for part in ("train", "test"))
    path = WORK / f"{name}-{preset}.uqpot"
    cost = measured(
        "train", train, "--preset", preset, "-o", path, *(["--config", config] if config else [])
    )
    summary = uqpot.evaluate(path, test)
    found = [[name, preset, *cost, *figures(summary["all"])]]
    if name in ELEMENTS and preset == "default":
        peer = uqpot.import_n2p2(data() / f"peers/n2p2/{name}-zuo", "bohr-hartree")
        found.append([name, "n2p2", None, None, *figures(uqpot.evaluate(peer, test)["all"])])
    if name == "NbMoTaW":
        found += [[k, preset, None, None, *figures(v)] for k, v in summary["groups"].items()]
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=ELEMENTS, help=", ".join(FILES))
    parser.add_argument("--preset", default="default")
    parser.add_argument("--config", help="a YAML file of further options")
    given = parser.parse_args()
    table(
        "Test errors",
        HEADER,
        (row for name in given.sets for row in rows(name, given.preset, given.config)),
    )
