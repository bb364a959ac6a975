"""A spectral model as one safetensors file."""

import json
from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any

import numpy as np
from pydantic import BaseModel, NonNegativeFloat, PositiveFloat

from uqpot import tensor_files
from uqpot.errors import InputError
from uqpot.files import check_format
from uqpot.spectra.fit.network import trunk_shapes
from uqpot.spectra.parameters import (
    Correction,
    Expansion,
    Fit,
    Member,
    Novelty,
    Parameters,
    Projection,
)
from uqpot.spectra.prediction import predict
from uqpot.uq.frozen import ACTIVATIONS, FrozenNetwork, Readout

FORMAT, FORMAT_VERSION = tensor_files.SPECTRAL_FORMAT, 3
_PLAIN = ("wavelengths", "centres", "units", "scales")
_DAMAGE = (KeyError, ValueError, TypeError, IndexError, RuntimeError, OverflowError)


class _Choice(BaseModel):
    preprocessing: str
    pls_preprocessing: str
    pls_components: int


class _Settings(BaseModel):
    preset: str


class _Calibration(BaseModel):
    source: str
    corrected: list[str] = []


class _Novelty(BaseModel):
    median: NonNegativeFloat


class _Validation(BaseModel):
    targets: dict[str, dict[str, float | None]]
    novelty: _Novelty


class _AsTrained(BaseModel):
    scales: dict[str, PositiveFloat]
    rmse: dict[str, float | None]
    novelty: NonNegativeFloat


class _Record(BaseModel):
    method: str
    group: str | None
    settings: _Settings
    chosen: dict[str, _Choice]
    calibration: _Calibration
    validation: _Validation
    as_trained: _AsTrained | None = None
    least_transfer_novelty: NonNegativeFloat | None = None


def to_bytes(parameters: Parameters) -> bytes:
    arrays: dict[str, Any] = {name: getattr(parameters, name) for name in _PLAIN}
    arrays |= {"chemcam": parameters.chemcam, "check": _check(parameters)}
    arrays |= {f"novelty.{name}": values for name, values in vars(parameters.novelty).items()}
    arrays |= _numbered("pls", parameters.pls)
    for index, fit in enumerate(parameters.fits):
        arrays |= {f"fit{index}.{name}": values for name, values in _fit_arrays(fit)}
    for k, correction in parameters.corrections.items():
        arrays |= {f"correction{k}.{name}": own for name, own in vars(correction).items()}
    if parameters.trained_on is not None:
        arrays["trained_on"] = parameters.trained_on
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "targets": json.dumps(parameters.targets),
        "record": json.dumps(parameters.record, sort_keys=True),
    }
    return tensor_files.to_bytes({k: np.asarray(v, float) for k, v in arrays.items()}, metadata)


def from_bytes(content: bytes) -> Parameters:
    """Every size comes from an array that the file really holds."""
    arrays, metadata = tensor_files.from_bytes(content)
    if metadata.get("format") == "uqpot-potential":
        raise InputError("It is a potential, not a model of spectra")
    check_format("It", metadata, FORMAT, FORMAT_VERSION)
    tensor_files.check_record(record := tensor_files.read_record(metadata), _Record)
    try:
        if not all(each.size and np.isfinite(each).all() for each in arrays.values()):
            raise ValueError("an array is empty or not finite")
        targets, wavelengths = (
            tuple(map(str, json.loads(metadata["targets"]))),
            arrays["wavelengths"],
        )
        if any(arrays[name].shape != (len(targets),) for name in _PLAIN[1:]):
            raise ValueError("its targets and their scales differ in number")
        if wavelengths.ndim != 1 or (np.diff(wavelengths) <= 0).any():
            raise ValueError("its wavelengths do not rise")
        parameters = Parameters(
            **{name: arrays[name] for name in _PLAIN},
            chemcam=bool(arrays["chemcam"][0]),
            targets=targets,
            pls=_projections(arrays, "pls"),
            fits=tuple(_fit(arrays, name) for name in _series(arrays, "fit", ".noise")),
            novelty=Novelty(*(arrays[f"novelty.{name}"] for name in ("basis", "mean", "metric"))),
            record=record,
            trained_on=arrays.get("trained_on"),
            corrections={
                k: _correction(arrays, f"correction{k}")
                for k in range(len(targets))
                if f"correction{k}.weights" in arrays
            },
        )
        with np.errstate(all="ignore"):
            found, stored = _check(parameters), arrays["check"]
        if not np.allclose(found, stored, rtol=1e-3, atol=1e-3):
            raise ValueError("it does not reproduce its own test prediction")
    except _DAMAGE as error:
        raise InputError(f"It is damaged ({error})") from None
    return parameters


def _check(parameters: Parameters) -> np.ndarray:
    """Every result for the mean training spectrum, in the targets' spreads."""
    found = predict(parameters, [parameters.novelty.mean[None]])
    results = np.concatenate([found.mean, found.sigma, found.pls]) / parameters.units
    return np.append(results, found.novelty)


def _numbered(name: str, parts: tuple[Any, ...]) -> dict[str, Any]:
    return {
        f"{name}{k}.{key}": own for k, part in enumerate(parts) for key, own in vars(part).items()
    }


def _fit_arrays(fit: Fit) -> Iterator[tuple[str, Any]]:
    yield from (
        _numbered("projection", fit.projections) | _numbered("expansion", fit.expansions)
    ).items()
    yield "layout", [fit.layout.components, fit.layout.variances, fit.layout.offsets]
    yield from (("noise", fit.noise), ("linear_share", fit.linear_share))
    for index, member in enumerate(fit.members):
        yield f"member{index}.weight", member.weight
        yield from ((f"member{index}.trunk{k}", layer) for k, layer in enumerate(member.trunk))
        for target, head in enumerate(member.heads):
            prefix = f"member{index}.head{target}"
            yield f"{prefix}.readout", head.readout
            for k, (layer, name) in enumerate(zip(head.layers, head.activations, strict=True)):
                yield f"{prefix}.layer{k}", layer
                yield f"{prefix}.layer{k}.activation", ACTIVATIONS.index(name)


def _series(arrays: dict[str, np.ndarray], start: str, end: str = "") -> list[str]:
    return list(takewhile(lambda name: name + end in arrays, (f"{start}{k}" for k in count())))


def _projections(arrays: dict[str, np.ndarray], start: str) -> tuple[Projection, ...]:
    names = _series(arrays, start, ".snv")
    return tuple(Projection(bool(arrays[f"{n}.snv"][0]), arrays[f"{n}.matrix"]) for n in names)


def _correction(arrays: dict[str, np.ndarray], prefix: str) -> Correction:
    prior, weights, explained = (arrays[f"{prefix}.{k}"] for k in ("prior", "weights", "explained"))
    if (prior.shape, weights.ndim, explained.ndim) != ((2,), 1, 2):
        raise ValueError("a correction has the wrong shape")
    noise, scale = (arrays[f"{prefix}.{k}"].item() for k in ("noise", "scale"))
    return Correction(prior, weights, explained, noise, scale)


def _fit(arrays: dict[str, np.ndarray], prefix: str) -> Fit:
    layout = Readout(*map(int, arrays[f"{prefix}.layout"]))
    if min(layout.components - 1, layout.variances, layout.offsets) < 0:
        raise ValueError("a readout has a negative number of rows")

    def head(name: str) -> FrozenNetwork:
        layers, readout = _series(arrays, f"{name}.layer"), arrays[f"{name}.readout"]
        if any(own.ndim != 2 for own in (readout, *map(arrays.__getitem__, layers))):
            raise ValueError("a layer's weights are not a matrix")
        if len(readout) != layout.first_offset + layout.offsets:
            raise ValueError("a readout has the wrong number of rows")
        activations = tuple(ACTIVATIONS[int(arrays[f"{k}.activation"][0])] for k in layers)
        return FrozenNetwork(tuple(arrays[k] for k in layers), activations, readout)

    def member(name: str) -> Member:
        trunk = tuple(arrays[layer] for layer in _series(arrays, f"{name}.trunk"))
        if trunk and [own.shape for own in trunk] != trunk_shapes(len(arrays["wavelengths"])):
            raise ValueError("its convolutions have the wrong shapes")
        heads = tuple(map(head, _series(arrays, f"{name}.head", ".readout")))
        return Member(trunk, heads, float(arrays[f"{name}.weight"][0]))

    expansions = _series(arrays, f"{prefix}.expansion", ".waves")
    return Fit(
        _projections(arrays, f"{prefix}.projection"),
        tuple(Expansion(arrays[f"{n}.waves"], arrays[f"{n}.whitening"]) for n in expansions),
        tuple(map(member, _series(arrays, f"{prefix}.member", ".weight"))),
        layout,
        arrays[f"{prefix}.noise"],
        arrays[f"{prefix}.linear_share"],
    )
