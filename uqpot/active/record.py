"""Gathers a campaign's files into one HDF5 record and a learning-curve report."""

import math
from typing import Any

import h5py
import numpy as np

from uqpot.active.convergence import trial_of
from uqpot.active.store import FORMAT_VERSION, Store
from uqpot.files import replacing
from uqpot.potentials.model.potential import load
from uqpot.report.learning import write_learning_report

_STRUCTURE, _LABELS = ("numbers", "positions", "cell", "pbc"), ("energy", "forces", "stress")


def write_record(store: Store, status: str, target: float | None) -> None:
    rounds, n_labels, goals = [], 0, dict[str, list[dict[str, Any]]]()
    with replacing(store.folder / "record.h5") as path, h5py.File(path, "w") as record:
        record.attrs.update(format_version=FORMAT_VERSION, status=status)
        for number in range(store.n_rounds + 1):
            if store.model_path(number).exists():
                rounds.append(
                    _figures(store, number, target) | {"round": number, "labels": n_labels}
                )
                for name, standing in store.goals(number).items():
                    goals.setdefault(name, []).append(standing | {"labels": n_labels})
            for name, frame in store.labelled(number).items():
                group, atoms = record.create_group(f"labels/{name}"), frame.atoms
                arrays = {key: getattr(atoms, key) for key in _STRUCTURE}
                for key, values in (arrays | {key: getattr(frame, key) for key in _LABELS}).items():
                    if values is not None:
                        group[key] = np.asarray(values)
                group.attrs.update(round=number, reason=str(atoms.info.get("selection_reason", "")))
                n_labels += 1
        for key in rounds[0] if rounds else ():
            record[f"rounds/{key}"] = np.array([each[key] for each in rounds])
        for name, reason in store.failures().items():
            record[f"failures/{name}"] = reason.replace("\0", "")
    failures = store.failures() | dict.fromkeys(store.set_aside, "Training set this label aside.")
    write_learning_report(store.folder / "report.html", status, rounds, failures, goals)


def _figures(store: Store, number: int, target: float | None) -> dict[str, Any]:
    """``sample_force_rmse`` and ``new_force_rmse`` are the round's model's errors on the random
    sample and on the other frames that it went on to pick."""
    validation = load(store.model_path(number)).info["validation"]["all"]
    trial = trial_of(store, number, target, store.set_aside)
    steps = [each["steps"] for each in store.exploration(number).get("walks", [])]
    return {
        "energy_rmse": validation["energy"]["rmse"],
        "force_rmse": validation["forces"]["rmse"],
        "sample_force_rmse": trial.error,
        "target": trial.target,
        "new_force_rmse": trial.picks_error,
        "walkers": trial.walkers,
        "stopped": trial.stopped,
        "mean_steps": float(np.mean(steps)) if steps else math.nan,
    }
