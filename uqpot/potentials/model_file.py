"""A potential's parameters, and their form as one safetensors file."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase.data import atomic_numbers

from uqpot import _native, tensor_files
from uqpot.descriptors.acsf import ACSF
from uqpot.errors import InputError
from uqpot.uq.frozen import ACTIVATIONS, FrozenNetwork, Readout

FORMAT_VERSION = 1
VARIANCE_OUTPUTS = 4  # per component, when there are any: the energy's, then force x, y and z


@dataclass(frozen=True)
class ElementParameters:
    reference_energy: float
    shift: np.ndarray  # subtracted from the descriptor to give the networks' input
    networks: tuple[FrozenNetwork, ...]
    novelty: np.ndarray | None = None  # weights and bias, on the networks' input
    force_scale: float = 1.0


@dataclass(frozen=True)
class Parameters:
    """The energy is the sum over atoms of a reference energy and the networks' weighted outputs.

    Several networks are the members of an ensemble.
    """

    acsf: ACSF
    elements: tuple[ElementParameters, ...]  # in the order of acsf.elements
    network_weights: tuple[float, ...] = (1.0,)
    readout: Readout = field(default_factory=Readout)
    variance_units: tuple[float, float] = (1.0, 1.0)  # of an atom's energy, and of a force
    energy_scale: float = 1.0
    record: dict[str, Any] = field(default_factory=dict)  # what the engine does not need
    core: np.ndarray | None = None  # (elements, elements): distances that place a ZBL core
    novelty_widens: bool = False  # whether a novelty above 1 multiplies the epistemic force σ


def to_bytes(parameters: Parameters) -> bytes:
    arrays = _arrays(parameters)
    metadata = {
        "format": "uqpot-potential",
        "format_version": str(FORMAT_VERSION),
        "elements": " ".join(parameters.acsf.elements),
        "record": json.dumps(parameters.record, sort_keys=True),
    }
    engine = _native.Engine(
        tensor_files.to_bytes(arrays, metadata), double_precision=True, threads=1
    )
    return tensor_files.to_bytes(arrays | _check_structure(engine, parameters.acsf), metadata)


def from_bytes(content: bytes) -> Parameters:
    """The engine reads the bytes first, so every shape and code used here has been checked."""
    try:
        _native.Engine(content, double_precision=True, threads=1).verify()
    except RuntimeError as error:
        raise InputError(f"it is damaged: in its built-in test structure, {error}") from None
    arrays, metadata = tensor_files.from_bytes(content)
    record = tensor_files.read_record(metadata)

    def number(name: str) -> float:
        return float(arrays[name][0])

    symbols, weights = metadata["elements"].split(), tuple(arrays["network_weights"].tolist())
    named = (name.partition("descriptor.") for name in arrays)
    acsf = ACSF._from_arrays(
        symbols, {end: arrays[mid + end] for start, mid, end in named if not start}
    )
    elements = tuple(
        ElementParameters(
            number(f"{symbol}.reference_energy"),
            arrays[f"{symbol}.shift"],
            tuple(_network(arrays, f"{symbol}.network{k}") for k in range(len(weights))),
            arrays.get(f"{symbol}.novelty"),
            number(f"{symbol}.force_scale"),
        )
        for symbol in symbols
    )
    readout = Readout(
        int(number("readout.components")),
        VARIANCE_OUTPUTS if number("readout.has_variance") else 0,
        int(number("readout.offsets")),
    )
    units = number("energy_variance_unit"), number("force_variance_unit")
    return Parameters(
        acsf,
        elements,
        weights,
        readout,
        units,
        number("energy_scale"),
        record,
        arrays.get("core.closest"),
        bool(number("novelty_widens")),
    )


def _arrays(parameters: Parameters) -> dict[str, Any]:
    acsf = parameters.acsf
    arrays: dict[str, Any] = {
        **{f"descriptor.{name}": values for name, values in acsf._arrays.items()},
        "network_weights": parameters.network_weights,
        "readout.components": parameters.readout.components,
        "readout.has_variance": parameters.readout.variances > 0,
        "readout.offsets": parameters.readout.offsets,
        "energy_variance_unit": parameters.variance_units[0],
        "force_variance_unit": parameters.variance_units[1],
        "novelty_widens": parameters.novelty_widens,
        "energy_scale": parameters.energy_scale,
    }
    if parameters.core is not None:
        arrays["core.closest"] = parameters.core
        arrays["core.atomic_numbers"] = [atomic_numbers[symbol] for symbol in acsf.elements]
    for symbol, element in zip(acsf.elements, parameters.elements, strict=True):
        for name in ("reference_energy", "shift", "novelty", "force_scale"):
            arrays[f"{symbol}.{name}"] = getattr(element, name)
        for index, network in enumerate(element.networks):
            prefix = f"{symbol}.network{index}"
            arrays[f"{prefix}.activations"] = [*map(ACTIVATIONS.index, network.activations)] or None
            arrays[f"{prefix}.readout"] = network.readout
            arrays |= {f"{prefix}.layer{k}": layer for k, layer in enumerate(network.layers)}
    return {name: values for name, values in arrays.items() if values is not None}


def _network(arrays: dict[str, np.ndarray], prefix: str) -> FrozenNetwork:
    activations = tuple(ACTIVATIONS[int(code)] for code in arrays.get(f"{prefix}.activations", ()))
    layers = tuple(arrays[f"{prefix}.layer{k}"] for k in range(len(activations)))
    return FrozenNetwork(layers, activations, arrays[f"{prefix}.readout"])


def _check_structure(engine: _native.Engine, acsf: ACSF) -> dict[str, np.ndarray]:
    """A small irregular cluster of every element, with its results, for readers to reproduce."""
    index = np.arange(max(6, 2 * len(acsf.elements)))
    lattice = np.column_stack([index % 2, index // 2 % 2, index // 4])
    positions = (lattice + 0.1 * np.sin(np.outer(index + 1, [1, 2, 3]))) * 0.45 * acsf.cutoff
    elements = index % len(acsf.elements)
    neighbours = _native.Neighbours(acsf.cutoff, skin=0.0)
    neighbours.update(positions, elements, np.zeros((3, 3)), [False] * 3)
    results = engine.evaluate(neighbours, forces=True, virials=False, sigma=True, novelty=True)
    stored = {name: results[name] for name in ("energies", "forces", "spreads", "novelty")}
    stored |= {"positions": positions, "elements": elements}
    return {f"check.{name}": values for name, values in stored.items()}
