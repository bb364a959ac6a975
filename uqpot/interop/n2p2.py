"""Converts a short-range n2p2 potential: input.nn, scaling.data and weights.ZZZ.data."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from ase.data import atomic_numbers

from uqpot.descriptors.acsf import ACSF
from uqpot.descriptors.functions import CUTOFF_SHAPES, Function
from uqpot.errors import InputError
from uqpot.files import PathLike
from uqpot.interop.n2p2_input import InputFile, read_numbers
from uqpot.potentials.model import Model
from uqpot.potentials.model_file import ElementParameters, Parameters
from uqpot.structures.n2p2_data import Units, units_named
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
_KINDS = {"2": "g2", "3": "g4", "9": "g5"}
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
    acsf = _descriptor(settings, scale)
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
    return Model._of(Parameters(acsf, tuple(elements), record=record))


def _refuse_unsupported(settings: InputFile) -> None:
    for line in settings.lines("nnp_type"):
        if line.word(0) not in ("2", "2G-HDNNP"):
            raise line.error("only short-range potentials (2G-HDNNP) can be imported")
    for keyword in (*_PER_ELEMENT_SHAPES, "use_electrostatics"):
        for line in settings.lines(keyword):
            if keyword != "use_electrostatics" or line.words[:1] not in (["0"], ["false"]):
                raise line.error("this keyword is not supported")
    present = [settings.has(keyword) for keyword in _NORMALISATION]
    if any(present) and not (all(present) and settings.number("conv_energy", 0.0) != 0):
        raise InputError(f"{settings.path} needs all of {', '.join(_NORMALISATION)}, or none.")


def _descriptor(settings: InputFile, scale: Units) -> ACSF:
    listed = settings.line("elements")
    if not listed.words or not set(listed.words) <= atomic_numbers.keys():
        raise listed.error("expected the symbols of elements")
    elements = tuple(sorted(listed.words, key=atomic_numbers.__getitem__))
    functions = []
    for line in settings.lines("symfunction_short"):
        if line.word(1) not in _KINDS:
            raise line.error(f"function type {line.word(1)} is not supported, only 2, 3 and 9")
        if line.word(1) == "2":
            neighbours, zeta, lambda_ = [line.word(2)], 0.0, 0.0
            eta, shift, cutoff = map(line.number, (3, 4, 5))
        else:
            neighbours = [line.word(2), line.word(3)]
            eta, lambda_, zeta, cutoff = map(line.number, (4, 5, 6, 7))
            shift = line.number(8, default=0.0)
        if not {line.word(0), *neighbours} <= set(elements):
            raise line.error("it names an element that the elements line lacks")
        ordered = tuple(sorted(neighbours, key=atomic_numbers.__getitem__))
        lengths = cutoff * scale.length, eta / scale.length**2, shift * scale.length
        functions.append(
            Function(_KINDS[line.word(1)], line.word(0), ordered, *lengths, zeta, lambda_)
        )

    def input_order(f: Function) -> tuple[object, ...]:
        numbers = [atomic_numbers[symbol] for symbol in f.neighbours]
        return (
            elements.index(f.centre),
            f.kind,
            f.cutoff,
            f.eta,
            f.shift,
            f.zeta,
            f.lambda_,
            numbers,
        )

    cutoff_line = settings.line("cutoff_type")
    if cutoff_line.number(0) not in range(len(CUTOFF_SHAPES)):
        raise cutoff_line.error("the type must be from 0 to 8")
    shape = CUTOFF_SHAPES[int(cutoff_line.number(0))]
    alpha = cutoff_line.number(1, default=0.0)
    return ACSF(elements, tuple(sorted(functions, key=input_order)), shape, alpha)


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
