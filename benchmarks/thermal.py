"""Results of dynamics beside the classical potential that labelled the model's data.

Usage: thermal.py [MATERIAL:FRAMES[-]]... or thermal.py seeds|streaming|members
A dash at the end leaves out the melting point.
Runs are kept, so a second call only measures on them again.
"""

import json
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import classical
import numpy as np
from ase import Atoms, units
from classical import MATERIALS
from common import interleaved, system
from folders import PEERS, RUNS, WORK
from lammps_runs import Run, uqpot_pair
from tables import Row, Table, table

import uqpot
from uqpot.properties.dynamics.results.findings import Conditions
from uqpot.properties.dynamics.runs.cells import supercell
from uqpot.properties.dynamics.survey import Placement
from uqpot.properties.results import Property
from uqpot.properties.survey import survey
from uqpot.uq.metrics import rms

_LIQUID, _CRYSTAL = (1.1, 1.3), (0.7,)  # of the melting point


class Result(NamedTuple):
    material: str
    frames: int
    phase: str
    name: str
    kelvin: float | None
    true: float
    error_of_truth: float
    value: float
    sigma_model: float
    sigma_sampling: float
    minutes: float
    why_untrusted: str

    @property
    def sigma(self) -> float:
        return float(np.hypot(self.sigma_model, self.sigma_sampling))

    @property
    def score(self) -> float:
        return (self.value - self.true) / float(np.hypot(self.sigma, self.error_of_truth))


def _kept(name: str, compute: Callable[[], Any]) -> Any:
    (folder := PEERS / "truths").mkdir(parents=True, exist_ok=True)
    if not (path := folder / f"{name}.json").exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def model_of(name: str, count: int) -> uqpot.Model:
    """Cells have about 64 atoms. A third of a salt's are long."""
    if not (path := WORK / f"thermal-{name}-{count}.uqpot").exists():
        unit = MATERIALS[name].crystal
        cells = [supercell(unit, 64 if name in ("Si", "NaCl") else 72)]
        cells += [cells[0], unit.repeat((1, 1, 5))] * ("Cl" in name)
        frames = classical.labelled_frames(MATERIALS[name], cells, count)
        uqpot.train(frames, progress=False).save(path)
    return uqpot.load(path)


def _kelvins(name: str, shares: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(float(round(each * MATERIALS[name].melts, -1)) for each in shares)


def _truths(name: str, is_liquid: bool) -> dict[tuple[str, float], list[float]]:
    material, kelvins = MATERIALS[name], _kelvins(name, _LIQUID if is_liquid else _CRYSTAL)
    cell, steps, found = supercell(material.crystal, 500), 48_000 if is_liquid else 16_000, {}
    for kelvin in kelvins:
        own = _kept(
            f"{name}-{kelvin:g}",
            lambda t=kelvin: classical.at_temperature(material, cell, t, is_liquid, steps),
        )
        found |= {(key, kelvin): each for key, each in own.items()}
    if not is_liquid:
        return found

    def slope(source: str, of: Callable[[float], float], span: float) -> list[float]:
        (a, da), (b, db) = (found[source, each] for each in kelvins)
        return [
            (of(b) - of(a)) / span,
            np.hypot(of(a + da) - of(a), of(b + db) - of(b)) / abs(span),
        ]

    (cold, hot), middle = kelvins, np.mean(kelvins)
    found["thermal_expansion", middle] = slope("density", np.log, 3 * (cold - hot))
    found["heat_capacity", middle] = slope("enthalpy", float, units.kB * (hot - cold))
    for symbol in set(cell.symbols):
        span = (1 / cold - 1 / hot) / units.kB
        found[f"activation_energy_{symbol}", middle] = slope(f"diffusion_{symbol}", np.log, span)
    return found


def _surveyed(
    name: str, count: int, only: list[str] | None, conditions: Conditions
) -> tuple[list[Property], float]:
    """With the core-minutes that its runs took."""
    folder = (
        RUNS
        / f"thermal-{name}-{count}"
        / "-".join(map(str, [*(only or ()), *conditions.temperatures, conditions.seed]))
    )
    model, place = model_of(name, count), Placement(1, folder, progress=True)
    found = survey(model, MATERIALS[name].crystal, only, conditions, place).properties
    return found, sum(float(np.load(each)["seconds"]) for each in folder.glob("*.npz")) / 60


def rows(case: str) -> Iterator[Row]:
    name, count = case.removesuffix("-").split(":")
    material, frames = MATERIALS[name], int(count)

    def row(phase: str, p: Property, truth: list[float], minutes: float) -> Row:
        numbers = map(float, (*truth, p.value, p.sigma_model, p.sigma_sampling, minutes))
        return [name, frames, phase, p.name, p.temperature, *numbers, "" if p.trusted else p.note]

    for phase, shares in ("crystal", _CRYSTAL), ("liquid", _LIQUID):
        conditions = Conditions(_kelvins(name, shares), melt=phase == "liquid")
        found, minutes = _surveyed(name, frames, None, conditions)
        truths = _truths(name, phase == "liquid")
        for each in found:
            if truth := truths.get((each.name, each.temperature)):
                yield row(phase, each, truth, minutes / len(shares))
    if not case.endswith("-"):
        (point,), minutes = _surveyed(name, frames, ["melting"], Conditions())
        cell = supercell(material.crystal, 1200, 3.5)
        steps = 300_000 if name == "Si" else 60_000
        truth = _kept(f"{name}-melting", lambda: classical.melting_point(material, cell, steps))
        yield row("both", point, truth, minutes)


def _in_all(found: list[Row]) -> Iterator[Row]:
    results = [Result(*row) for row in found]
    for count in sorted({each.frames for each in results}):
        own = [each for each in results if each.frames == count]
        scores = np.array([each.score for each in own if not each.why_untrusted])
        safe = 100 - 100 * float(np.sum(abs(scores) > 2)) / len(own)
        mark = " †" * any("†" in each.material for each in own)
        yield [f"{count}{mark}", len(own), safe, 100 * len(scores) / len(own), rms(scores)]


def _of_liquids(found: list[Row]) -> Iterator[Row]:
    results = [each for row in found if (each := Result(*row)).frames == 100]
    for material in dict.fromkeys(each.material for each in results):
        own = [r for r in results if r.material == material and r.phase != "crystal"]
        widest = (
            max(100 * r.sigma / r.value for r in own if r.name.startswith(name))
            for name in ("density", "diffusion")
        )
        untrusted = {r.kelvin for r in own if r.name == "density" and r.why_untrusted}
        line = [material, *(f"{each:.1f}" for each in widest)]
        line += ", ".join(f"{each:,.0f} K" for each in untrusted), own[0].minutes, None, None, None
        for r in (each for each in own if each.name == "melting_point"):
            verdict = ", not trusted" * bool(r.why_untrusted)
            point, true = (
                f"{r.value:,.0f} ± {r.sigma:.0f}",
                f"{r.true:,.0f} ± {r.error_of_truth:.0f}",
            )
            line[-3:] = point + verdict, true, r.minutes
        yield line


_CASES = "Cu:100", "Al:100", "NaCl:100", "Si:100-", "CuZr:100-"
_CASES += tuple(f"{name}:15-" for name in ("Cu", "Al", "NaCl", "Si", "CuZr"))
_IN_ALL = ["Training frames", "Results", "Within 2σ, or untrusted, %", "Trusted, %"]
IN_ALL = Table([*_IN_ALL, "RMS of error ÷ σ"], rows, _CASES, _CASES, _in_all)
_LIQUIDS = ["With 100 frames", "σ of the liquid's density, %", "Of its diffusion, %"]
_LIQUIDS += ["Not trusted at", "Core-minutes", "Melting point, K", "The truth's", "Core-minutes"]
LIQUIDS = IN_ALL._replace(header=_LIQUIDS, summary=_of_liquids)


def compare(cases: Sequence[str]) -> None:
    found = [row for case in cases for row in rows(case)]
    table("Each result", [*Result._fields, "score"], ([*r, Result(*r).score] for r in found))
    table("In all", IN_ALL.header, _in_all(found))


def seeds() -> None:
    """Small, short runs of liquid aluminium, so that there can be many."""
    kelvins = _kelvins("Al", _LIQUID[1:])
    runs = [
        _surveyed("Al", 100, None, Conditions(kelvins, melt=True, atoms=250, tolerance=3, seed=k))[
            0
        ]
        for k in range(12)
    ]
    lines = [
        [
            own[0].name,
            np.std([p.value for p in own], ddof=1) / rms(np.array([p.sigma_sampling for p in own])),
        ]
        for own in zip(*runs, strict=True)
    ]
    table("Twelve seeds", ["", "Scatter ÷ sigma_sampling"], lines)


def streaming() -> None:
    def frames(count: int) -> Iterator[Atoms]:
        for seed in range(count):
            (atoms := system("Si", 2)).rattle(0.02, seed=seed)
            yield atoms

    model, lines = uqpot.pretrained("Si"), []
    for count in 20, 500, 5000:
        tracemalloc.start()
        began = time.process_time()
        uqpot.average(model, frames(count), lambda atoms: atoms.positions.ravel(), 600)
        lines.append([count, time.process_time() - began, tracemalloc.get_traced_memory()[1] / 1e6])
        tracemalloc.stop()
    table("average", ["Frames", "Seconds", "Peak, MB"], lines[1:])


def members() -> None:
    model, atoms = model_of("NaCl", 100), supercell(MATERIALS["NaCl"].crystal, 1000)
    options = {"The model": ""} | {f"Member {k}": f"member {k}" for k in (1, model.n_members - 1)}
    path = WORK / "thermal-NaCl-100.uqpot"
    times = interleaved(
        {k: Run(atoms, uqpot_pair(path, atoms, each), 300) for k, each in options.items()}, 3
    )
    table("A step of NaCl", ["", "µs per atom"], times.items())


if __name__ == "__main__":
    sections = {each.__name__: each for each in (seeds, streaming, members)}
    for word in sys.argv[1:]:
        sections.get(word, str)()
    if cases := [each for each in sys.argv[1:] or _CASES if each not in sections]:
        compare(cases)
