"""Leaves out the frames that have no labels, and says what the others lack."""

from collections.abc import Callable

import numpy as np

from uqpot.errors import InputError, warn
from uqpot.structures.labels import Frame, LabelKeys, is_from_a_model, stored_fields
from uqpot.structures.predictions import TOLERANCES
from uqpot.structures.weights import unused_weights


def labelled(frames: list[Frame], keys: LabelKeys) -> list[Frame]:
    if not frames:
        raise InputError("The data holds no frames.")
    frames = _without(frames, _is_switched_off, "a weight of 0")
    frames = _without(frames, _is_unlabelled, "a model's own predictions and no labels")
    if all(frame.forces is None for frame in frames) and any(f.masked is not None for f in frames):
        raise InputError(
            f"Every force is zero, from {frames[0].origin} on, where neither symmetry nor chance "
            "would make it so. Give the forces as they were computed, with no constraint applied."
        )
    for quantity in ("energy", "forces", "stress"):
        key = getattr(keys, quantity)
        if (key or quantity != "stress") and all(getattr(f, quantity) is None for f in frames):
            raise InputError(
                f"No frame has {quantity}{f' under {key!r}' if key else ''}. "
                f"{_keys_present(frames[0])} Name the right one with --{quantity}-key "
                f"({quantity}_key in Python)."
            )
    for frame in frames:
        if frame.energy is None and frame.forces is None:
            raise InputError(f"{frame.origin} has no energy and no forces. {_keys_present(frame)}")
        if _has_stress_without_cell(frame):
            raise InputError(
                f"{frame.origin} has a stress and no cell. Give its Lattice or, if it is a "
                "cluster, remove the stress."
            )
    _report_gaps(frames)
    return frames


def check_group_key(frames: list[Frame], key: str | None) -> str:
    """The info key to group frames by. One that the user named must occur."""
    if key is not None and all(frame.group(key) is None for frame in frames):
        raise InputError(f"No frame has '{key}' to group by. {_keys_present(frames[0])}")
    return key or "config_type"


def _keys_present(frame: Frame) -> str:
    names = sorted({name for name, _ in stored_fields(frame.atoms)})
    stale = (
        frame.atoms.calc is not None and not getattr(frame.atoms.calc, "results", {}).keys() & names
    )
    note = " Its calculator holds no results for these positions." if stale else ""
    return f"Keys in {frame.origin}: {', '.join(names) or 'none'}.{note}"


def _without(frames: list[Frame], is_out: Callable[[Frame], bool], what: str) -> list[Frame]:
    out = [frame.origin for frame in frames if is_out(frame)]
    if len(out) == len(frames):
        raise InputError(f"Every frame has {what}, from {out[0]} on. Give labelled frames.")
    if out:
        warn(f"Left out {len(out)} frame(s) that have {what}, the first being {out[0]}.")
    return [frame for frame in frames if not is_out(frame)]


def _is_switched_off(frame: Frame) -> bool:
    return not (frame.weights.energy or frame.weights.forces)


def _is_unlabelled(frame: Frame) -> bool:
    """Of a perfect crystal's predictions, the forces of zero remain."""
    is_still = np.all(abs(frame.known_forces) <= TOLERANCES["forces"])
    return bool(frame.energy is None and is_still and is_from_a_model(frame.atoms))


def _has_stress_without_cell(frame: Frame) -> bool:
    if frame.atoms.cell.any():
        return False
    results = getattr(frame.atoms.calc, "results", {}) | frame.atoms.info
    stresses = (v for k, v in results.items() if str(k).lower() in ("stress", "ref_stress"))
    return any(np.asarray(each).dtype.kind == "f" and np.any(each) for each in stresses)


def _report_gaps(frames: list[Frame]) -> None:
    if any(frame.uses_free_energy for frame in frames):
        warn("Using free_energy, not energy, because the forces are its gradient.")
    for quantity in ("energy", "forces"):
        lacking = [
            frame
            for frame in frames
            if getattr(frame, quantity) is None
            and getattr(frame.weights, quantity)
            and (quantity == "energy" or len(frame.atoms) > 1)  # A lone atom feels no force.
        ]
        if lacking:
            warn(
                f"{len(lacking)} frame(s) have no {quantity}, the first being {lacking[0].origin}. "
                "Their other labels are used."
            )
    if masked := [f for f in frames if f.forces is not None and f.masked is not None]:
        warn(
            f"The forces on {sum(np.sum(~f.has_force) for f in masked)} atom(s) are a constraint's "
            f"zeros, and are not used. They lie in {len(masked)} frame(s), the first being "
            f"{masked[0].origin}."
        )
    unused: dict[str, str] = {}
    for frame in frames:
        names = {*map(str, frame.atoms.info), *frame.atoms.arrays}
        for name in sorted(unused_weights(names, frame.atoms.info)):
            unused.setdefault(name, frame.origin)
    for name, origin in unused.items():
        warn(
            f"'{name}', first in {origin}, is not used. Frames are weighted by weight, "
            "energy_weight, forces_weight and stress_weight."
        )
