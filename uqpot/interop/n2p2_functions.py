"""n2p2's symmetry functions, in the order in which its networks read them."""

from ase.data import atomic_numbers

from uqpot.descriptors.acsf import ACSF
from uqpot.descriptors.functions import BY_NUMBER, CUTOFF_SHAPES, RADIAL_KINDS, Function
from uqpot.interop.n2p2_input import InputFile
from uqpot.structures.formats.sets.n2p2 import Line

_RADIAL_WINDOW, _BOTH_WINDOWS = ("shift", "cutoff"), ("shift", "cutoff", "left", "right")
_ANGULAR = ("eta", "lambda_", "zeta", "cutoff", "shift")
# For each type: its kind, how many neighbour elements it names, and the numbers that follow.
# One that names none is weighted by atomic numbers.
_TYPES = {
    "2": ("g2", 1, ("eta", "shift", "cutoff")),
    "3": ("g4", 2, _ANGULAR),
    "9": ("g5", 2, _ANGULAR),
    "12": ("g2", 0, ("eta", "shift", "cutoff")),
    "13": ("g4", 0, ("eta", "shift", "lambda_", "zeta", "cutoff")),
    "20": ("compact", 1, _RADIAL_WINDOW),
    "21": ("compact-narrow", 2, _BOTH_WINDOWS),
    "22": ("compact-wide", 2, _BOTH_WINDOWS),
    "23": ("compact", 0, _RADIAL_WINDOW),
    "24": ("compact-narrow", 0, _BOTH_WINDOWS),
    "25": ("compact-wide", 0, _BOTH_WINDOWS),
}
_WINDOWS = {"e": "exponential"} | {f"p{n}{a}": f"poly{n}" for n in "1234" for a in ("", "a")}


def read_descriptor(settings: InputFile, length: float) -> ACSF:
    """``length`` is the files' unit, in Å."""
    listed = settings.line("elements")
    if not listed.words or not set(listed.words) <= atomic_numbers.keys():
        raise listed.error("expected the symbols of elements")
    elements = tuple(sorted(listed.words, key=atomic_numbers.__getitem__))
    read = [
        (line, _function(line, elements, length)) for line in settings.lines("symfunction_short")
    ]
    functions = tuple(function for _, function in sorted(read, key=lambda each: _rank(*each)))

    if all(function.window for function in functions) and not settings.has("cutoff_type"):
        return ACSF(elements, functions)
    cutoff_line = settings.line("cutoff_type")
    if cutoff_line.number(0) not in range(len(CUTOFF_SHAPES)):
        raise cutoff_line.error("the type must be from 0 to 8")
    shape = CUTOFF_SHAPES[int(cutoff_line.number(0))]
    return ACSF(elements, functions, shape, cutoff_line.number(1, default=0.0))


def _function(line: Line, elements: tuple[str, ...], length: float) -> Function:
    if line.word(1) not in _TYPES:
        raise line.error(f"function type {line.word(1)} is not supported, only {', '.join(_TYPES)}")
    kind, n_named, fields = _TYPES[line.word(1)]
    named = [line.word(2 + k) for k in range(n_named)]
    if not {line.word(0), *named} <= set(elements):
        raise line.error("it names an element that the elements line lacks")
    pooled = (BY_NUMBER,) * (1 if kind in RADIAL_KINDS else 2)
    numbers = {
        name: line.number(index, 0.0 if fields is _ANGULAR and name == "shift" else None)
        for index, name in enumerate(fields, 2 + n_named)
    }
    subtype = line.word(2 + n_named + len(fields)) if kind.startswith("compact") else ""
    if subtype and subtype not in _WINDOWS:
        raise line.error(f"the compact subtypes are {' '.join(_WINDOWS)}")
    return Function(
        kind,
        line.word(0),
        tuple(sorted(named, key=atomic_numbers.__getitem__)) or pooled,
        numbers["cutoff"] * length,
        numbers.get("eta", 0.0) / length**2,
        numbers["shift"] * length,
        numbers.get("zeta", 0.0),
        numbers.get("lambda_", 0.0),
        window=_WINDOWS.get(subtype, ""),
        asymmetric=subtype.endswith("a"),
        angles=(numbers["left"], numbers["right"]) if "left" in numbers else (),
    )


def _rank(line: Line, f: Function) -> tuple[object, ...]:
    neighbours = [atomic_numbers.get(symbol, 0) for symbol in f.neighbours]
    start = atomic_numbers[f.centre], int(line.word(1))
    if f.window:
        return *start, f.window, f.asymmetric, neighbours, f.cutoff, f.shift, f.angles
    return *start, f.cutoff, f.eta, f.shift, f.zeta, f.lambda_, neighbours
