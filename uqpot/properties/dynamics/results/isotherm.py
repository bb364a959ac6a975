"""Runs at one temperature and pressure, until their results are precise or the budget is spent."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from ase import Atoms

from uqpot.properties.dynamics.estimates import UNSETTLED
from uqpot.properties.dynamics.probe import telling_members
from uqpot.properties.dynamics.results import density, diffusion, rdf
from uqpot.properties.dynamics.results.findings import Conditions, Finding, status
from uqpot.properties.dynamics.runs.cells import (
    CRYSTALLINE,
    Material,
    has_melted,
    order_of,
    supercell,
)
from uqpot.properties.dynamics.runs.chains import Chain, melt, settle
from uqpot.properties.dynamics.runs.workbench import Stopped, Workbench

_REPEATS = 2  # runs of the model. One of a member then adds half to their time.
_FEWEST_FRAMES = 12  # of each run, for any number at all
_FEWEST_ATOMS = 100


class Isotherm:
    """The model's runs, and perhaps one of a member."""

    def __init__(
        self, bench: Workbench, material: Material, temperature: float, conditions: Conditions
    ) -> None:
        self._bench, self._material, self._conditions = bench, material, conditions
        self.temperature, self._cell = temperature, supercell(material.unit, conditions.atoms)
        self.is_liquid = conditions.melt or not material.is_crystal
        self.chains: list[Chain] = []
        self.member: Chain | None = None
        self.member_stop: Stopped | None = None
        self._order, self._spent = 0.0, 0.0

    def begin(self, with_member: bool) -> None:
        bench, cell, conditions = self._bench, self._cell, self._conditions
        if conditions.melt and self._material.is_crystal:
            molten = melt(bench, cell, conditions.pressure, conditions.seed, self.temperature)
            cell, self._spent = molten.leg.start, molten.seconds
        self._order = order_of(cell)
        shape = self._material.shape(self.is_liquid)
        *self.chains, member = (
            Chain.at(
                bench, cell, self.temperature, conditions.pressure, shape, 3 * conditions.seed + k
            )
            for k in range(_REPEATS + 1)
        )
        if with_member:
            self.member = member.set(member=telling_members(bench.model)[0])
        self.in_each(Chain.prepare)

    @property
    def every_chain(self) -> list[Chain]:
        return [*self.chains, *filter(None, [self.member])]

    @property
    def reach(self) -> float:
        """How many times longer the budget would let the runs become."""
        return 60 * self._conditions.minutes / sum(each.seconds for each in self.every_chain)

    def in_each(self, work: Callable[[Chain], object]) -> None:
        """A member that fails is dropped, and the model's runs go on."""

        def in_one(chain: Chain) -> None:
            try:
                work(chain)
                self._check_phase(chain)
            except Stopped as stop:
                if chain is not self.member:
                    raise
                self.member, self._spent = None, self._spent + chain.seconds
                self.member_stop = Stopped(f"with a member, {stop}", stop.frames)

        self._bench.side_by_side(partial(in_one, each) for each in self.every_chain)

    def _check_phase(self, chain: Chain) -> None:
        now = chain.leg.start
        if not self.is_liquid and has_melted(self._cell, now):
            raise Stopped(
                "the crystal melted. For the liquid, give --melt", chain.worth_labelling()
            )
        if self.is_liquid and order_of(now) > max(2 * self._order, CRYSTALLINE * 2 / 3):
            raise Stopped("the liquid froze", chain.worth_labelling())

    def sampled(
        self,
        start: Callable[[], None],
        measure: Callable[[bool], list[Finding]],
        blanks: Sequence[Finding],
    ) -> list[Finding]:
        """``measure`` is told whether it is called for the last time."""
        fault, frames = "", None
        try:
            start()
            while steps := self._conditions.next_steps(self.every_chain, self._spent):
                self.in_each(partial(Chain.advance, steps=steps))
                is_fixed = self.chains[0].leg.shape == "fixed"
                is_steady = settle(self.chains, ["energies", *["volumes"] * (not is_fixed)])
                if self.member:
                    self.member.skipped = self.chains[0].skipped
                fault, found = "" if is_steady else UNSETTLED, measure(False)
                line = status(found, self.every_chain, self._conditions.minutes)
                self._bench.say(f"{self.temperature:g} K: {line}")
                is_done = is_steady and not any(each.needs_more for each in found)
                if is_done and len(self.chains[0].parts) > 1:
                    break
        except Stopped as stop:
            fault, frames, self.member = str(stop), stop.frames, None
        if not fault and len(self._cell) < _FEWEST_ATOMS:
            fault = f"the cell is too small. Give --atoms {_FEWEST_ATOMS} or more"
        has_frames = self.chains and all(each.parts for each in self.chains)
        if has_frames and all(len(each.series("cells")) >= _FEWEST_FRAMES for each in self.chains):
            blanks, frames = measure(True), frames or self.chains[0].worth_labelling()
        note = f"{'liquid or glass' if self.is_liquid else 'crystal'} of {len(self._cell)} atoms"
        return [self._judged(each, note, fault, frames or []) for each in blanks]

    def _judged(self, finding: Finding, note: str, fault: str, frames: Sequence[Atoms]) -> Finding:
        fault = fault or finding.fault
        if not fault and self.member_stop and finding.group in ("diffusion", "conductivity"):
            fault, frames = str(self.member_stop), self.member_stop.frames
        is_spent = finding.needs_more and not self._conditions.next_steps(
            self.every_chain, self._spent
        )
        notes = note, finding.note, "the budget is spent" * is_spent
        return finding._replace(note=", ".join(filter(None, notes)), fault=fault, frames=frames)


def at_temperature(
    bench: Workbench,
    material: Material,
    conditions: Conditions,
    temperature: float,
    groups: Collection[str],
) -> list[Finding]:
    """Those of density, rdf and diffusion that are among ``groups``."""
    runs, unit = Isotherm(bench, material, temperature, conditions), material.unit

    def measure(is_last: bool) -> list[Finding]:
        found = density.measured(runs.chains, conditions.tolerance) if "density" in groups else []
        if "rdf" in groups and is_last:
            found += rdf.measured(runs.chains)
        if "diffusion" in groups:
            found += diffusion.measured(
                runs.chains, runs.member, runs.is_liquid, conditions.tolerance, runs.reach
            )
        return found

    blanks = (
        density.blanks(temperature)
        + rdf.blanks(unit, temperature)
        + diffusion.blanks(unit, temperature)
    )
    wanted = [each for each in blanks if each.group in groups]
    return runs.sampled(partial(runs.begin, "diffusion" in groups), measure, wanted)
