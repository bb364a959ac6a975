"""Gets labels from an ASE calculator, or from files that a cluster's jobs leave."""

import contextlib
import pkgutil
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError

from uqpot.active.config import Config
from uqpot.active.store import Store
from uqpot.cluster import Runner, WorkerLost
from uqpot.errors import InputError, UqpotWarning
from uqpot.structures.labels import Frame, LabelKeys, label
from uqpot.structures.readers import read_frames
from uqpot.structures.writers import write_frames

HAND_OFF = "folder"
_MOST_STARTS = 3  # of one labelling, after which it is taken to be what kills the campaign


def calculator_factory(name: str, home: Path) -> Callable[..., Any]:
    """``name`` is "module:callable". The module may lie in ``home``, beside the config file."""
    if str(home) not in sys.path:
        sys.path.append(str(home))
    try:
        factory = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot load the labeller '{name}': {error}. Give '{HAND_OFF}', or a calculator "
            "such as ase.calculators.emt:EMT."
        ) from None
    if not callable(factory):
        raise InputError(
            f"The labeller '{name}' must be a class or function that makes a calculator."
        )
    return factory


def label_with_calculator(
    store: Store, waiting: dict[str, Atoms], config: Config, home: Path, run: Runner
) -> None:
    names = list(waiting)
    tasks = [partial(_label_one, store, name, waiting[name], config, home) for name in names]
    for index, result in run(tasks):
        if not store.is_settled(names[index]):  # Its worker died, or cannot see the folder.
            store.settle(names[index], str(result) if isinstance(result, WorkerLost) else result)
    if len(names) > 1 and all(name in store.failures() for name in names):
        raise InputError(
            f"Every labelling failed. The first said:\n{store.failures()[names[0]]}\n"
            f"To try them again, delete the .failed files in {store.labels}."
        )


def _label_one(store: Store, name: str, atoms: Atoms, config: Config, home: Path) -> Frame | str:
    """The worker stores its own result, so that it is safe from the moment that it exists."""
    sees_store, work = store.labels.is_dir(), store.folder / "work" / name
    result: Frame | str = f"It was started {_MOST_STARTS} times, and never ended."
    if not sees_store or store.count_start(name) <= _MOST_STARTS:
        try:
            work.mkdir(parents=True, exist_ok=True)
            with contextlib.chdir(work):
                result = _calculate(
                    atoms, calculator_factory(config.labeller, home)(**config.labeller_options)
                )
        except Exception:
            result = traceback.format_exc()
    if sees_store:
        store.settle(name, result)
    return result


def _calculate(atoms: Atoms, calculator: Any) -> Frame:
    running, labelled = atoms.copy(), atoms.copy()
    running.calc = calculator
    labelled.arrays["forces"] = running.get_forces(apply_constraint=False)
    labelled.info["energy"] = running.get_potential_energy()
    with contextlib.suppress(PropertyNotImplementedError):
        labelled.info["energy"] = running.get_potential_energy(force_consistent=True)
    if atoms.pbc.all():
        with contextlib.suppress(PropertyNotImplementedError):
            labelled.info["stress"] = running.get_stress()
    return label(labelled, "the labeller's result", LabelKeys())


def collect_from_folder(store: Store, waiting: dict[str, Atoms], keys: LabelKeys) -> None:
    """Takes in the results that have appeared, and writes out the frames that still lack one."""
    outbox, inbox = store.folder / "to-label", store.folder / "labelled"
    inbox.mkdir(exist_ok=True)
    for name, atoms in waiting.items():
        for path in sorted(inbox.glob(f"{name}[._-]*")):
            try:
                result = (
                    path.read_text(errors="replace")
                    if path.suffix == ".failed"
                    else _result(path, atoms, keys)
                )
            except InputError as error:
                warnings.warn(f"Still waiting for {name}. {error}", UqpotWarning, stacklevel=2)
                continue
            store.settle(name, result)
            break
        if store.is_settled(name):
            (outbox / f"{name}.extxyz").unlink(missing_ok=True)
        elif not (outbox / f"{name}.extxyz").exists():
            write_frames(outbox / f"{name}.extxyz", [atoms.copy()])


def _result(path: Path, asked: Atoms, keys: LabelKeys) -> Frame:
    frame = read_frames(path, keys)[0]
    same_volume = not asked.pbc.all() or np.isclose(
        frame.atoms.cell.volume, asked.cell.volume, rtol=1e-3
    )
    if sorted(frame.atoms.numbers) != sorted(asked.numbers) or not same_volume:
        raise InputError(f"{path} holds another structure than the one asked for.")
    frame.atoms.info = asked.info.copy()
    return frame
