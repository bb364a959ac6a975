"""Training on data of which 3% is corrupted. Usage: labels.py [SET]..."""

import re
import sys
import warnings

import numpy as np
from ase import Atoms
from ase.io import read
from common import SETS, data, trained_model
from tables import table

import uqpot

_SHARE, _SEED = 0.03, 1
_FAULTS = ("energy", "shuffled", "noise", "element")


def corrupt(atoms: Atoms, fault: str, force_rms: float, rng: np.random.Generator) -> None:
    results = atoms.calc.results
    if fault == "energy":
        shift = rng.choice([-1, 1]) * rng.uniform(0.05, 0.3) * len(atoms)
        results.update({name: results[name] + shift for name in results if "energy" in name})
    elif fault == "shuffled":
        results["forces"] = rng.permutation(results["forces"])
    elif fault == "noise":
        results["forces"] = results["forces"] + rng.normal(0, 0.4 * force_rms, (len(atoms), 3))
    else:  # One atom takes the set's other element, or the next in the periodic table.
        atom = rng.integers(len(atoms))
        others = [*set(atoms.numbers) - {atoms.numbers[atom]}, atoms.numbers[atom] + 1]
        atoms.numbers[atom] = atoms.calc.atoms.numbers[atom] = others[0]


def row(name: str) -> list[object]:
    frames, rng = read(data() / SETS[name].format("train"), ":"), np.random.default_rng(_SEED)
    force_rms = float(np.sqrt(np.mean(np.concatenate([a.get_forces() for a in frames]) ** 2)))
    # Shuffling the forces of a perfect crystal would change nothing.
    usable = [k for k, a in enumerate(frames) if a.get_forces().std() > 0.1 * force_rms]
    bad = rng.choice(usable, round(_SHARE * len(frames)), replace=False).tolist()
    for count, index in enumerate(bad):
        corrupt(frames[index], _FAULTS[count % 4], force_rms, rng)
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        model = uqpot.train(frames)
    said = "\n".join(str(each.message) for each in heard)
    print(bad, said, file=sys.stderr)
    named = {int(number) for number in re.findall(r"frame (\d+):", said)}
    errors = [
        1e3 * uqpot.evaluate(each, data() / SETS[name].format("test"))["all"][quantity]["rmse"]
        for quantity in ("forces", "energy")
        for each in (trained_model(name), model)
    ]
    return [name, len(bad), len(named & set(bad)), len(named - set(bad)), *errors]


if __name__ == "__main__":
    header = ["", "corrupted", "of them named", "good ones named"]
    header += ["meV/Å: clean", "corrupted", "meV/atom: clean", "corrupted"]
    table("Wrong labels", header, map(row, sys.argv[1:] or ["Si", "PbTe"]))
