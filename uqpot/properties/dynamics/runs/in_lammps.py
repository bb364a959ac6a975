"""A leg in LAMMPS."""

import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
from ase import units

from uqpot.engines.lammps import atom_kinds, data_file, pair_lines
from uqpot.engines.lammps_driver import run_lammps
from uqpot.errors import InputError
from uqpot.potentials.model.potential import Model
from uqpot.properties.dynamics.runs.legs import (
    FLUX_STRIDE,
    GENTLE,
    PISTON,
    STRIDE,
    STRONG,
    Exploded,
    Leg,
    Motion,
)

_PS = 1000 * units.fs
_BAR_IN_GPA = 1e4
_FLUX_SAMPLES = 4  # in a stride, which is often enough for the fastest vibration
_CELL = "lx", "xy", "ly", "xz", "yz", "lz"  # the lower triangle, row by row
_OF_DYNAMICS = r"ERROR.*(Lost atoms|Non-numeric|[Tt]oo many|overflow|not finite|tilted|same place)"


def run_in_lammps(model: Model, leg: Leg) -> Motion:
    start = leg.start
    kinds, types = atom_kinds(start)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.save(folder / "model.uqpot")
        speeds = start.get_velocities() * _PS if start.has("momenta") else None
        is_skewed = leg.shape == "tri"
        data = data_file(start.cell.array, start.positions, types, speeds, is_skewed)
        (folder / "start.data").write_text(data)
        (folder / "in.leg").write_text("\n".join(_script(leg, kinds)) + "\n")
        limit = leg.sigma_limit(model)
        try:
            run = run_lammps(folder / "in.leg", stop=limit, novelty_stop=np.inf, interval=STRIDE)
        except InputError as error:
            if fault := re.search(_OF_DYNAMICS, str(error)):
                raise Exploded(fault[0]) from None
            raise
        rows = _table(folder / "cells", 1 + len(_CELL))[1:]
        places = _table(folder / "frames", 3).reshape(-1, len(start), 3)[1 : 1 + len(rows)]
        cells = np.zeros((len(places), 3, 3))
        cells[:, *np.tril_indices(3)] = rows[: len(places), 1:]
        momenta = (
            _table(folder / "speeds", 3) / _PS * start.get_masses()[: 0 if run.stop else None, None]
        )
        fluxes = _table(folder / "flux", 4 + 3 * len(kinds))[:, 1:].reshape(-1, 1 + len(kinds), 3)
        stop = run.stop.cause if run.stop else ""
        return Motion(places, cells, rows[: len(places), 0], momenta, fluxes, stop)


def _table(path: Path, width: int) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # A run that stops at once leaves no rows.
        return np.loadtxt(path if path.exists() else []).reshape(-1, width)


def _script(leg: Leg, kinds: list[tuple[str, float]]) -> list[str]:
    style, coefficients = pair_lines("model.uqpot", [symbol for symbol, _ in kinds])
    lines = [
        "units metal",
        "read_data start.data",
        *(f"mass {k} {mass}" for k, (_, mass) in enumerate(kinds, 1)),
        f"{style} precision mixed threads 1" + f" member {leg.member}" * (leg.member is not None),
        coefficients,
        "neighbor 1.0 bin",
        f"timestep {leg.timestep / 1000}",
    ]
    if not leg.start.has("momenta"):
        lines.append(f"velocity all create {leg.temperature} {leg.seed} dist gaussian")
    columns = " ".join(f"$({each}:%.12g)" for each in ("temp", *_CELL))
    return [
        *lines,
        "velocity all zero linear",
        *_moving(leg),
        *(_flux(len(kinds)) if leg.with_flux else ()),
        f'fix cells all print {STRIDE} "{columns}" file cells screen no',
        f"dump frames all custom {STRIDE} frames xsu ysu zsu",
        "dump_modify frames header no sort id format float %.7f",
        f"run {leg.steps}",
        "write_dump all custom speeds vx vy vz modify header no sort id format float %.9g",
    ]


def _moving(leg: Leg) -> list[str]:
    step, kelvin, bars = leg.timestep / 1000, leg.temperature, leg.pressure * _BAR_IN_GPA
    heat = f" temp {kelvin} {kelvin} {GENTLE * step}"
    piston = f" {leg.shape} {bars} {bars} {PISTON * step} flip no"
    if leg.thermostat == "gentle":
        return [
            f"fix move all nvt{heat}" if leg.shape == "fixed" else f"fix move all npt{heat}{piston}"
        ]
    # Drag calms the piston where a start is far from its volume.
    piston += f" ptemp {kelvin}" + " drag 1" * (leg.thermostat == "strong")
    lines = ["fix move all nve" if leg.shape == "fixed" else f"fix move all nph{piston}"]
    if leg.thermostat == "none":
        return lines
    groups = {"all": kelvin}
    if leg.hot_end is not None:
        lines += [f"group hot id {' '.join(map(str, np.flatnonzero(leg.is_hot) + 1))}"]
        lines += ["group cold subtract all hot"]
        groups = {"cold": kelvin, "hot": leg.hot_end}
    return lines + [
        f"fix {name} {name} langevin {own} {own} {STRONG * step} {leg.seed + k} zero yes"
        for k, (name, own) in enumerate(groups.items())
    ]


def _flux(n_kinds: int) -> list[str]:
    lines = [
        "compute kinetic all ke/atom",
        "compute potential all pe/atom",
        "compute virial all centroid/stress/atom NULL virial",
        "compute flow0 all heat/flux kinetic potential virial",
    ]
    for k in range(1, n_kinds + 1):
        lines += [f"group kind{k} type {k}", f"compute flow{k} kind{k} reduce sum vx vy vz"]
    columns = " ".join(f"c_flow{k}[{axis}]" for k in range(n_kinds + 1) for axis in (1, 2, 3))
    rhythm = f"{FLUX_STRIDE // _FLUX_SAMPLES} {_FLUX_SAMPLES} {FLUX_STRIDE}"
    return [*lines, f'fix flux all ave/time {rhythm} {columns} file flux format " %.9g"']
