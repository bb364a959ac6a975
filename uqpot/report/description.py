"""What ``uqpot info`` prints."""

from pathlib import Path

from uqpot.engines.lammps import pair_lines
from uqpot.potentials.model import Model
from uqpot.potentials.predictor import count_members
from uqpot.report.tables import print_facts, print_validation

_SIZES = (100, 1_000, 100_000, 10_000_000)
_THRESHOLDS = """
Suggested thresholds

The largest signal in a healthy run grows with the number of atoms, so the thresholds do too. They
extrapolate the tail of the signal on frames like the training data: in such frames some atom passes
"save" about once in 10 checks, and "stop" about once in 10,000. force_sigma is in eV/Å.
"""


def print_description(model: Model, path: Path) -> None:
    parameters = model._parameters
    first = parameters.elements[0].networks[0]
    layers = [f"{len(w)} {name}" for w, name in zip(first.layers, first.activations, strict=True)]
    facts = {
        "Elements": ", ".join(model.elements),
        "Cutoff": f"{model.cutoff:.4g} Å",
        "Descriptor": model.descriptor._summary,
        "Hidden layers": ", ".join(layers) or "none",
        "Core": "none" if parameters.core is None else "ZBL",
        "Method": model.method or "none; add σ with `uqpot calibrate`",
        "Members": count_members(parameters),
    }
    print_facts(facts)

    lines = pair_lines(path, model.elements)
    if model.method is not None:
        print_validation(model)
        print(_THRESHOLDS)
        print(
            f"{'':10}  {'force_sigma':>14}  {'novelty':>14}\n{'Atoms':>10}" + "     save   stop" * 2
        )
        for size in _SIZES:
            limits = (model.thresholds(size, signal) for signal in ("force_sigma", "novelty"))
            print(f"{size:10,}" + "".join(f"  {save:7.3g}{stop:7.3g}" for save, stop in limits))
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
