"""A trained potential, as users hold it."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uqpot.descriptors.base import Descriptor
from uqpot.errors import InputError, unknown_name, warn
from uqpot.files import PathLike, read_model, write_whole
from uqpot.potentials.model import model_file, record
from uqpot.potentials.model.limits import SIGNALS, Thresholds, thresholds
from uqpot.potentials.model.predictor import Predictor, available_results, count_members
from uqpot.potentials.terms.term import Term
from uqpot.structures.formats.type_names import symbols_in
from uqpot.tensor_files import is_spectral
from uqpot.uq.calibration import conformal_factor

if TYPE_CHECKING:
    from ase import Atoms


class Model:
    """A potential with its uncertainty. Get one from ``uqpot.train`` or ``uqpot.load``."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.parameters = model_file.from_bytes(content)

    @classmethod
    def from_parameters(cls, parameters: model_file.Parameters) -> Model:
        return cls(model_file.to_bytes(parameters))

    def __reduce__(self) -> tuple[type[Model], tuple[bytes]]:
        return Model, (self.content,)

    def __repr__(self) -> str:
        return f"<uqpot.Model of {', '.join(self.elements)}, method {self.method}>"

    @property
    def descriptor(self) -> Descriptor:
        return self.parameters.descriptor

    @property
    def elements(self) -> tuple[str, ...]:
        return self.descriptor.elements

    @property
    def cutoff(self) -> float:
        return self.descriptor.cutoff

    @property
    def method(self) -> str | None:
        """The uncertainty method, or None for a model that has no σ."""
        return self.parameters.record.get("method")

    @property
    def info(self) -> dict[str, Any]:
        """Terms, settings, provenance, validation errors and calibration, as plain data."""
        info, terms = copy.deepcopy(self.parameters.record), self.parameters.terms
        for term in terms:
            info |= term.info
        return info | {"terms": [term.name for term in terms]}

    @property
    def n_members(self) -> int:
        """How many other fits to the data it holds. ``Calculator(model, member=k)`` runs one."""
        return count_members(self.parameters)

    @cached_property
    def results(self) -> tuple[str, ...]:
        """The names of everything that this model can predict."""
        return available_results(self.parameters)

    def save(self, path: PathLike) -> None:
        write_whole(path, self.content)

    def predict(self, atoms: Atoms, results: Iterable[str] | None = None) -> dict[str, Any]:
        """The named results for one structure in double precision; by default, all there are."""
        return self.predictor("double").predict(atoms, results)

    def predict_many(
        self, frames: Iterable[Atoms], results: Iterable[str] | None = None, *, device: str = "cpu"
    ) -> list[dict[str, Any]]:
        """What ``predict`` gives for each frame. Many frames share each call of the engine."""
        named = ((f"Frame {index}", atoms) for index, atoms in enumerate(frames))
        predictor = self.predictor("double", device=device)
        return [each.checked() for each in predictor.predict_many(named, results)]

    def cause(self, atoms: Atoms, index: int) -> str:
        """What an atom with a high ``doubt`` has met, in words such as "is compressed"."""
        return self.predictor("double").cause(atoms, index)

    def thresholds(self, n_atoms: int, signal: str = "force_sigma") -> Thresholds:
        """Limits on the largest ``doubt``, ``force_sigma`` or ``novelty`` among ``n_atoms``."""
        self._calibration()
        if signal not in SIGNALS or n_atoms < 1:
            raise InputError(f"Thresholds are for {' or '.join(SIGNALS)}, and one atom or more.")
        return thresholds(self.parameters, n_atoms, signal)

    def conformal_factors(self, level: float = 0.95) -> dict[str, float]:
        """Multiples of σ whose intervals covered ``level`` of the held-out errors.

        There is one for each element's force components, and one for "energy". A factor is
        infinite when too few frames were held out to support the level.
        """
        if not 0 < level < 1:
            raise InputError(f"The level must lie between 0 and 1, and is {level}.")
        scores = self._calibration()["scores"]
        return {name: conformal_factor(values, level) for name, values in scores.items()}

    @property
    def data_units(self) -> str | None:
        """Those that n2p2 data files had when this model was imported or trained."""
        stored = self.parameters.record
        return stored.get("imported", stored.get("settings", {})).get("units")

    @property
    def added_d3(self) -> str | None:
        """The functional whose D3 correction the training labels gained, as others then must."""
        return self.parameters.record.get("settings", {}).get("add_d3")

    def type_names(self, given: Sequence[str] | str | None) -> Sequence[str] | None:
        """With one element, every atom type of a LAMMPS dump can only be that."""
        return symbols_in(given) or (self.elements * 100 if len(self.elements) == 1 else None)

    def predictor(
        self,
        precision: str,
        threads: int | None = None,
        skin: float = 0.0,
        device: str = "cpu",
        member: int | None = None,
    ) -> Predictor:
        return Predictor(self.parameters, self.content, precision, threads, skin, device, member)

    def marked_unfinished(self) -> Model:
        marked = self.parameters.record | {"unfinished": True}
        return self.from_parameters(replace(self.parameters, record=marked))

    def with_term(self, term: Term) -> Model:
        return self.from_parameters(replace(self.parameters, terms=(*self.parameters.terms, term)))

    def _calibration(self) -> dict[str, Any]:
        if "calibration" not in self.parameters.record:
            raise InputError("This model has no uncertainty. Add it with `uqpot calibrate`.")
        return self.parameters.record["calibration"]


def load(path: PathLike) -> Model:
    """Read a model file. It holds only numbers and text, so reading it runs no code."""
    if is_spectral(path):
        raise InputError(
            f"{path} is a model of spectra. Use `uqpot spectra` or uqpot.spectra.load."
        )

    def checked(content: bytes) -> Model:
        model = Model(content)
        record.check(model.parameters.record, model.elements)
        return model

    model = read_model(path, checked)
    if model.parameters.record.get("unfinished"):
        warn(f"The training of {path} was interrupted. Finish it with --resume.")
    return model


def pretrained(name: str) -> Model:
    """A model that ships with uqpot. "Si" is trained on the MLEARN data of Zuo et al. (2020)."""
    shipped = {path.stem: path for path in (Path(__file__).parents[2] / "models").glob("*.uqpot")}
    if name not in shipped:
        raise unknown_name("pretrained model", name, shipped)
    return load(shipped[name])


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load(model)
