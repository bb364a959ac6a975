"""set51 on MLEARN silicon's test frames, one core, beside KLIFF and DScribe where installed."""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec

from ase.io import read
from common import data, interleaved
from tables import table

from uqpot.descriptors import ACSF


def main() -> None:
    frames = read(data() / "mlearn/Si-test.extxyz", ":")
    acsf = ACSF.preset("set51", ["Si"], 5.5)

    def timed(describe: Callable, inputs: Sequence = frames) -> Callable[[], float]:
        def run() -> float:
            start = time.perf_counter()
            for each in inputs:
                describe(each)
            return 1e6 * (time.perf_counter() - start) / sum(map(len, frames))

        return run

    cases = {
        "uqpot, values and derivatives": timed(acsf.jacobian),
        "uqpot, values": timed(acsf.values),
    }
    if find_spec("kliff"):
        from kliff.dataset import Dataset
        from kliff.legacy.descriptors import SymmetryFunction

        from uqpot.interop import kliff

        for frame in frames:
            frame.info["energy"], frame.arrays["forces"] = 0.0, 0 * frame.positions
        configurations = Dataset.from_ase(ase_atoms_list=frames).get_configs()
        for name, kind in (
            ("uqpot in KLIFF's dense layout", kliff.SymmetryFunction),
            ("KLIFF", SymmetryFunction),
        ):
            transform = partial(kind({"Si-Si": 5.5}, "cos", "set51").transform, fit_forces=True)
            cases[f"{name}, values and derivatives"] = timed(transform, configurations)
    if find_spec("dscribe"):
        from dscribe.descriptors import ACSF as DScribeACSF

        g2 = [(f.eta, f.shift) for f in acsf.functions if f.kind == "g2"]
        g4 = [(f.eta, f.zeta, f.lambda_) for f in acsf.functions if f.kind == "g4"]
        peer = DScribeACSF(5.5, g2_params=g2, g4_params=g4, species=["Si"], periodic=True)
        cases["DScribe, values"] = timed(peer.create)
    for missing in (name for name in ("kliff", "dscribe") if not find_spec(name)):
        print(f"Skipped: {missing} is not installed.")
    timings = interleaved(cases, 3)
    first = next(iter(timings.values()))
    rows = [[name, value, value / first] for name, value in timings.items()]
    table("set51 in double precision", ["", "µs per atom", "ratio"], rows)


if __name__ == "__main__":
    main()
