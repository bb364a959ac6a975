"""``uqpot.select``: stream a pool of structures, and choose which to label."""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, covalent_radii

from uqpot._native import GuardTuning
from uqpot.active.choosing.cutting import cut_cell
from uqpot.active.choosing.design import most_informative
from uqpot.errors import InputError, unknown_name, warn
from uqpot.files import PathLike
from uqpot.potentials.model.potential import Model, as_model
from uqpot.potentials.trust.information import Information
from uqpot.structures.readers import Data, blaming, read_structures
from uqpot.structures.writers import with_labels_alone
from uqpot.uq.metrics import rms

STRATEGIES = {
    "diverse": "uncertain, and unlike the training data and the earlier picks",
    "top": "among the largest force_sigma",
    "window": "drawn from the frames that lie in the window",
    "random": "drawn at random",
}
_SHORTLIST_FRAMES, _SHORTLIST_ATOMS = 500, 2_000_000  # of each of the diverse strategy's two lists
_CUT_ATOMS, _SCALING_ATOMS, _NAMED_ATOMS = 100, 20_000, 5
_SIGNALS = ("force_sigma", "novelty", "doubt")
_EXPLODED = 0.5  # Å, and of the sum of covalent radii


class Candidate(NamedTuple):
    position: int
    origin: str
    atoms: Atoms
    signals: dict[str, np.ndarray]  # by atom


class _Shortlist:
    """The candidates with the largest keys: ``least`` always, and ``most`` if they fit."""

    def __init__(self, least: int, most: int) -> None:
        self._least, self._most, self._n_atoms = least, most, 0
        self._heap: list[tuple[float, int, Candidate]] = []

    def offer(self, key: float, candidate: Candidate) -> None:
        heapq.heappush(self._heap, (key, -candidate.position, candidate))
        self._n_atoms += len(candidate.atoms)
        while len(self._heap) > (self._least if self._n_atoms > _SHORTLIST_ATOMS else self._most):
            self._n_atoms -= len(heapq.heappop(self._heap)[2].atoms)

    def best_first(self) -> list[Candidate]:
        return [entry[2] for entry in sorted(self._heap, reverse=True)]


def select(
    model: Model | PathLike,
    pool: Data,
    count: int,
    *,
    strategy: str = "diverse",
    lower: float = 0.0,
    upper: float = math.inf,
    max_atoms: int = 500,
    seed: int = 0,
    types: Sequence[str] | str | None = None,
    units: str | None = None,
    device: str = "cpu",
    every: int = 1,
) -> list[Atoms]:
    """Up to ``count`` structures of ``pool``, best first, each with its reason in ``info``.

    ``strategy`` is "diverse", "top", "window" or "random". Only frames whose largest
    ``force_sigma`` lies between ``lower`` and ``upper`` (eV/Å) are eligible. Without those, the
    window holds the frames whose largest ``doubt`` is worth a label but no reason to stop. From a
    frame of more than ``max_atoms``, a small periodic cell is cut around the most doubtful atom.
    ``types`` names the element of each atom type in LAMMPS dumps. Of each file, one frame in
    ``every`` is considered.
    """
    loaded = as_model(model)
    if strategy not in STRATEGIES:
        raise unknown_name("strategy", strategy, STRATEGIES)
    if count < 1 or seed < 0 or not 0 <= lower < upper:
        raise InputError(
            "Selection needs a count of 1 or more, a seed of 0 or more, and 0 ≤ lower < upper."
        )
    by_doubt = strategy == "window" and (lower, upper) == (0, math.inf)
    structures = read_structures(
        pool, units or loaded.data_units, loaded.type_names(types), every=every
    )

    most = max(_SHORTLIST_FRAMES, 5 * count) if strategy == "diverse" else count
    ranked, drawn = _Shortlist(count, most), _Shortlist(count, most)
    rng, diverse = np.random.default_rng(seed), strategy == "diverse"
    for candidate in _scored(loaded, structures, device):
        sigma, doubt = (float(candidate.signals[name].max()) for name in ("force_sigma", "doubt"))
        if not (GuardTuning().save_level <= doubt <= 1 if by_doubt else lower <= sigma <= upper):
            continue
        if diverse or strategy == "top":
            ranked.offer(doubt if diverse else sigma, candidate)
        # For the diverse strategy a sample weighted by σ² joins the worst, which may be alike.
        if strategy != "top":
            drawn.offer(rng.gumbel() + 2 * diverse * math.log(sigma + 1e-30), candidate)
    picks = list(
        {each.position: each for each in (*ranked.best_first(), *drawn.best_first())}.values()
    )
    if diverse and picks:
        picks = _designed(loaded, picks, count, max_atoms, seed)
    if len(picks) < count:
        warn(f"Only {len(picks)} frame(s) are eligible, not {count}.")
    found = [_prepared(loaded, each, k, strategy, max_atoms) for k, each in enumerate(picks, 1)]
    if (largest := max(map(len, found), default=0)) > max_atoms:
        warn(
            f"The picks have up to {largest} atoms, since no smaller cell holds an atom's whole "
            "surroundings. For smaller ones, run the dynamics in a cell that you can label."
        )
    return found


def _scored(
    model: Model, structures: Iterator[tuple[str, Atoms]], device: str
) -> Iterator[Candidate]:
    predictor = model.predictor("mixed", device=device)
    for name in _SIGNALS:
        if name not in model.results:
            raise predictor.lacks(name)
    radii = covalent_radii[[atomic_numbers[symbol] for symbol in model.elements]]
    too_close = _EXPLODED * np.maximum(radii + radii[:, None], 1.0)
    n_exploded, first = 0, ""
    predictions = predictor.predict_many(structures, _SIGNALS, closest=True)
    for position, (origin, atoms, _, out, refusal) in enumerate(predictions):
        with blaming(origin):
            if not model.descriptor.element_indices(atoms.numbers).size:
                raise InputError("it has no atoms.")
        try:
            if refusal is not None:
                raise refusal
            closest = out["closest"]
            if (closest < too_close).any():
                raise InputError(f"two atoms are {closest[closest < too_close].min():.2f} Å apart")
            if not np.isfinite(out["force_sigma"].sum() + out["novelty"].sum()):
                raise InputError("its σ is not finite")
        except InputError as fault:
            n_exploded, first = n_exploded + 1, first or f"{origin}: {fault}"
            continue
        yield Candidate(position, origin, atoms, {name: out[name] for name in _SIGNALS})
    if n_exploded:
        warn(f"Passed over {n_exploded} exploded frame(s). The first is {first}.")


def _designed(
    model: Model, shortlist: list[Candidate], count: int, max_atoms: int, seed: int
) -> list[Candidate]:
    """An atom weighs by its σ, and not by the length of its rows, which close contacts inflate.
    An imported or older model keeps no information, and then σ alone says what is known."""
    if stored := model.parameters.information:
        information = Information.stored(model.descriptor, stored)
    else:
        stride = 1 + sum(len(each.atoms) for each in shortlist) // _SCALING_ATOMS
        information = Information.blank(model.descriptor, [e.atoms for e in shortlist[::stride]])
    typical = float(np.median([rms(each.signals["force_sigma"]) for each in shortlist])) or 1.0
    candidates, lengths = [], []
    for each in shortlist:
        atoms, chosen = each.atoms, np.arange(len(each.atoms))
        if len(atoms) > max_atoms:  # Only one atom's surroundings will be labelled.
            worst = each.signals["doubt"].argmax()
            chosen = atoms.get_distances(worst, chosen, mic=True).argsort()[:_CUT_ATOMS]
        rows = information.rows(atoms, np.random.default_rng(seed), chosen)
        lengths.append(np.linalg.norm(rows, axis=1).clip(1e-12))
        sigma = each.signals["force_sigma"][chosen]
        rows *= (np.resize(sigma / typical, len(rows)) ** 0.5 / lengths[-1])[:, None]
        candidates.append(np.asarray(np.linalg.qr(rows, "r")) if len(rows) > len(rows.T) else rows)
    known = information.gram / rms(np.concatenate(lengths)) ** 2
    return [shortlist[k] for k in most_informative(candidates, known, count)]


def _prepared(
    model: Model, candidate: Candidate, rank: int, strategy: str, max_atoms: int
) -> Atoms:
    atoms, kept = candidate.atoms, np.arange(len(candidate.atoms))
    order, reason = np.argsort(-candidate.signals["doubt"], kind="stable"), STRATEGIES[strategy]
    if len(atoms) > max_atoms:
        cell, indices = cut_cell(atoms, int(order[0]), model.cutoff)
        if len(cell) < len(atoms):
            reason += f"; cut around atom {order[0]} of {len(atoms)}"
            atoms, kept = cell, indices
            atoms.arrays["source_index"] = kept
    atoms = with_labels_alone(atoms, model.predict(atoms, ["energy", "forces"]))
    for name, values in candidate.signals.items():
        atoms.arrays[name], atoms.info[f"max_{name}"] = values[kept], float(values.max())
    named = np.argsort(np.argsort(order)[kept], kind="stable")[:_NAMED_ATOMS]
    atoms.info |= {
        "selection_rank": rank,
        "selection_reason": reason,
        "selection_source": candidate.origin,
        "selection_atoms": named,
    }
    return atoms
