"""What ``uqpot info`` prints."""

from pathlib import Path
from textwrap import fill

from uqpot.engines.lammps import pair_lines
from uqpot.potentials.model.limits import shortfall
from uqpot.potentials.model.potential import Model
from uqpot.potentials.model.predictor import count_members
from uqpot.report.tables import print_facts, print_validation

_SIZES = (100, 1_000, 100_000, 10_000_000)
_THRESHOLDS = """
Default thresholds

Above "save" a frame is worth labelling, and above "stop" a run should end. force_sigma is in eV/Å.
"""
_TOLERANCES = """\
Its limits are errors that matter beside this material's forces. Those of novelty grow with the
number of atoms, as its largest value in a healthy run does.
"""
_TAILS = """\
The limits grow with the number of atoms, as the largest signal in a healthy run does. In frames
like the training data, some atom passes "save" about once in 10 checks, and "stop" once in 10,000.
"""
_LOOSE_NOVELTY = 150
_LOOSE = """
The limits on novelty are this high because the data is small, and they will seldom stop a run.
Novelty is 1 at the edge of the data. If most atoms of your run are far above that, add data."""


def print_description(model: Model, path: Path) -> None:
    parameters = model.parameters
    first = parameters.elements[0].networks[0]
    layers = [f"{len(w)} {name}" for w, name in zip(first.layers, first.activations, strict=True)]
    facts = {
        "Elements": ", ".join(model.elements),
        "Cutoff": f"{model.cutoff:.4g} Å",
        "Descriptor": model.descriptor.summary,
        "Hidden layers": ", ".join(layers) or "none",
        "Terms": ", ".join(term.name for term in parameters.terms) or "none",
        "Method": model.method or "none; add σ with `uqpot calibrate`",
        "Members": count_members(parameters),
    }
    print_facts(facts)

    lines = pair_lines(path, sorted(model.elements))
    if len(model.elements) > 1:
        lines.insert(1, "# An element for each atom type: alphabetical here, as ASE numbers them.")
    if model.method is not None:
        print_validation(model)
        print(_THRESHOLDS + (_TOLERANCES if "limits" in model.info["calibration"] else _TAILS))
        print(f"{'':10}{'force_sigma':>20}{'novelty':>20}")
        print(f"{'Atoms':>10}" + f"{'save':>10}{'stop':>10}" * 2)
        for size in _SIZES:
            limits = (model.thresholds(size, signal) for signal in ("force_sigma", "novelty"))
            print(f"{size:10,}" + "".join(f"{save:10.3g}{stop:10.3g}" for save, stop in limits))
        if model.thresholds(1000, "novelty").stop > _LOOSE_NOVELTY:
            print(_LOOSE)
        if message := shortfall(parameters):
            print(f"\n{fill(message, 100)}")
        for signal in ("force_sigma", "novelty"):
            lines += [
                f"compute     {signal} all uqpot/atom {signal}",
                f"compute     max_{signal} all reduce max c_{signal}",
                f"variable    max_{signal} equal c_max_{signal}",
                f"fix         stop_{signal} all halt 10 v_max_{signal} > "
                f"{model.thresholds(1000, signal).stop:.3g} error continue",
            ]
    print("\nLAMMPS, in metal units" + (", for about 1,000 atoms\n" if model.method else "\n"))
    print("\n".join(lines))
