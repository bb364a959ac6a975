"""A potential's parameters, and their form as one safetensors file."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase import Atoms

from uqpot import _native, tensor_files
from uqpot.descriptors.acsf import ACSF
from uqpot.descriptors.base import Descriptor
from uqpot.descriptors.learned import Learned
from uqpot.errors import InputError
from uqpot.potentials.model.migrations import MIGRATIONS, migrate
from uqpot.potentials.model.shared_arrays import packed, unpacked
from uqpot.potentials.terms.registry import TERMS
from uqpot.potentials.terms.term import Term
from uqpot.uq.frozen import ACTIVATIONS, FrozenNetwork, Readout

FORMAT_VERSION = len(MIGRATIONS) + 1
SIGNATURE_WIDTH = 18  # see structures/checks/signatures.py
VARIANCE_OUTPUTS = 4  # per component, when there are any: the energy's, then force x, y and z
_CHECKED_ELEMENTS = 4  # The built-in check expands only these, and a checksum covers the rest.


@dataclass(frozen=True)
class ElementParameters:
    reference_energy: float
    shift: np.ndarray  # subtracted from the descriptor to give the networks' input
    networks: tuple[FrozenNetwork, ...]
    novelty: np.ndarray | None = None  # weights and bias, on the networks' input
    force_scale: float = 1.0


@dataclass(frozen=True)
class Parameters:
    """The energy is the terms', plus each atom's reference energy and networks' weighted outputs.

    Several networks are the members of an ensemble. With a learned descriptor, each reads the
    values of one fit, and novelty those of the first.
    """

    descriptor: Descriptor
    elements: tuple[ElementParameters, ...]  # in the order of descriptor.elements
    network_weights: tuple[float, ...] = (1.0,)
    readout: Readout = field(default_factory=Readout)
    variance_units: tuple[float, float] = (1.0, 1.0)  # of an atom's energy, and of a force
    energy_scale: float = 1.0
    record: dict[str, Any] = field(default_factory=dict)  # what the engine does not need
    terms: tuple[Term, ...] = ()
    novelty_widens: bool = False  # whether a novelty above 1 multiplies the epistemic force σ
    networks_per_fit: tuple[int, ...] = ()  # of a learned descriptor; networks go fit by fit
    factors: tuple[dict[str, np.ndarray], ...] = ()  # each fit's network as it was trained
    twin: bool = False  # whether force σ comes from the second network's difference from the first
    landmarks: dict[str, np.ndarray] = field(default_factory=dict)  # of the training atoms
    information: dict[str, np.ndarray] = field(default_factory=dict)  # that they hold
    signatures: np.ndarray | None = None  # (frames, numbers) of every frame that it was fitted to
    pooled_novelty: dict[str, np.ndarray] = field(default_factory=dict)  # see trust/novelty.py
    trust: dict[str, np.ndarray] = field(default_factory=dict)  # ranges, and σ's shape and limits
    # (departures, elements), in eV for each atom: see trust/compositions.py
    open_zeros: np.ndarray | None = None
    memory: dict[str, np.ndarray] = field(default_factory=dict)  # see trust/memory.py

    def counts(self, atoms: Atoms) -> np.ndarray:
        """Of the atoms of each element."""
        indices = self.descriptor.element_indices(atoms.numbers)
        return np.bincount(indices, minlength=len(self.elements))

    @property
    def has_novelty(self) -> bool:
        return bool(self.pooled_novelty) or self.elements[0].novelty is not None

    @property
    def fit_of_network(self) -> np.ndarray:
        counts = self.networks_per_fit or (len(self.network_weights),)
        return np.repeat(range(len(counts)), counts)

    @property
    def stress_scale(self) -> float:
        """That of the energy, unless stress labels calibrated it."""
        return self.record.get("calibration", {}).get("stress_scale") or self.energy_scale


def to_bytes(parameters: Parameters) -> bytes:
    arrays = _arrays(parameters)
    metadata = {
        "format": "uqpot-potential",
        "format_version": str(FORMAT_VERSION),
        "elements": " ".join(parameters.descriptor.elements),
        "record": json.dumps(parameters.record, sort_keys=True),
    }
    engine = _native.Engine(
        tensor_files.to_bytes(arrays, metadata), double_precision=True, threads=1
    )
    arrays |= _check_structure(engine, parameters.descriptor)
    checksum = tensor_files.checksum(tensor_files.to_bytes(arrays, {}))
    return tensor_files.to_bytes(arrays, metadata | {"checksum": checksum})


def from_bytes(content: bytes) -> Parameters:
    """The engine reads the bytes first, and names most faults."""
    try:
        _native.Engine(content, double_precision=True, threads=1).verify()
    except RuntimeError as error:
        raise InputError(f"it is damaged: in its built-in test structure, {error}") from None
    arrays, metadata = tensor_files.from_bytes(content)
    record = tensor_files.read_record(metadata)
    try:
        migrate(arrays, record, int(metadata["format_version"]))
        return _parameters(arrays, metadata["elements"].split(), record)
    except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"it is damaged ({error})") from None


def _parameters(
    arrays: dict[str, np.ndarray], symbols: list[str], record: dict[str, Any]
) -> Parameters:
    def number(name: str) -> float:
        return float(arrays[name][0])

    weights = tuple(arrays["network_weights"].tolist())

    def under(prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    kind = Learned if "descriptor.mixes" in arrays else ACSF
    descriptor = kind.from_arrays(symbols, under("descriptor."))
    per_fit = tuple(map(int, arrays["networks_per_fit"])) if kind is Learned else ()
    elements = tuple(
        ElementParameters(
            number(f"{symbol}.reference_energy"),
            arrays[f"{symbol}.shift"],
            tuple(_network(arrays, f"network{k}", symbols, index) for k in range(len(weights))),
            arrays.get(f"{symbol}.novelty"),
            number(f"{symbol}.force_scale"),
        )
        for index, symbol in enumerate(symbols)
    )
    readout = Readout(
        int(number("readout.components")),
        VARIANCE_OUTPUTS if number("readout.has_variance") else 0,
        int(number("readout.offsets")),
    )
    units = number("energy_variance_unit"), number("force_variance_unit")
    signatures = arrays.get("signatures")
    if signatures is not None and not _are_signatures(signatures):
        raise ValueError("its record of the training frames is not a table")
    return Parameters(
        descriptor,
        elements,
        weights,
        readout,
        units,
        number("energy_scale"),
        record,
        tuple(term.from_arrays(own) for term in TERMS if (own := under(f"{term.name}."))),
        bool(number("novelty_widens")),
        per_fit,
        tuple(under(f"factors{fit}.") for fit in range(len(per_fit))),
        "twin" in arrays and bool(number("twin")),
        landmarks=under("landmarks."),
        information=under("information."),
        signatures=signatures,
        pooled_novelty=under("novelty."),
        open_zeros=arrays.get("open_zeros"),
        trust=under("trust."),
        memory=under("memory."),
    )


def _are_signatures(table: np.ndarray) -> bool:
    return table.shape[1:] == (SIGNATURE_WIDTH,) and bool(np.isfinite(table).all())


def _arrays(parameters: Parameters) -> dict[str, Any]:
    descriptor = parameters.descriptor
    arrays: dict[str, Any] = {
        **{f"descriptor.{name}": values for name, values in descriptor.arrays.items()},
        "network_weights": parameters.network_weights,
        "readout.components": parameters.readout.components,
        "readout.has_variance": parameters.readout.variances > 0,
        "readout.offsets": parameters.readout.offsets,
        "energy_variance_unit": parameters.variance_units[0],
        "force_variance_unit": parameters.variance_units[1],
        "novelty_widens": parameters.novelty_widens,
        "energy_scale": parameters.energy_scale,
        "networks_per_fit": parameters.networks_per_fit or None,
        "twin": parameters.twin or None,
        "signatures": parameters.signatures,
        "open_zeros": parameters.open_zeros,
    }
    groups = {f"factors{fit}": own for fit, own in enumerate(parameters.factors)}
    groups |= {term.name: term.arrays for term in parameters.terms}
    groups |= {"landmarks": parameters.landmarks, "information": parameters.information}
    groups |= {"novelty": parameters.pooled_novelty, "trust": parameters.trust}
    groups |= {"memory": parameters.memory}
    for group, own in groups.items():
        arrays |= {f"{group}.{name}": values for name, values in own.items()}
    copies: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for symbol, element in zip(descriptor.elements, parameters.elements, strict=True):
        for name in ("reference_energy", "shift", "novelty", "force_scale"):
            arrays[f"{symbol}.{name}"] = getattr(element, name)
        for index, network in enumerate(element.networks):
            for name, values in _network_arrays(network).items():
                copies[f"network{index}.{name}"][symbol] = values
    for name, own in copies.items():
        arrays |= packed(name, own, len(descriptor.elements))
    return {name: values for name, values in arrays.items() if values is not None}


def _network_arrays(network: FrozenNetwork) -> dict[str, np.ndarray]:
    arrays = {f"layer{k}": layer for k, layer in enumerate(network.layers)}
    if network.activations:
        arrays["activations"] = np.array([*map(ACTIVATIONS.index, network.activations)])
    return arrays | {"readout": network.readout}


def _network(
    arrays: dict[str, np.ndarray], name: str, symbols: list[str], index: int
) -> FrozenNetwork:
    def own(part: str) -> np.ndarray:
        return unpacked(arrays, f"{name}.{part}", symbols, index)

    activations = tuple(ACTIVATIONS[int(code)] for code in own("activations"))
    layers = tuple(own(f"layer{k}") for k in range(len(activations)))
    return FrozenNetwork(layers, activations, own("readout"))


def _check_structure(engine: _native.Engine, descriptor: Descriptor) -> dict[str, np.ndarray]:
    """A small irregular cluster, with its results, for readers to reproduce."""
    first = list(range(min(len(descriptor.elements), _CHECKED_ELEMENTS)))
    index = np.arange(max(6, 2 * len(first)))
    lattice = np.column_stack([index % 2, index // 2 % 2, index // 4])
    positions = (lattice + 0.1 * np.sin(np.outer(index + 1, [1, 2, 3]))) * 0.45 * descriptor.cutoff
    elements = index % len(first)
    engine.use_elements(first)
    neighbours = _native.Neighbours(descriptor.cutoff, skin=0.0)
    neighbours.update(positions, elements, np.zeros((3, 3)), [False] * 3)
    results = engine.evaluate(neighbours, forces=True, virials=False, sigma=True, novelty=True)
    stored = {name: results[name] for name in ("energies", "forces", "spreads", "novelty")}
    stored |= {"positions": positions, "elements": elements}
    return {f"check.{name}": values for name, values in stored.items()}
