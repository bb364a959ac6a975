"""What the scorecard was measured on."""

import os
import re
from importlib import metadata
from pathlib import Path

from tables import Row, Table

from uqpot import _native


def rows(_: str) -> list[Row]:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M))
    processor = f"{facts['model name']}, family {facts['cpu family']}"
    versions = map(metadata.version, ("uqpot", "torch", "lammps"))
    return [[processor, len(os.sched_getaffinity(0)), _native.instruction_sets()[0], *versions]]


MACHINE = Table(["Processor", "Cores", "Kernels", "uqpot", "torch", "LAMMPS"], rows, ["this"])
