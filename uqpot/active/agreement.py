"""Whether labels of different origins agree, found by labelling a few frames a second time.

Such a frame is a *repeat*. It is picked and paid for like any other, and is not trained on.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from ase import Atoms, units

from uqpot.active.convergence import SAME_ENERGY, usual_target
from uqpot.active.store import MAKER, REPEATS, Store
from uqpot.active.walkers.starts import bare
from uqpot.errors import InputError
from uqpot.potentials.model.potential import Model
from uqpot.structures.labels import Frame, fingerprint_of
from uqpot.uq.metrics import rms

_SAME_STRESS = 1 * units.GPa  # Sound choices of cutoff and mesh differ by some tenths of that.
_SCF_NOISE = 0.005  # eV/Å, within which forces agree whatever the target
_MOST_REPEATS = 3  # for one labeller's labels, and for the data
_SHORTLIST = 10


class _Comparison(NamedTuple):
    name: str  # of the repeat
    original: Frame
    makers: tuple[str, str | None]  # of the repeat, and of the original; None is the data
    difference: str | None  # None if they agree


class Agreement:
    """The labeller that made most labels is trusted, and so is any that agrees with one that is."""

    def __init__(
        self, store: Store, data: Sequence[Frame], maker: str, target: float | None
    ) -> None:
        self._store, self._data, self._maker = store, data, maker
        self._labels: dict[str, Frame] = {}
        self._makers: dict[str, str] = {}
        for number in range(store.n_rounds):
            usual = store.settings(number).get(MAKER, maker)
            for name, frame in store.labelled(number).items():
                self._labels[name], self._makers[name] = frame, frame.atoms.info.get(MAKER, usual)
        self._repeats = {k for k, frame in self._labels.items() if REPEATS in frame.atoms.info}
        self._comparisons = list(self._compared(target))
        counts = Counter(each for name, each in self._makers.items() if name not in self._repeats)
        self._trusted = {max(counts, key=counts.__getitem__, default=maker)}
        agreed = (each.makers for each in self._comparisons if not each.difference)
        links = [{one, other} for one, other in agreed if other]
        links = [each for each in links if all({*c.makers} != each for c in self._disputes)]
        for _ in links:
            self._trusted.update(*(each for each in links if each & self._trusted))

    @property
    def unused(self) -> set[str]:
        """The repeats, and the labels that are not known to agree with the rest."""
        return self._repeats | {k for k, each in self._makers.items() if each not in self._trusted}

    @property
    def doubted(self) -> list[str]:
        return sorted(self.unused - self._repeats)

    @property
    def trusts_labeller(self) -> bool:
        return self._maker in self._trusted

    def labeller_made(self, number: int) -> bool:
        """Whether it made all of a round's labels."""
        names = self._store.picks(number).keys() & self._makers.keys()
        return all(self._makers[name] == self._maker for name in names)

    @property
    def tested_files(self) -> set[str]:
        """Of the data."""
        tests = (c for c in self._comparisons if c.makers[0] in self._trusted and not c.makers[1])
        return {each.original.file for each in tests}

    def check(self) -> None:
        """Refuses a labeller, or data, that disagrees with the labels in use."""
        for name, original, (maker, other), difference in self._disputes:
            path = self._store.labels / f"{name}.extxyz"
            found = f"{original.origin} was labelled again as {path}, and {difference}."
            if other is None and maker in self._trusted:
                raise InputError(
                    f"The labeller disagrees with `data`: {found} One model cannot fit both. Give "
                    "the labeller the data's settings in a new folder, or move those frames from "
                    "`data` to `structures`."
                )
            if {maker, other} & self._trusted and self._maker in {maker, other} - self._trusted:
                raise InputError(
                    f"The labeller has changed, and disagrees with the earlier labels: {found} One "
                    "model cannot fit both. Restore the labeller, or name a new folder."
                )

    def repeats(self, model: Model, with_data: bool) -> list[Atoms]:
        """The frames whose labels would settle what is not yet known."""
        if self.trusts_labeller:
            settled = self._trusted.union(*(c.makers for c in self._disputes))
            groups = [{each} for each in sorted(set(self._makers.values()) - settled)]
        else:
            groups = [self._trusted]
        found, wrong = [], {*self._store.set_aside, *self._repeats}
        picks = (each for k in range(self._store.n_rounds) for each in self._store.picks(k).items())
        failures = self._store.failures()
        failed = {atoms.info.get(REPEATS) for name, atoms in picks if name in failures}
        for makers in groups:
            names = (k for k, each in self._makers.items() if each in makers and k not in wrong)
            found += _telling([self._labels[name] for name in names], model, failed)
        if with_data and self.trusts_labeller and len(tested := self.tested_files) < _MOST_REPEATS:
            files = Counter(frame.file for frame in self._data if frame.file not in tested)
            for file, _ in files.most_common(1):
                found += _telling([f for f in self._data if f.file == file], model, failed)[:1]
        return [*map(_repeat_of, found)]

    @property
    def _disputes(self) -> list[_Comparison]:
        return [each for each in self._comparisons if each.difference]

    def _compared(self, target: float | None) -> Iterator[_Comparison]:
        if not self._repeats:
            return
        originals: dict[str, tuple[Frame, str | None]] = {_key(f): (f, None) for f in self._data}
        for name, frame in self._labels.items():
            if name not in self._repeats:
                originals[_key(frame)] = frame, self._makers[name]
        for name in sorted(self._repeats):
            repeat = self._labels[name]
            if known := originals.get(repeat.atoms.info[REPEATS]):
                makers = self._makers[name], known[1]
                yield _Comparison(name, known[0], makers, _difference(known[0], repeat, target))


def _key(frame: Frame) -> str:
    return f"frame-{fingerprint_of([frame])}"


def _repeat_of(frame: Frame) -> Atoms:
    atoms = bare(frame.atoms)
    atoms.info |= {REPEATS: _key(frame), "selection_reason": "labelled again, to test the labeller"}
    return atoms


def _telling(frames: Sequence[Frame], model: Model, failed: set[str]) -> list[Frame]:
    """A few that hold all the elements. They are small, since they cost a label, and the model
    fits them well for the size of their forces, so they are neither wrong nor at rest."""
    left = [frame for frame in frames if frame.energy is not None and frame.known_forces.any()]
    left = [frame for frame in left if _key(frame) not in failed]
    lacking, found = {s for frame in left for s in frame.atoms.symbols}, list[Frame]()
    while lacking and len(found) < _MOST_REPEATS:
        left.sort(key=lambda frame: (len(lacking - {*frame.atoms.symbols}), len(frame.atoms)))
        best = lacking - {*left[0].atoms.symbols}
        shortlist = [f for f in left[:_SHORTLIST] if lacking - {*f.atoms.symbols} == best]
        found.append(min(shortlist, key=_misfit(model)))
        lacking = best
    return found


def _misfit(model: Model) -> Callable[[Frame], float]:
    def relative_error(frame: Frame) -> float:
        if not {*frame.atoms.symbols} <= {*model.elements}:
            return np.inf
        true, predicted = frame.known_forces, model.predict(frame.atoms, ["forces"])["forces"]
        return (rms(predicted[frame.has_force] - true) + _SCF_NOISE) / rms(true)

    return relative_error


def _difference(original: Frame, repeat: Frame, target: float | None) -> str | None:
    assert original.energy is not None and repeat.energy is not None
    known, found = original.has_force & repeat.has_force, []
    before, after = np.asarray(original.forces)[known], np.asarray(repeat.forces)[known]
    allowed = max(min(usual_target(rms(before)), target or np.inf), _SCF_NOISE)
    if (gap := rms(after - before)) > allowed:
        found.append(f"the forces differ by {1e3 * gap:.3g} meV/Å")
    if (gap := abs(repeat.energy - original.energy) / len(repeat.atoms)) > SAME_ENERGY:
        found.append(f"the energy differs by {1e3 * gap:.4g} meV/atom")
    stresses = [each.stress for each in (original, repeat) if each.stress is not None]
    if stresses and (gap := np.ptp(stresses, axis=0).max()) > _SAME_STRESS:
        found.append(f"the stress differs by {gap / units.GPa:.3g} GPa")
    return " and ".join(found) or None
