"""A goal that is a function of a calculator: its σ, what it rests on, and a check by labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ase import Atoms

from uqpot.active.config import Config
from uqpot.active.goals.patches import Patch, distance, patched
from uqpot.active.goals.standing import Standing
from uqpot.active.store import ANCHOR
from uqpot.active.walkers.first_frames import shaken
from uqpot.active.walkers.functions import Function, seeded, watched
from uqpot.active.walkers.starts import bare, widened
from uqpot.potentials.model.potential import Model
from uqpot.properties.geometry.vacuum import dimensions
from uqpot.properties.propagation.frames import sound_end
from uqpot.properties.propagation.propagate import OF_A_MEMBER, Propagator, propagate
from uqpot.properties.propagation.recorder import Seen
from uqpot.structures.labels import Frame

_MOST_PLACES = 30  # A result that rests on more is not checked.
_PROBE = 1e-3  # of the model's usual error: so little that the response is linear
_NEARER = 0.1  # of the members' departures
_WEIGHTY = 0.1  # of the largest response
# Å. A label further from a structure does not check it, or does not narrow it enough.
_CHECKING, _NARROWING = 0.1, 0.02
_RATTLES = 0.005, 0.01, 0.015, 0.025  # of a bond
_WIDTH = 7.0  # Å. A rattled cell that is narrower teaches little for its cost.


def standing_of(
    name: str,
    aim: float,
    make: Callable[[Any], Function],
    model: Model,
    labels: Sequence[Frame],
    config: Config,
) -> Standing:
    """``make`` takes a calculator of the model, and gives the function."""
    made: list[Function] = []

    def first_run(calculator: Any) -> None:
        made.append(make(calculator))
        made[0](calculator)

    def function(calculator: Any) -> Any:
        with seeded(config.seed):
            return made[0](calculator)

    walk, is_whole, met = watched(f"The goal {name}", first_run, config, config.seed, model)
    unknown = [
        atoms
        for atoms in met
        if len(atoms) <= config.max_atoms
        and all(distance(frame.atoms, atoms) > _NARROWING for frame in labels)
    ]
    if not is_whole:
        reason = f"its run failed. {walk.stop}".rstrip(".")
        return Standing(
            aim, reason=reason, anchors=unknown, nearby=[*walk.uncertain, *walk.regular]
        )
    found = propagate(model, function)
    # A labeller without k-points is wrong in the small cells that properties use.
    is_cheap = len(found.rests_on) <= _MOST_PLACES and config.labeller != "xtb"
    is_cheap &= all(len(each.atoms) <= config.max_atoms for each in found.rests_on)
    is_wide = found.trusted and np.any(found.sigma > aim)
    if is_cheap and (is_wide or found.reason.startswith(OF_A_MEMBER)):
        # At their full distance, members relax to other structures. The labels' forces will tell
        # how far the true ones are.
        nearer = Propagator(model, _NEARER)(function)
        found = min(found, nearer, key=lambda each: (not each.trusted, np.max(each.sigma)))
    value, sigma = (np.array(each) for each in (found.value, found.sigma))
    standing = Standing(aim, value.tolist(), sigma.tolist(), found.trusted, found.reason)
    standing = replace(standing, anchors=[] if found.trusted else unknown)
    if not is_cheap:
        nearby = [widened(atoms, config.usual_width([atoms])) for atoms in found.frames]
        return replace(standing, nearby=[*nearby, *walk.uncertain])

    places = _weighty(model, function, found.rests_on, value)
    reach = _CHECKING if standing.is_narrow else _NARROWING
    usable = [f for f in labels if standing.is_narrow or f.anchored or len(f.atoms) == 1]
    nearest = [_label_of(each, places, usable, reach) for each in places]
    lacking = [each for each, label in zip(places, nearest, strict=True) if label is None]
    nearby = [atoms for each in places for atoms in _around(each, config.max_atoms, len(labels))]
    nearby += [] if found.trusted else walk.uncertain
    anchors = [*standing.anchors, *(_anchor(name, each) for each in lacking)]
    standing = replace(standing, anchors=anchors, nearby=nearby)
    if lacking:
        return replace(standing, reason=found.reason or "labels have yet to confirm it")
    known = {
        id(p): Patch.from_label(model, p, f) for p, f in zip(places, nearest, strict=True) if f
    }
    checked = _result(function, model, [known.get(id(p), Patch(p)) for p in found.rests_on], value)
    if not np.isfinite(checked).all():
        return replace(standing, trusted=False, reason="it fails once labels correct the model")
    sigma = np.hypot(sigma, checked - value)
    return replace(standing, sigma=sigma.tolist(), checked=checked.tolist())


def _result(
    function: Function, model: Model, patches: Sequence[Patch], value: np.ndarray
) -> np.ndarray:
    try:
        return np.array(function(patched(model, patches)), float).reshape(value.shape)
    except Exception:  # It has run with the model itself, so the patches are at fault.
        return np.full(value.shape, np.nan)


def _weighty(
    model: Model, function: Function, places: Sequence[Seen], value: np.ndarray
) -> list[Seen]:
    """The doubtful, and then those at which an error of the usual size moves the result most."""
    usual = {name: _PROBE * own["rmse"] for name, own in model.info["validation"]["all"].items()}
    rng, responses = np.random.default_rng(0), []
    for place in places:
        count, stress = len(place.atoms), usual.get("stress", 0.0)
        forces = usual["forces"] * rng.choice([-1, 1], (count, 3))
        probe = Patch(place, usual["energy"] * count, forces - forces.mean(axis=0), stress)
        patches = [probe if each is place else Patch(each) for each in places]
        responses.append(abs(_result(function, model, patches, value) - value).max())
    weights = np.nan_to_num(responses, nan=np.nanmax([0.0, *responses]))
    weights[[each.doubt > 1 for each in places]] += weights.max()
    return [places[k] for k in np.argsort(-weights) if weights[k] >= _WEIGHTY * weights.max()]


def _label_of(
    place: Seen, places: Sequence[Seen], labels: Sequence[Frame], reach: float
) -> Frame | None:
    """One that is near it, and nearer than to any other place."""
    gaps = (distance(place.atoms, each.atoms) / 2 for each in places if each is not place)
    whole = [each for each in labels if each.energy is not None and each.forces is not None]
    distances = [distance(each.atoms, place.atoms) for each in whole]
    is_near = min(distances, default=np.inf) < min([reach, *gaps])
    return whole[int(np.argmin(distances))] if is_near else None


def _anchor(name: str, place: Seen) -> Atoms:
    atoms = bare(sound_end(place.atoms, place.start))
    atoms.info[ANCHOR] = "all" if dimensions(atoms) == 3 else "energy"
    atoms.info["selection_reason"] = f"{name} rests on it"
    return atoms


def _around(place: Seen, max_atoms: int, seed: int) -> Iterator[Atoms]:
    """The true minimum is not quite where the model's is."""
    rng, end = np.random.default_rng(seed), bare(sound_end(place.atoms, place.start))
    if dimensions(end) == 3 and len(wide := widened(end, _WIDTH)) <= max_atoms:
        end = wide
    for size in _RATTLES * (len(end) > 1):
        yield shaken(end.copy(), size, "near a goal's structure", rng)
