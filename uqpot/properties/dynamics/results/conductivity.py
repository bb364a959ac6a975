"""Thermal conductivity, from the spread of the heat that has flowed in equilibrium."""

from collections.abc import Sequence

import numpy as np
from ase import units

from uqpot.properties.dynamics.results.findings import Conditions, Finding
from uqpot.properties.dynamics.results.isotherm import Isotherm
from uqpot.properties.dynamics.results.spreading import (
    Slope,
    holds_on,
    lags_within,
    moves,
    slope_at,
    with_member,
)
from uqpot.properties.dynamics.runs.cells import Material
from uqpot.properties.dynamics.runs.chains import Chain, error_scale, pooled, roughness
from uqpot.properties.dynamics.runs.legs import FLUX_STRIDE
from uqpot.properties.dynamics.runs.workbench import Workbench
from uqpot.properties.results import Curves
from uqpot.properties.task import Axes

_WATTS = 1e22 / units.J  # per m and K, in 1 eV per ps, Å and K
_LONGEST = 1 / 10  # of a run, for a flow
_LEVEL = 0.25  # The slope has levelled off once it is this close to that at a quarter of the lag.
_AIM, _ROUGHEST = 0.04, 0.25
_USUAL = 1.0  # times the roughness
_FEWEST_ATOMS = 200
_FOR_THE_CELL = 2000  # steps


def conductivity(
    bench: Workbench, material: Material, conditions: Conditions, temperature: float
) -> list[Finding]:
    runs = Isotherm(bench, material, temperature, conditions)
    blank = Finding("thermal_conductivity", "W/(m K)", "conductivity", temperature)

    def start() -> None:
        runs.begin(with_member=True)
        runs.in_each(lambda chain: chain.advance(_FOR_THE_CELL))
        cell = pooled(runs.chains, "cells").mean(axis=0)
        for chain in runs.every_chain:
            atoms = chain.leg.start.copy()
            atoms.set_cell(cell, scale_atoms=True)
            chain.set(start=atoms, shape="fixed", with_flux=True).parts.clear()

    return runs.sampled(start, lambda _: [_measured(blank, runs, conditions.tolerance)], [blank])


def _measured(blank: Finding, runs: Isotherm, tolerance: float) -> Finding:
    chains, leg = runs.chains, runs.chains[0].leg
    interval, flows = FLUX_STRIDE * leg.timestep / 1000, [*map(_flows, chains)]
    if not (lags := lags_within(_LONGEST * min(map(len, flows)))):
        return blank._replace(fault="the run is too short", needs_more=True)
    slopes = [_slope(flows, lag) for lag in lags]
    steady = (
        slope
        for k, (before, slope) in enumerate(zip(slopes, slopes[2:], strict=False), 3)
        if abs(slope.value - before.value) < _LEVEL * slope.value and holds_on(slope, slopes[k:])
    )
    chosen = next((each for each in steady if each.error < _ROUGHEST * each.value), None)
    slope = chosen or slopes[-1]
    other = _slope([_flows(runs.member)], slope.lag) if runs.member else None
    found = with_member(slope, other, error_scale(chains), _USUAL * roughness(chains))
    factor = _WATTS / (6 * interval * leg.start.cell.volume * units.kB * leg.temperature**2)
    axes = Axes(
        [1.5 * interval * lag for lag in lags], "Time (ps)", "Conductivity so far (W/(m K))"
    )
    values, errors = factor * np.array([[[s.value], [s.error]] for s in slopes]).swapaxes(0, 1)
    finding = blank._replace(
        estimate=found.mapped(factor * found.value, factor),
        curves=Curves(axes, values, np.hypot(errors, factor * found.model)),
    )
    if chosen is None:
        fault = f"it has not levelled off within {2 * interval * slope.lag:.3g} ps"
        return finding._replace(fault=fault, needs_more=True)
    fault = f"the cell is too small. Give --atoms {_FEWEST_ATOMS} or more"
    needs_more = finding.is_rough(_AIM * tolerance)
    return finding._replace(fault=fault * (len(leg.start) < _FEWEST_ATOMS), needs_more=needs_more)


def _flows(chain: Chain) -> np.ndarray:
    """(times, kinds, 3): the energy that has flowed, and all but one kind of atom."""
    fluxes = np.concatenate([each.fluxes for each in chain.parts])[:, :-1]
    return np.cumsum(fluxes, axis=0) * FLUX_STRIDE * chain.leg.timestep / 1000


def _slope(flows: Sequence[np.ndarray], lag: int) -> Slope:
    """Of the heat: the part of the energy that the atoms of a mixture do not carry with them."""
    steps = np.concatenate([moves(each, lag)[1] for each in flows]).swapaxes(1, 2)
    steps = steps.reshape(-1, steps.shape[2])
    carried = np.linalg.lstsq(steps[:, 1:], steps[:, 0], rcond=None)[0]
    return slope_at(
        [np.einsum("k,tka->ta", np.r_[1, -carried], each)[:, None] for each in flows], lag
    )
