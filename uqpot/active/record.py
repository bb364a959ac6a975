"""Gathers a campaign's files into one HDF5 record and a learning-curve report."""

import itertools
import math
from typing import Any

import h5py
import numpy as np

from uqpot.active.store import Store
from uqpot.files import replacing
from uqpot.potentials.model import load
from uqpot.report.learning import write_learning_report


def write_record(store: Store, status: str) -> None:
    rounds, n_labels = [], 0
    with replacing(store.folder / "record.h5") as path, h5py.File(path, "w") as record:
        record.attrs.update(format_version=store.version, status=status)
        for number in itertools.takewhile(
            lambda k: store.model_path(k).exists(), itertools.count()
        ):
            rounds.append(_figures(store, number) | {"round": number, "labels": n_labels})
            for name, frame in store.labelled(number).items():
                group, atoms = record.create_group(f"labels/{name}"), frame.atoms
                arrays = {
                    "numbers": atoms.numbers,
                    "positions": atoms.positions,
                    "cell": atoms.cell.array,
                    "pbc": atoms.pbc,
                }
                for key, values in (
                    arrays | {k: getattr(frame, k) for k in ("energy", "forces", "stress")}
                ).items():
                    if values is not None:
                        group[key] = values
                group.attrs.update(round=number, reason=str(atoms.info.get("selection_reason", "")))
                n_labels += 1
        for key in rounds[0] if rounds else ():
            record[f"rounds/{key}"] = np.array([each[key] for each in rounds])
        for name, reason in store.failures().items():
            record[f"failures/{name}"] = reason.replace("\0", "")
    write_learning_report(store.folder / "report.html", status, rounds, store.failures())


def _figures(store: Store, number: int) -> dict[str, Any]:
    """``new_force_rmse`` is the round's model's error on the frames that it went on to pick."""
    model, walks = (
        load(store.model_path(number)),
        (store.exploration(number) or {}).get("walks", []),
    )
    validation = model.info["validation"]["all"]
    errors = [
        model.predict(f.atoms, ["forces"])["forces"] - f.forces
        for f in store.labelled(number).values()
    ]
    return {
        "energy_rmse": validation["energy"]["rmse"],
        "force_rmse": validation["forces"]["rmse"],
        "new_force_rmse": float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))
        if errors
        else math.nan,
        "walkers": len(walks),
        "stopped": sum(each["stop"] is not None for each in walks),
        "mean_steps": float(np.mean([each["steps"] for each in walks])) if walks else math.nan,
    }
