"""Frames that a model labels, to be trained on beside the real ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from ase import Atoms

from uqpot.errors import warn
from uqpot.potentials.data.dataset import Dataset, is_lone
from uqpot.potentials.model.potential import Model
from uqpot.potentials.terms.long_range import Charges
from uqpot.potentials.trust.memory import remembered
from uqpot.structures.checks.charge_states import stated_charge
from uqpot.structures.checks.signatures import matches, signatures
from uqpot.structures.labels import Frame

# Labels of the model's own kind have a median force error under their σ, where it has little doubt.
_FAMILIAR, _OTHER_FORCES, _OTHER_ENERGY = 0.5, 2.0, 4.0
# eV/atom by which a zero of energy may seem to move: on known elements, and beside new ones
_SAME_ZERO, _MIXING = 0.02, 0.5


def labelled_by(model: Model, structures: Iterable[Atoms], origin: str) -> Iterator[Frame]:
    """Each also has the labels of the model's last fit, so that a new twin keeps its doubts."""
    own = model.predictor("double")
    last = len(model.parameters.network_weights) - 1
    twin = model.predictor("double", member=last) if last else own

    def frame(predict: Callable, atoms: Atoms, name: str) -> Frame:
        out = predict(atoms, ["energy", "forces", *["stress"] * bool(atoms.pbc.all())])
        return Frame(atoms, name, out["energy"], out["forces"], out.get("stress"))

    for index, atoms in enumerate(structures):
        first, second = (frame(each.predict, atoms, f"{origin} {index}") for each in (own, twin))
        yield replace(first, twin=second)


def with_replay(dataset: Dataset, start: Model, replay: bool | str) -> Dataset:
    """With the structures that ``start`` remembers, unless the dataset holds them already."""
    if not (replay and (structures := [*remembered(start.parameters.memory)])):
        return dataset
    for term in (each for each in start.parameters.terms if isinstance(each, Charges)):
        for atoms in structures:
            atoms.info["charge"] = float(term.total[0])
    past = [*labelled_by(start, structures, "Remembered structure")]
    is_new = matches(signatures(past), signatures([*dataset.all, *dataset.lone])) < 0
    if not (past := [*compress(past, is_new)]):
        return dataset
    if difference := _difference(start, dataset.all, past):
        if replay == "auto":
            warn(
                f"The new labels {difference}, so they seem to be of another level of theory. The "
                "model will know only them. --replay keeps the forces that it knew before too."
            )
            return dataset
        past = [replace(f, energy=None, twin=f.twin and replace(f.twin, energy=None)) for f in past]
    known = {frame.atoms.numbers[0] for frame in dataset.lone}
    lone = [f for f in past if is_lone(f) and f.energy is not None]
    lone = [replace(f, forces=None, stress=None) for f in lone if f.atoms.numbers[0] not in known]
    background = [frame for frame in past if not is_lone(frame)]
    return dataset._replace(background=background, lone=[*dataset.lone, *lone])


def _difference(start: Model, frames: Sequence[Frame], past: Sequence[Frame]) -> str:
    """How the labels differ from those that the model was trained on, if they do."""
    charges = (stated_charge(max((f.atoms for f in own), key=len)) for own in (frames, past))
    if "charges" in start.results and len({each or 0.0 for each in charges}) > 1:
        return "have another total charge"
    known = [frame for frame in frames if {*frame.atoms.symbols} <= {*start.elements}]
    if not known:
        return "have another zero of energy" * _has_moved_zeros(start, frames)
    forces, energies = [], []
    names = ["forces", "force_sigma", "energy_sigma", "doubt"]
    for frame, out in zip(known, start.predict_many([f.atoms for f in known], names), strict=True):
        if frame.forces is not None:
            errors = np.linalg.norm(out["forces"] - frame.forces, axis=1) / out["force_sigma"]
            forces += errors[frame.has_force & (out["doubt"] < _FAMILIAR)].tolist()
        if frame.energy is not None:
            margin = _SAME_ZERO if np.median(out["doubt"]) < 1 else _MIXING
            allowed = _OTHER_ENERGY * out["energy_sigma"] + margin * len(frame.atoms)
            energies.append(abs(out["energy"] - frame.energy) / allowed)
    if energies and np.median(energies) > 1:
        return "have another zero of energy"
    return "have other forces" * bool(forces and np.median(forces) > _OTHER_FORCES)


def _has_moved_zeros(start: Model, frames: Sequence[Frame]) -> bool:
    """Every frame has a new element, whose own zero is free."""
    own = zip(start.elements, start.parameters.elements, strict=True)
    zeros = {symbol: element.reference_energy for symbol, element in own}
    new = sorted({symbol for frame in frames for symbol in frame.atoms.symbols} - zeros.keys())
    shares, rests = [], []
    for frame in frames:
        if frame.energy is None:
            continue
        symbols = frame.atoms.get_chemical_symbols()
        shares.append([symbols.count(each) / len(symbols) for each in new])
        rests.append((frame.energy - sum(zeros.get(each, 0.0) for each in symbols)) / len(symbols))
    table = np.c_[shares, 1 - np.sum(shares, axis=1)]
    if np.linalg.matrix_rank(table, 0.05) <= len(new):  # No frame would show the change.
        return False
    return bool(abs(np.linalg.lstsq(table, rests, rcond=None)[0][-1]) > _MIXING)
