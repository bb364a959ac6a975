"""Writes frames out for the user to label, and takes in the results that appear."""

import shutil
import warnings

from ase import Atoms
from ase.calculators.calculator import CalculatorError

from uqpot.active.labelling.codes import result_in
from uqpot.active.labelling.labeller import Labeller
from uqpot.active.store import Store
from uqpot.errors import InputError, UqpotWarning
from uqpot.structures.dft.steps import UNCONVERGED
from uqpot.structures.labels import LabelKeys
from uqpot.structures.writers import write_frames

_OUTPUTS = ("OUTCAR", "vasprun.xml", "*.pwo", "*.out")


def hand_off(
    store: Store, waiting: dict[str, Atoms], keys: LabelKeys, code: Labeller | None
) -> None:
    """With a ``code``, each frame also gets a folder of its inputs, where it can be run."""
    outbox = store.folder / "to-label"
    (store.folder / "labelled").mkdir(exist_ok=True)
    for name, atoms in waiting.items():
        _collect(store, name, atoms, keys)
        if store.is_settled(name):
            (outbox / f"{name}.extxyz").unlink(missing_ok=True)
            if (outbox / name).is_dir() and not store.work(name).exists():
                store.work(name).parent.mkdir(exist_ok=True)
                shutil.move(outbox / name, store.work(name))
            continue
        if not (outbox / f"{name}.extxyz").exists():
            write_frames(outbox / f"{name}.extxyz", [atoms.copy()])
        if code and not (outbox / name).exists():
            try:
                code.write_inputs(atoms, draft := outbox / f".{name}")
            except (CalculatorError, RuntimeError, KeyError, TypeError, ValueError) as error:
                raise InputError(f"Cannot write the inputs of {code.name}: {error}") from None
            draft.rename(outbox / name)


def _collect(store: Store, name: str, asked: Atoms, keys: LabelKeys) -> None:
    in_place = store.folder / "to-label" / name
    paths = sorted((store.folder / "labelled").glob(f"{name}[._-]*"))
    paths += [path for pattern in _OUTPUTS for path in sorted(in_place.glob(pattern))][:1]
    for path in paths:
        if path.suffix == ".failed":
            return store.settle(name, path.read_text(errors="replace"))
        try:
            return store.settle(name, result_in(path, asked, keys))
        except InputError as error:
            if UNCONVERGED in str(error):
                return store.settle(name, f"The SCF did not converge in {path}.")
            warnings.warn(f"Still waiting for {name}. {error}", UqpotWarning, stacklevel=2)
