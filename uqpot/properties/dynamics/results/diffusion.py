"""Each element's tracer diffusion, and its activation energy."""

from collections.abc import Iterator, Sequence

import numpy as np
from ase import Atoms, units

from uqpot.properties.dynamics.estimates import slope_of
from uqpot.properties.dynamics.results.density import across
from uqpot.properties.dynamics.results.findings import Finding
from uqpot.properties.dynamics.results.spreading import (
    Slope,
    holds_on,
    lags_within,
    slope_at,
    with_member,
)
from uqpot.properties.dynamics.runs.cells import spacing_of, width_of
from uqpot.properties.dynamics.runs.chains import Chain, error_scale, roughness
from uqpot.properties.results import Curves
from uqpot.properties.task import Axes

_CM2_PER_S = 1e-4  # in 1 Å²/ps
_LONGEST = 1 / 3  # of a run, for a move
_AIM = 0.03
_USUAL = 0.5  # times the roughness. It was checked on Mg and Fe.
_HYDRODYNAMIC = 0.95  # Yeh and Hummer's shortfall with Stokes's law, in spacings over the width


def blanks(atoms: Atoms, temperature: float) -> list[Finding]:
    elements = dict.fromkeys(atoms.symbols)
    return [Finding(f"diffusion_{each}", "cm²/s", "diffusion", temperature) for each in elements]


def measured(
    chains: Sequence[Chain], member: Chain | None, is_liquid: bool, tolerance: float, reach: float
) -> Iterator[Finding]:
    """``reach`` is how many times longer the budget would let the runs become."""
    atoms, interval = chains[0].leg.start, chains[0].interval
    paths, others = [*map(_paths, chains)], [_paths(member)] if member else []
    lags, hop = lags_within(_LONGEST * min(map(len, paths))), spacing_of(atoms) ** 2
    scale, usual = error_scale(chains), _USUAL * roughness(chains)
    shortfall = _HYDRODYNAMIC * spacing_of(atoms) / width_of(atoms)
    note = f"an endless cell would give about {shortfall:.0%} more" * is_liquid
    for finding in blanks(atoms, chains[0].leg.temperature):
        own = atoms.symbols == finding.name.partition("_")[2]
        of_element = [each[:, own] for each in paths]
        slopes = [slope_at(of_element, lag) for lag in lags]
        steady = (
            s for k, s in enumerate(slopes) if _is_free(s, hop) and holds_on(s, slopes[k + 1 :])
        )
        chosen = next(steady, None)
        slope = chosen or slopes[-1]
        other = slope_at([each[:, own] for each in others], slope.lag) if others else None
        found, factor = with_member(slope, other, scale, usual), _CM2_PER_S / (6 * interval)
        axes = Axes([interval * lag for lag in lags], "Time (ps)", "Mean square displacement (Å²)")
        squares, errors = np.array([[[s.square], [s.square_error]] for s in slopes]).swapaxes(0, 1)
        share = found.model / abs(found.value) if chosen else usual
        finding = finding._replace(
            estimate=found.mapped(factor * found.value, factor),
            curves=Curves(axes, squares, np.hypot(errors, share * squares)),
        )
        if chosen:
            yield finding._replace(note=note, needs_more=finding.is_rough(_AIM * tolerance))
        else:
            moved = f"{slope.square**0.5:.1f} Å in {interval * slope.lag:.3g} ps"
            fault = f"it never became diffusive: atoms moved {moved}"
            is_hopeful = slope.square + (slope.value - slope.error) * slope.lag * (reach - 1) > hop
            yield finding._replace(
                fault=fault, needs_more=is_hopeful and slope.value > 2 * slope.error
            )


def _paths(chain: Chain) -> np.ndarray:
    """In the mean cell, so that a barostat moves no atom, and with the centre of mass at rest."""
    fractions, masses = chain.series("fractions"), chain.leg.start.get_masses()
    centres = np.einsum("tia,i->ta", fractions, (masses / masses.sum()).astype(np.float32))
    return (fractions - centres[:, None]) @ chain.series("cells").mean(axis=0).astype(np.float32)


def _is_free(slope: Slope, hop: float) -> bool:
    """The atoms have left their sites, and go on: those of a turning molecule do not."""
    return slope.square > hop and slope.value * slope.lag > slope.square / 2


def activation_energies(findings: Sequence[Finding]) -> Iterator[Finding]:
    """From the findings at all temperatures."""
    for source in dict.fromkeys(each.name for each in findings if each.group == "diffusion"):
        name = source.replace("diffusion", "activation_energy")
        finding, kelvins, points = across(findings, source, name, "eV")
        if finding.fault:
            yield finding
            continue
        logs = [each.mapped(np.log(each.value), 1 / each.value) for each in points]
        values, errors = np.array([(each.value, each.sampling) for each in logs]).T
        x, weights = -1 / (units.kB * kelvins), errors**-2.0
        found = slope_of(logs, x, weights)
        line = np.average(values, weights=weights) + found.value * (
            x - np.average(x, weights=weights)
        )
        # A bent line has no one slope, so its scatter widens the error.
        scatter = np.sqrt(weights @ (values - line) ** 2 / max(len(x) - 2, 1))
        found = found._replace(sampling=found.sampling * max(scatter, 1))
        note = finding.note + ", not a straight line" * bool(scatter > 3)
        axes = Axes((1000 / kelvins).tolist(), "1000 / T (1/K)", "log₁₀ D (cm²/s)", 2)
        sigmas = np.c_[[each.sigma for each in logs], 0 * line]
        curves = Curves(axes, np.c_[values, line] / np.log(10), sigmas / np.log(10))
        yield finding._replace(estimate=found, note=note, curves=curves)
