"""Whether the σ and verdicts of `uqpot properties` hold, with cheap labellers as the truth.

Usage: properties.py [MATERIAL ...]. The default is those on which no setting was chosen.
"""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.io import read, write
from folders import WORK
from materials import MATERIALS, labelled, training_frames
from tables import table

import uqpot
from uqpot.properties.survey import GROUPS, survey
from uqpot.uq.metrics import rms

CHOSEN_ON = ("Cu", "Ni3Al", "Si")
COVERED = dict.fromkeys(("rattled", "crystal"), ("lattice", "eos", "elastic", "phonons"))
COVERED["broad"] = (*COVERED["crystal"], "vacancies", "antisites", "surfaces")
# In a cubic crystal these say again what another row does.
REPEATS = ("b", "c", "volume", "phonon_highest", "phonon_U_lowest", "phonon_U_highest")


class Row(NamedTuple):
    material: str
    data: str
    group: str
    name: str
    covered: bool
    trusted: bool
    error: float
    sigma: float
    truth: float


def trained(name: str, data: str) -> tuple[uqpot.Model, list[Atoms]]:
    folder = WORK / "properties"
    folder.mkdir(parents=True, exist_ok=True)
    frames, model = folder / f"{name}-{data}.extxyz", folder / f"{name}-{data}.uqpot"
    if not frames.exists():
        write(frames, list(training_frames(MATERIALS[name], data)))
    if not model.exists():
        uqpot.train(frames, progress=False).save(model)
    return uqpot.load(model), read(frames, ":")


def judged(name: str, data: str) -> Iterator[Row]:
    found = survey(trained(name, data)[0], MATERIALS[name].atoms)
    truth = found.values_by(MATERIALS[name].labeller())
    for each in found.properties:
        if each.name not in REPEATS:
            verdicts, true = (each.group in COVERED[data], each.trusted), truth[each.name]
            yield Row(
                name, data, each.group, each.name, *verdicts, each.value - true, each.sigma, true
            )


def figures(rows: Sequence[Row]) -> list[object]:
    """Units differ, so RMS σ ÷ RMS error is of shares of the true values. A chemical potential or
    an energy per atom has no such share. Untrusted results are left out of it."""
    honest = [not row.trusted or abs(row.error) <= 2 * row.sigma for row in rows]
    covered = [row for row in rows if row.covered]
    useful = [row.trusted and abs(row.error) <= 2.5 * row.sigma for row in covered]
    if not covered:
        return [len(rows), 100 * np.mean(honest), 0, None, None]
    sized = (row for row in covered if not row.name.startswith(("energy", "mu_")) and row.trusted)
    sigmas, errors = np.array([np.array([r.sigma, r.error]) / r.truth for r in sized]).T
    ratio = rms(sigmas) / rms(errors)
    return [len(rows), 100 * np.mean(honest), len(covered), 100 * np.mean(useful), ratio]


def mended(name: str) -> Iterator[list[object]]:
    """One round of labelling what the interstitials ask for, and fine-tuning."""
    material, (model, frames) = MATERIALS[name], trained(name, "broad")
    before, labeller = survey(model, material.atoms, ["interstitials"]), material.labeller()
    added = [labelled(atoms, labeller) for atoms in before.to_label()]
    tuned = uqpot.train([*frames, *added], start=model, progress=False)
    after, truth = survey(tuned, material.atoms, ["interstitials"]), before.values_by(labeller)
    for pair in zip(before.properties, after.properties, strict=True):
        shown = (f"{p.value:.2f} ± {p.sigma:.2f}{'' if p.trusted else ', untrusted'}" for p in pair)
        yield [name, len(added), pair[0].name, truth[pair[0].name], *shown]


if __name__ == "__main__":
    names = sys.argv[1:] or [name for name in MATERIALS if name not in CHOSEN_ON]
    rows = [row for name in names for data in COVERED for row in judged(name, data)]
    parts = {
        name: [row for row in rows if name in (row.material, row.data, row.group)]
        for name in (*names, *COVERED, *GROUPS)
    }
    table(
        "Properties against the labeller's",
        [
            "",
            "Results",
            "Within 2σ or untrusted, %",
            "Covered",
            "Trusted and within 2.5σ, %",
            "RMS σ ÷ RMS error",
        ],
        ([name, *figures(own)] for name, own in ({"all": rows} | parts).items() if own),
    )
    table(
        "Interstitials after one round of --to-label, eV",
        ["Material", "Frames added", "Defect", "Truth", "Before", "After"],
        (row for name in names[:: max(len(names) - 2, 1)] for row in mended(name)),
    )
