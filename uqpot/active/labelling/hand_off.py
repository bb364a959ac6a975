"""Writes frames out for the user to label, and takes in the results that appear."""

import shutil
from pathlib import Path

from ase import Atoms
from ase.calculators.calculator import CalculatorError

from uqpot.active.fixed_atoms import freed
from uqpot.active.labelling.labeller import Labeller
from uqpot.active.labelling.matching import result_in
from uqpot.active.store import Store
from uqpot.errors import InputError, warn
from uqpot.structures.formats.dft.steps import UNCONVERGED
from uqpot.structures.labels import Frame, LabelKeys
from uqpot.structures.writers import write_frames

_OUTPUTS = ("OUTCAR", "vasprun.xml", "*.pwo", "*.out")


def hand_off(
    store: Store, waiting: dict[str, Atoms], keys: LabelKeys, code: Labeller | None, maker: str
) -> None:
    """With a ``code``, each frame also gets a folder of its inputs, where it can be run."""
    outbox = store.folder / "to-label"
    (store.folder / "labelled").mkdir(exist_ok=True)
    for name, atoms in waiting.items():
        inputs = outbox / name
        if (result := _result(store, name, atoms, keys)) is not None:
            store.settle(name, result, store.inputs_maker(inputs) or maker)
            (outbox / f"{name}.extxyz").unlink(missing_ok=True)
            if inputs.is_dir() and not store.work(name).exists():
                store.work(name).parent.mkdir(exist_ok=True)
                shutil.move(inputs, store.work(name))
            continue
        if not (outbox / f"{name}.extxyz").exists():
            write_frames(outbox / f"{name}.extxyz", [freed(atoms)])
        is_outdated = store.inputs_maker(inputs) not in (None, maker) and not _outputs_in(inputs)
        if code and (is_outdated or not inputs.exists()):
            try:
                code.write_inputs(atoms, draft := outbox / f".{name}")
            except (CalculatorError, RuntimeError, KeyError, TypeError, ValueError) as error:
                raise InputError(f"Cannot write the inputs of {code.name}: {error}") from None
            store.note_inputs_maker(draft, maker)
            if is_outdated:  # The user's own files there stay.
                shutil.copytree(draft, inputs, dirs_exist_ok=True)
                shutil.rmtree(draft)
            else:
                draft.rename(inputs)


def _outputs_in(inputs: Path) -> list[Path]:
    return [path for pattern in _OUTPUTS for path in sorted(inputs.glob(pattern))]


def _result(store: Store, name: str, asked: Atoms, keys: LabelKeys) -> Frame | str | None:
    """A good result in any file counts before a failure in another, which it may have followed."""
    paths = sorted((store.folder / "labelled").glob(f"{name}[._-]*"))
    paths += _outputs_in(store.folder / "to-label" / name)
    failure, faults = None, []
    for path in paths:
        if path.suffix == ".failed":
            failure = path.read_text(errors="replace")
            continue
        try:
            return result_in(path, asked, keys)
        except InputError as error:
            faults.append(str(error))
            if UNCONVERGED in str(error):
                failure = f"The SCF did not converge in {path}."
    if faults and failure is None:
        warn(f"Still waiting for {name}. {' '.join(faults)}")
    return failure
