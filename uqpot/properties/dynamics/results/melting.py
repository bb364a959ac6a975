"""The melting point: the temperature at which a crystal and its liquid settle, side by side.

At constant enthalpy, melting cools the cell and freezing warms it. So the enthalpy sets only the
share of each phase, and is searched until both last. Two runs of unlike enthalpy must then meet.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from ase import Atoms, units

from uqpot.properties.dynamics.estimates import UNSETTLED, Estimate, mean_of, trend
from uqpot.properties.dynamics.results.findings import Conditions, Finding, status
from uqpot.properties.dynamics.runs.cells import (
    CRYSTALLINE,
    Material,
    has_melted,
    order_of,
    supercell,
)
from uqpot.properties.dynamics.runs.chains import (
    Chain,
    error_scale,
    melt,
    pooled,
    roughness,
    settle,
)
from uqpot.properties.dynamics.runs.workbench import Stopped, Workbench
from uqpot.properties.results import Curves
from uqpot.properties.task import Axes

_SUPERHEATING = 1.3  # A perfect crystal, heated by steps, melts at so many times its melting point.
_SIZE, _LENGTH = 2.4, 3.5  # of the cell of two phases: in usual cells, and over its width
_CAPACITY = 1.9  # k_B for each atom: about the potential energy's, in either phase
# In heats of melting. The liquid's share has the interfaces' energy in it.
_EVEN, _APART = 0.52, 0.07
# Further from even, the first leg is run again; and a later one, since a thin layer soon vanishes.
_UNEVEN = 0.1, 0.3
_ATTEMPTS = 8
_PURE_STEPS = 3000
_NEAR = 0.06  # of the melting point: pure phases that are further from it are run again
_AIM = 0.01
_RELAXATIONS = 5  # A run must last so many times as long as its interfaces take to respond.
_APPROACH, _FEWEST_LEGS = 0.25, 5  # A shorter run cannot tell its approach from its wandering.
_USUAL = 0.25  # of the roughness, between the phases. It was checked on Mg and Fe.
_FEWEST_ATOMS = 500  # with two phases


class _Phases(NamedTuple):
    solid: Chain
    liquid: Chain

    @property
    def temperature(self) -> float:
        return self.solid.leg.temperature

    @property
    def heat(self) -> float:
        """Of melting, in eV for each atom."""
        return float(self.liquid.enthalpies().mean() - self.solid.enthalpies().mean())

    def liquid_share(self, chain: Chain) -> float:
        """Of another run, in its last frames."""
        warming = _CAPACITY * units.kB * (chain.series("kinetic") - self.temperature)
        gained = (chain.enthalpies() - warming)[-15:].mean() - self.solid.enthalpies().mean()
        return float(gained / self.heat)


def melting_point(bench: Workbench, material: Material, conditions: Conditions) -> list[Finding]:
    search = _Search(bench, material, conditions)
    try:
        return [search.run()]
    except Stopped as stop:
        return [search.finding._replace(fault=str(stop), frames=stop.frames)]


class _Search:
    def __init__(self, bench: Workbench, material: Material, conditions: Conditions) -> None:
        self._bench, self._conditions, self._material = bench, conditions, material
        self._bulk = supercell(material.unit, conditions.atoms)
        self._long = supercell(material.unit, round(_SIZE * conditions.atoms), _LENGTH)
        self._all: list[Chain] = []
        note = f"{len(self._long)} atoms"
        self.finding = Finding("melting_point", "K", "melting", None, note=note)

    def run(self) -> Finding:
        molten = melt(self._bench, self._bulk, self._conditions.pressure, self._conditions.seed)
        self._all.append(molten)
        guess = round(molten.leg.temperature / _SUPERHEATING)
        self._bench.say(f"Melting point: starting near {guess} K")
        pure = self._pure(guess, molten.leg.start)
        # Across, the cell keeps the crystal's own size, or a thin layer of it would creep.
        cell = self._long.cell @ np.linalg.solve(
            self._bulk.cell, pure.solid.series("cells").mean(axis=0)
        )
        self._long.set_cell(np.tril(cell), scale_atoms=True)
        both = self._chain(self._long, guess, False).set(shape="z")
        _melt_one_end(both, molten.leg.temperature)
        chains = self._lasting(both.leg.start, pure)
        value, error = _temperature(chains)
        if abs(value / guess - 1) > _NEAR:
            pure = self._pure(round(float(value)), pure.liquid.leg.start)
        if len(self._long) < _FEWEST_ATOMS:
            fault = f"the cell is too small. Give --atoms {_FEWEST_ATOMS / _SIZE:.0f} or more"
            self.finding = self.finding._replace(fault=fault)
        return self.finding._replace(
            note=self.finding.note + ", the budget is spent" * self.finding.needs_more,
            estimate=_with_model_error(value, error, pure),
            frames=[atoms for each in pure for atoms in each.worth_labelling()],
        )

    def _chain(self, start: Atoms, temperature: float, is_solid: bool) -> Chain:
        shape, pressure = self._material.shape(not is_solid), self._conditions.pressure
        seed = 100 * self._conditions.seed + len(self._all)
        self._all.append(chain := Chain.at(self._bench, start, temperature, pressure, shape, seed))
        return chain

    def _pure(self, temperature: float, liquid: Atoms) -> _Phases:
        def sample(chain: Chain) -> None:
            chain.prepare()
            chain.advance(_PURE_STEPS)

        pure = _Phases(
            self._chain(self._bulk, temperature, True), self._chain(liquid, temperature, False)
        )
        self._bench.side_by_side(partial(sample, each) for each in pure)
        solid, molten = (order_of(each.leg.start) for each in pure)
        if (
            has_melted(self._bulk, pure.solid.leg.start)
            or molten > CRYSTALLINE * solid
            or pure.heat <= 0
        ):
            raise Stopped(f"the crystal or the liquid does not last by itself at {temperature} K")
        return pure

    def _lasting(self, start: Atoms, pure: _Phases) -> list[Chain]:
        share = _EVEN
        for attempt in range(_ATTEMPTS):
            chains = [self._at_share(start, pure, share + each) for each in (-_APART, _APART)]
            if not (excess := self._settled(chains, pure, attempt == 0)):
                return chains
            share -= excess
        raise Stopped("the crystal and the liquid would not stay side by side")

    def _at_share(self, start: Atoms, pure: _Phases, share: float) -> Chain:
        """With the enthalpy of that share of liquid at the pure phases' temperature."""
        energy = self._bench.model.predictor("mixed", 1).predict(start, ["energy"])["energy"]
        own = (energy + self._conditions.pressure * units.GPa * start.cell.volume) / len(start)
        lacking = pure.solid.enthalpies().mean() + share * pure.heat - own
        kinetic = len(start) * (1.5 * units.kB * pure.temperature + lacking)
        start = start.copy()
        start.set_momenta(
            start.get_momenta() * max(kinetic / start.get_kinetic_energy(), 0.1) ** 0.5
        )
        return self._chain(start, pure.temperature, False).set(
            start=start, shape="z", thermostat="none"
        )

    def _settled(self, chains: Sequence[Chain], pure: _Phases, is_first: bool) -> float:
        """Runs them for as long as is needed. If they become uneven, gives the excess of liquid."""
        spent = sum(each.seconds for each in self._all if each not in chains)
        while steps := self._conditions.next_steps(chains, spent):
            self._bench.side_by_side(partial(each.advance, steps) for each in chains)
            excesses = np.array([*map(pure.liquid_share, chains)]) - _EVEN
            is_early = is_first and len(chains[0].parts) == 1
            if abs(excesses).max() > _UNEVEN[1] or (is_early and abs(excesses.mean()) > _UNEVEN[0]):
                if sum(each.seconds for each in self._all) > 60 * self._conditions.minutes:
                    raise Stopped("the budget was spent before both phases would last")
                return float(excesses.mean()) or _APART
            is_steady = settle(chains, ["kinetic"], _APPROACH) and _have_met(chains, pure)
            value, error = _temperature(chains)
            needs_more = not is_steady or error > _AIM * self._conditions.tolerance * value
            self.finding = self.finding._replace(
                temperature=float(value),
                fault=UNSETTLED * (not is_steady),
                needs_more=bool(needs_more),
                curves=_course(chains, error),
            )
            line = status([], self._all, self._conditions.minutes)
            self._bench.say(f"Melting point: {line}, {value:.0f} ± {error:.0f} K")
            if not needs_more and len(chains[0].parts) >= _FEWEST_LEGS:
                break
        return 0.0


def _have_met(chains: Sequence[Chain], pure: _Phases) -> bool:
    """Their temperatures start a known gap apart, which closes as fast as each nears the melting
    point. So the gap's mean, over that start, is the relaxation time over the runs' length."""
    cold, hot = (np.concatenate([each.kinetic for each in chain.parts]).mean() for chain in chains)
    return bool(hot - cold < 2 * _APART * pure.heat / ((_CAPACITY + 1.5) * units.kB) / _RELAXATIONS)


def _temperature(chains: Sequence[Chain]) -> tuple[np.ndarray, np.ndarray]:
    """A slow interface may have as far to go as it has just come, so the trend counts as error."""
    value, error, _ = mean_of(pooled(chains, "kinetic"))
    return value, np.hypot(error, trend([each.series("kinetic") for each in chains])[0])


def _melt_one_end(chain: Chain, hot: float) -> None:
    chain.prepare(400)
    order, lower = order_of(chain.leg.start), 0.8 * chain.leg.temperature
    for attempt in range(2, 2 + _ATTEMPTS):
        chain.prepare(700, temperature=lower, hot_end=hot * (1 + 0.1 * attempt))
        if order_of(chain.leg.start) < order / 2:  # The peak goes as the square of the solid share.
            break
    chain.prepare(300)


def _with_model_error(value: np.ndarray, error: np.ndarray, pure: _Phases) -> Estimate:
    """A member moves the melting point by its deviation between the phases, over the entropy of
    melting."""
    entropy, scale = pure.heat / value, error_scale(pure) / len(pure.solid.leg.start)
    solid, liquid = (mean_of(each.series("deviations")) for each in pure)
    shifts, noise = liquid.value - solid.value, np.hypot(solid.error, liquid.error)
    usual = (
        _USUAL * np.hypot(roughness(pure[:1]), roughness(pure[1:])) * units.kB * pure.temperature
    )
    return Estimate(
        value, error, scale * shifts / entropy, scale * noise / entropy, usual / entropy
    )


def _course(chains: Sequence[Chain], error: np.ndarray) -> Curves:
    """Each run's temperature in thirty stretches."""
    whole = [np.concatenate([each.kinetic for each in chain.parts]) for chain in chains]
    means = np.array([[part.mean() for part in np.array_split(each, 30)] for each in whole]).T
    times = (np.arange(30) + 0.5) * len(whole[0]) / 30 * chains[0].interval
    return Curves(Axes(times.tolist(), "Time (ps)", "Temperature (K)", 2), means, 0 * means + error)
