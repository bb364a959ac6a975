"""What ``uqpot info`` prints."""

from pathlib import Path
from textwrap import fill

from uqpot.engines.lammps import pair_lines
from uqpot.potentials.model.limits import shortfall
from uqpot.potentials.model.potential import Model
from uqpot.potentials.model.predictor import count_members
from uqpot.report.tables import print_facts, print_validation

_GUARD = (
    "A guard follows each atom's doubt, which joins σ and the distance from the training data. "
    "Above 1 a run should stop. By itself, a force_sigma near {:.2g} eV/Å would be a doubt of 1."
)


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
        print(f"\n{fill(_GUARD.format(model.thresholds(1000).stop), 100)}")
        if message := shortfall(parameters):
            print(f"\n{fill(message, 100)}")
        lines.append("fix         guard all uqpot/guard 10 save uncertain.extxyz")
    print("\nLAMMPS\n", *lines, sep="\n")
