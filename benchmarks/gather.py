"""Fetches the public sets, and lays them out for the benchmarks. Usage: gather.py FOLDER"""

import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import write
from common import SETS

from uqpot.datasets import fetch
from uqpot.structures.readers import read_frames


def _sources() -> Iterator[tuple[str, str, list[Path]]]:
    """The set, its part, and the authors' files."""
    mlearn, alloy, pbte, water, acac = map(fetch, ("mlearn", "nbmotaw", "pbte", "water", "acac"))
    for element in "Si", "Mo", "Cu", "Li":
        yield element, "train", [mlearn / element / "training.json"]
        yield element, "test", [mlearn / element / "test.json"]
    tests = sorted(alloy.glob("*_Test.json"))
    # Without the quaternary training frames, Multinary_Test lies outside the data.
    left_out = {*tests, alloy / "Multinary_SQS.json"}
    yield "NbMoTaW", "train", sorted(set(alloy.glob("*.json")) - left_out)
    yield "NbMoTaW", "test", tests
    yield "PbTe", "train", [pbte / "train.xyz"]
    yield "PbTe", "test", [pbte / "test.xyz"]
    yield "water", "train", [water / f"data_{k}" for k in range(3)]
    yield "water", "test", [water / "data_3"]
    yield "acac", "train", [acac / "train_300K.xyz"]
    yield "acac", "test", [acac / "test_MD_300K.xyz"]
    yield "acac", "test-600K", [acac / "test_MD_600K.xyz"]


def _labelled(paths: Sequence[Path], group_by_file: bool) -> Iterator[Atoms]:
    for path in paths:
        for frame in read_frames(path):
            own = frame.atoms
            atoms = Atoms(own.numbers, own.positions, cell=own.cell, pbc=own.pbc)
            atoms.info["config_type"] = path.stem if group_by_file else frame.group() or "all"
            atoms.calc = SinglePointCalculator(atoms, energy=frame.energy, forces=frame.forces)
            yield atoms


def gather(folder: Path) -> None:
    for name, part, paths in _sources():
        (target := folder / SETS[name].format(part)).parent.mkdir(parents=True, exist_ok=True)
        write(target, list(_labelled(paths, name == "NbMoTaW")))
    potentials, peers = fetch("si-potentials"), folder / "peers"
    shutil.copytree(potentials / "nnp.2020.01", peers / "n2p2/Si-zuo", dirs_exist_ok=True)
    for source, target in (
        (potentials / "mtp.2020.01/fitted.mtp", peers / "mtp/Si.mtp"),
        (fetch("pbte") / "nep.txt", peers / "nep/PbTe.txt"),
    ):
        target.parent.mkdir(exist_ok=True)
        shutil.copy(source, target)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    gather(Path(sys.argv[1]))
