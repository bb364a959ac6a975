"""Density and enthalpy, and their slopes in the temperature."""

from collections.abc import Iterator, Sequence

import numpy as np
from ase import units

from uqpot.properties.dynamics.estimates import Estimate, slope_of
from uqpot.properties.dynamics.results.findings import Finding
from uqpot.properties.dynamics.reweighting import averaged
from uqpot.properties.dynamics.runs.chains import Chain, error_scale, pooled
from uqpot.properties.results import Curves
from uqpot.properties.task import Axes

_GRAMS_PER_CM3 = 1e27 / units.kg  # in 1 u/Å³
_AIM = 2e-3  # of the density
TOO_FEW = "it needs trusted results at two temperatures"


def blanks(temperature: float) -> list[Finding]:
    return [
        Finding("density", "g/cm³", "density", temperature),
        Finding("enthalpy", "eV/atom", "density", temperature),
    ]


def measured(chains: Sequence[Chain], tolerance: float) -> list[Finding]:
    leg, parameters = chains[0].leg, chains[0].bench.model.parameters
    volumes, deviations = pooled(chains, "volumes"), pooled(chains, "deviations")
    count, scale = len(leg.start), error_scale(chains)
    enthalpies = np.concatenate([each.enthalpies() for each in chains])
    own = np.stack([0 * deviations, deviations / count], axis=2)
    both = averaged(np.c_[volumes, enthalpies], deviations, own).estimate(leg.temperature, scale)

    volume, enthalpy = both.part(0), both.part(1)
    value = _GRAMS_PER_CM3 * leg.start.get_masses().sum() / volume.value
    enthalpy = enthalpy.mapped(enthalpy.value + 1.5 * units.kB * leg.temperature, 1.0)
    if parameters.open_zeros is not None:
        zeros = np.linalg.norm(parameters.open_zeros @ parameters.counts(leg.start)) / count
        enthalpy = enthalpy._replace(usual=np.hypot(enthalpy.usual, 2 * zeros))
    first, second = blanks(leg.temperature)
    first = first._replace(estimate=volume.mapped(value, -value / volume.value))
    needs_more = first.is_rough(_AIM * tolerance)
    return [first._replace(needs_more=needs_more), second._replace(estimate=enthalpy)]


def slopes(findings: Sequence[Finding]) -> Iterator[Finding]:
    """From the findings at all temperatures."""
    for name, unit, source in (
        ("thermal_expansion", "1/K", "density"),
        ("heat_capacity", "k_B/atom", "enthalpy"),
    ):
        slope, kelvins, points = across(findings, source, name, unit)
        if not points:
            yield slope
            continue
        value, sigma = (
            np.c_[[getattr(each, key) for each in points]] for key in ("value", "sigma")
        )
        label = "Density (g/cm³)" if source == "density" else "Enthalpy (eV/atom)"
        curves = Curves(Axes(kelvins.tolist(), "Temperature (K)", label), value, sigma)
        if source == "density":
            points = [
                each.mapped(-np.log(each.value) / 3, -1 / (3 * each.value)) for each in points
            ]
        else:
            points = [each.mapped(each.value / units.kB, 1 / units.kB) for each in points]
        yield slope._replace(
            estimate=slope_of(points, kelvins, np.ones(len(points))), curves=curves
        )


def across(
    findings: Sequence[Finding], source: str, name: str, unit: str
) -> tuple[Finding, np.ndarray, list[Estimate]]:
    """A blank for a slope, and the temperatures and values of ``source`` that it rests on: the
    trusted ones, or without two of those, all that there are."""
    own = [each for each in findings if each.name == source]
    known = [each for each in own if each.estimate is not None]
    trusted = [each for each in known if each.is_trusted]
    used = trusted if len(trusted) > 1 else known if len(known) > 1 else []
    kelvins = np.array([each.temperature for each in used or own])
    note = f"{kelvins.min():g} to {kelvins.max():g} K"
    blank = Finding(name, unit, own[0].group, float(kelvins.mean()), None, note)
    points = [each.estimate for each in used if each.estimate is not None]
    return blank._replace(fault=TOO_FEW * (len(trusted) < 2)), kelvins, points
