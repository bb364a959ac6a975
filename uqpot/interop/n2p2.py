"""Converts a short-range n2p2 potential: input.nn, scaling.data and weights.ZZZ.data."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from ase.data import atomic_numbers

from uqpot.descriptors.acsf import ACSF
from uqpot.errors import InputError
from uqpot.files import PathLike
from uqpot.interop.n2p2_functions import read_descriptor
from uqpot.interop.n2p2_input import InputFile, read_numbers
from uqpot.potentials.model.model_file import ElementParameters, Parameters
from uqpot.potentials.model.potential import Model
from uqpot.structures.formats.sets.n2p2 import units_named
from uqpot.uq.frozen import FrozenNetwork

_ACTIVATIONS = {
    "l": "identity",
    "t": "tanh",
    "s": "logistic",
    "p": "softplus",
    "r": "relu",
    "g": "gaussian",
    "c": "cosine",
    "S": "reverse-logistic",
    "e": "decay",
    "h": "square",
}
# Its value is 0 for a short-range potential in some versions of n2p2, and 2 in the others.
_GENERATION = ("nnp_type", "nn_type", "nnp_gen", "nnp_type_gen", "nnp_generation")
_NORMALISATION = ("mean_energy", "conv_energy", "conv_length")
_PER_ELEMENT_SHAPES = (
    "element_hidden_layers_short",
    "element_nodes_short",
    "element_activation_short",
)


def import_n2p2(folder: PathLike, units: str) -> Model:
    """The potential in ``folder``, whose files are in "bohr-hartree" or "angstrom-ev".

    It gives n2p2's energies and forces. It has no σ until ``uqpot.calibrate`` adds one.
    """
    folder, scale = Path(folder), units_named(units)
    settings = InputFile(folder / "input.nn")
    _refuse_unsupported(settings)
    acsf = read_descriptor(settings, scale.length)
    mean_energy, conv_energy = (
        settings.number(key, default)
        for key, default in zip(_NORMALISATION, (0.0, 1.0), strict=False)
    )
    offsets = {line.word(0): line.number(1) for line in settings.lines("atom_energy")}
    elements = []
    for symbol, (shift, slope, base) in zip(
        acsf.elements, _scalings(settings, folder, acsf), strict=True
    ):
        path = folder / f"weights.{atomic_numbers[symbol]:03d}.data"
        network = _network(settings, path, slope, base, scale.energy / conv_energy)
        reference = (mean_energy + offsets.get(symbol, 0.0)) * scale.energy
        elements.append(ElementParameters(reference, shift, (network,)))
    record = {"imported": {"from": "n2p2", "units": units}}
    return Model.from_parameters(Parameters(acsf, tuple(elements), record=record))


def _refuse_unsupported(settings: InputFile) -> None:
    for line in (line for keyword in _GENERATION for line in settings.lines(keyword)):
        if line.word(0).upper() not in ("0", "2", "2G", "2G-HDNNP"):
            raise line.error("only short-range potentials (2G-HDNNP) can be imported")
    for keyword in (*_PER_ELEMENT_SHAPES, "use_electrostatics"):
        for line in settings.lines(keyword):
            if keyword != "use_electrostatics" or line.words[:1] not in (["0"], ["false"]):
                raise line.error("this keyword is not supported")
    present = [settings.has(keyword) for keyword in _NORMALISATION]
    if any(present) and not (all(present) and settings.number("conv_energy", 0.0) != 0):
        raise InputError(f"{settings.path} needs all of {', '.join(_NORMALISATION)}, or none.")


def _scalings(
    settings: InputFile, folder: Path, acsf: ACSF
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each element, the network's input as ``(G - shift) * slope + base``."""
    scaled, centred = map(settings.has, ("scale_symmetry_functions", "center_symmetry_functions"))
    by_sigma = settings.has("scale_symmetry_functions_sigma") and not (scaled or centred)
    if not (scaled or centred or by_sigma):
        return [(np.zeros(size), np.ones(size), np.zeros(size)) for size in acsf.sizes]
    path = folder / "scaling.data"
    table = read_numbers(path, 6 if by_sigma else 5, sum(acsf.sizes), "functions")
    least, most, mean = table[:, 2:5].T
    low, high = settings.number("scale_min_short", 0.0), settings.number("scale_max_short", 1.0)
    slope, base = np.ones(len(table)), np.zeros(len(table))
    if scaled or by_sigma:
        widths = table[:, 5] if by_sigma else most - least
        if not widths.all():
            raise InputError(
                f"{path}: function {np.argmin(widths != 0) + 1} has no spread to scale by."
            )
        slope = (high - low) / widths
        base = low + (0 if centred or by_sigma else (mean - least) * slope) + base
    ends = np.cumsum([0, *acsf.sizes])
    return [(mean[a:b], slope[a:b], base[a:b]) for a, b in pairwise(ends)]


def _network(
    settings: InputFile, path: Path, slope: np.ndarray, base: np.ndarray, energy_unit: float
) -> FrozenNetwork:
    n_hidden = settings.line("global_hidden_layers_short").whole(0, least=0)
    widths = [settings.line("global_nodes_short").whole(k, least=1) for k in range(n_hidden)]
    letters = settings.line("global_activation_short")
    if not all(letters.word(k) in _ACTIVATIONS for k in range(n_hidden + 1)):
        raise letters.error(f"the activations are {' '.join(_ACTIVATIONS)}")
    activations = [_ACTIVATIONS[letters.word(k)] for k in range(n_hidden + 1)]

    shapes = [(n_in + 1, n_out) for n_in, n_out in pairwise([len(slope), *widths, 1])]
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    values = read_numbers(path, 1, ends[-1], "weights")[:, 0]
    layers = [
        part.reshape(shape).T
        for part, shape in zip(np.split(values, ends[:-1]), shapes, strict=True)
    ]
    if settings.has("normalize_nodes"):
        layers = [layer / (layer.shape[1] - 1) for layer in layers]
    first, bias = layers[0][:, :-1], layers[0][:, -1]
    layers[0] = np.column_stack([first * slope, bias + first @ base])

    if activations[-1] == "identity":
        activations.pop()
        last = layers.pop()
    else:  # The output neuron becomes one more hidden layer.
        last = np.array([[1.0, 0.0]])
    unread = np.zeros((1, len(slope) if layers else 0))
    readout = np.hstack([last[:, :-1], unread, last[:, -1:]]) * energy_unit
    return FrozenNetwork(tuple(layers), tuple(activations), readout)
