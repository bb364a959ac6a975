"""A model's errors on labelled frames, and the metrics of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from uqpot.errors import warn
from uqpot.files import PathLike
from uqpot.potentials.model.potential import Model, as_model
from uqpot.potentials.terms.d3 import with_d3
from uqpot.structures.checks.signatures import matches, signatures
from uqpot.structures.labels import Frame, LabelKeys
from uqpot.structures.readers import Data, read_frames
from uqpot.uq import metrics

NO_GROUP = "(none)"
_WORST = 5  # frames listed for each quantity
# A σ and an error below these are zero by symmetry, but for rounding.
_NO_SIGMA, _NO_ERROR = 1e-7, 1e-4


@dataclass(frozen=True)
class Rows:
    """Predictions beside labels. σ is NaN for a model without it."""

    frame: np.ndarray  # (rows,)
    group: np.ndarray  # (rows,)
    element: np.ndarray  # (rows,), for forces
    target: np.ndarray  # (rows, components)
    error: np.ndarray  # (rows, components)
    sigma: np.ndarray  # (rows, components)
    epistemic: np.ndarray  # (rows,), the length of that part of σ
    novelty: np.ndarray  # (rows,), for forces

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def has_sigma(self) -> bool:
        return not np.isnan(self.sigma).all()

    @property
    def error_lengths(self) -> np.ndarray:
        return np.linalg.norm(self.error, axis=1)

    @property
    def sigma_lengths(self) -> np.ndarray:
        return np.linalg.norm(self.sigma, axis=1)


Errors = dict[str, Rows]  # "energy" in eV/atom, "forces" in eV/Å, "stress" in eV/Å³, where labelled


def collect_errors(model: Model, frames: Sequence[Frame], by: str = "config_type") -> Errors:
    def predicted(part: Iterable[Frame], names: set[str]) -> Iterator[dict[str, Any]]:
        structures = ((frame.origin, frame.atoms) for frame in part)
        return (each.checked() for each in predictor.predict_many(structures, names))

    frames = with_d3(frames, model.added_d3)
    predictor, stress_sigma = model.predictor("double"), "stress_sigma" in model.results
    stressed = predicted((f for f in frames if f.stress is not None), {"stress_sigma"})
    predictions = predicted(
        frames, {"forces", "force_sigma", "novelty"}.intersection(model.results)
    )
    found: dict[str, list[Rows]] = {}
    for index, (frame, out) in enumerate(zip(frames, predictions, strict=True)):
        if stress_sigma and frame.stress is not None:
            out["stress_sigma"] = next(stressed)["stress_sigma"]
            out["stress_sigma_length"] = np.linalg.norm(out["stress_sigma"])
        size, no_element = len(frame.atoms), np.array([""])
        quantities = {
            "energy": (frame.energy, no_element, size, "energy_sigma", "energy_sigma_epistemic"),
            "forces": (
                frame.forces,
                np.array(frame.atoms.get_chemical_symbols()),
                1,
                "force_sigma_xyz",
                "force_sigma_epistemic",
            ),
            "stress": (frame.stress, no_element, 1, "stress_sigma", "stress_sigma_length"),
        }
        for name, (label, elements, divisor, sigma, epistemic) in quantities.items():
            if label is None:
                continue
            n_rows = len(elements)
            target = np.reshape(label, (n_rows, -1)) / divisor
            rows = Rows(
                np.full(n_rows, index),
                np.full(n_rows, frame.group(by) or NO_GROUP),
                elements,
                target,
                np.reshape(out[name], target.shape) / divisor - target,
                np.full(target.shape, out.get(sigma, np.nan) / divisor),
                np.full(n_rows, out.get(epistemic, 0.0) / divisor),
                np.full(n_rows, out.get("novelty", np.nan) if name == "forces" else np.nan),
            )
            found.setdefault(name, []).append(rows[frame.has_force] if name == "forces" else rows)
    return {name: Rows.join(parts) for name, parts in found.items()}


def join_errors(parts: Sequence[Errors]) -> Errors:
    """As one set, with the frames numbered on."""
    found: dict[str, list[Rows]] = {}
    start = 0
    for errors in parts:
        for name, rows in errors.items():
            found.setdefault(name, []).append(replace(rows, frame=rows.frame + start))
        start += 1 + max(int(rows.frame.max()) for rows in errors.values())
    return {name: Rows.join(rows) for name, rows in found.items()}


def measure(rows: Rows, large_error: float | np.ndarray) -> dict[str, float]:
    """Metrics over components; ranks and AUROC compare the lengths of each row's σ and error.

    Ranks are within each element. Across elements, one constant σ for each would score well.
    """
    errors, sigmas = rows.error.ravel(), rows.sigma.ravel()
    figures = metrics.accuracy(errors)
    if rows.has_sigma:
        lengths = rows.sigma_lengths
        share = rows.epistemic / np.where(lengths > 0, lengths, 1)
        figures |= metrics.calibration(errors, sigmas, (rows.sigma * share[:, None]).ravel())
        if (exact := (sigmas < _NO_SIGMA) & (np.abs(errors) < _NO_ERROR)).any():
            figures["nll"] = metrics.nll(errors[~exact], sigmas[~exact])
        of_sigma, of_error = (
            metrics.ranks_within(each, rows.element) for each in (lengths, rows.error_lengths)
        )
        figures["spearman"] = metrics.spearman(of_sigma, of_error)
        figures["auroc"] = metrics.auroc(of_sigma, rows.error_lengths > large_error)
    return figures


def summarise(errors: Errors, draws: int = 0) -> dict[str, Any]:
    """Metrics of each quantity: for "all" frames, by "groups", and for forces by "elements".

    Undefined figures are None. With ``draws``, "intervals" holds 95% bootstrap intervals over
    frames. A large error, for AUROC, is one above its element's 90th percentile in all frames.
    """
    summary: dict[str, Any] = {"all": {}, "groups": {}, "elements": {}}
    for name, rows in errors.items():
        large, lengths = np.empty(len(rows)), rows.error_lengths
        for element in np.unique(rows.element):
            own = rows.element == element
            large[own] = np.quantile(lengths[own], 0.9)
        summary["all"][name] = _figures(rows, large, draws)
        for table, labels in (("groups", rows.group), ("elements", rows.element)):
            for label in filter(None, np.unique(labels).tolist()):
                figures = _figures(rows[labels == label], large[labels == label], draws)
                summary[table].setdefault(label, {})[name] = figures
    return summary


def _figures(rows: Rows, large: np.ndarray, draws: int) -> dict[str, Any]:
    figures = metrics.defined(measure(rows, large))
    figures["frames"] = len(np.unique(rows.frame))
    if draws:
        figures["intervals"] = metrics.bootstrap(
            lambda k: measure(rows[k], large[k]), rows.frame, draws
        )
    return figures


def assess(model: Model, frames: Sequence[Frame], by: str, draws: int = 0) -> dict[str, Any]:
    """``summarise``, with each entry's "label_rms", the "worst" frames of each quantity, and the
    count of "training_frames" among the frames."""
    errors = collect_errors(model, frames, by)
    summary, seen = summarise(errors, draws), trained_on(model, frames)
    summary["training_frames"] = None if seen is None else len(seen)
    if seen:
        warn(
            f"{len(seen)} of the {len(frames)} frames are training frames, the first being "
            f"{seen[0].origin}. They make the errors look smaller than they are."
        )
    for name, rows in errors.items():
        summary["all"][name]["label_rms"] = _label_rms(name, rows, frames)
        for table, labels in (("groups", rows.group), ("elements", rows.element)):
            for label in filter(None, np.unique(labels).tolist()):
                size = _label_rms(name, rows[labels == label], frames)
                summary[table][label][name]["label_rms"] = size
    return summary | {"worst": {name: _worst(rows, frames) for name, rows in errors.items()}}


def trained_on(model: Model, frames: Sequence[Frame]) -> list[Frame] | None:
    """Those whose structure the model was fitted to. None if its file does not tell."""
    if (known := model.parameters.signatures) is None:
        return None
    return list(compress(frames, matches(signatures(frames), known) >= 0))


def _label_rms(quantity: str, rows: Rows, frames: Sequence[Frame]) -> float | None:
    """The error of a model that knows nothing. Energies have no natural zero, so it is given the
    best energy for each element. None if that leaves nothing to explain."""
    if quantity != "energy":
        return metrics.rms(rows.target)
    numbers = [frames[k].atoms.numbers for k in rows.frame]
    present = np.unique(np.concatenate(numbers))
    shares = np.array([(own[:, None] == present).mean(axis=0) for own in numbers])
    fitted, _, rank, _ = np.linalg.lstsq(shares, rows.target, rcond=1e-10)
    return metrics.rms(rows.target - shares @ fitted) if rank < len(rows) else None


def _worst(rows: Rows, frames: Sequence[Frame]) -> list[dict[str, Any]]:
    indices, starts = np.unique(rows.frame, return_index=True)
    counts = np.diff([*starts, len(rows)])
    errors, sigmas, labels = (
        np.sqrt(np.add.reduceat(np.mean(values**2, axis=1), starts) / counts)
        for values in (rows.error, rows.sigma, rows.target)
    )
    return [
        {"origin": frames[indices[k]].origin, "group": str(rows.group[starts[k]])}
        | metrics.defined({"rmse": float(errors[k]), "rms_sigma": float(sigmas[k])})
        | ({"label_rms": float(labels[k])} if rows.target.shape[1] > 1 else {})
        for k in np.argsort(-errors, kind="stable")[:_WORST]
    ]


def evaluate(
    model: Model | PathLike,
    data: Data,
    *,
    by: str = "config_type",
    bootstrap: int = 0,
    units: str | None = None,
    energy_key: str | None = None,
    forces_key: str | None = None,
    stress_key: str | None = None,
    stress_unit: str | None = None,
    type_map: Sequence[str] | str | None = None,
    every: int = 1,
) -> dict[str, Any]:
    """Error and calibration metrics of a model on labelled frames.

    The result has the tables "all", "groups" (by the frames' ``info[by]``) and "elements". Each
    entry holds "energy" (eV/atom), "forces" (eV/Å) and "stress" (eV/Å³) where labelled.
    ``bootstrap`` resamples of the frames add 95% "intervals". "worst" lists the frames with the
    largest errors in each quantity. "training_frames" counts the frames that the model was trained
    on, and is None for a model whose file does not tell.
    """
    loaded = as_model(model)
    frames = read_frames(
        data,
        LabelKeys(energy_key, forces_key, stress_key, stress_unit),
        units or loaded.data_units,
        loaded.type_names(type_map),
        every=every,
    )
    return assess(loaded, frames, by, bootstrap)
