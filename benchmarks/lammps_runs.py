"""Times whole LAMMPS steps of NVE dynamics, with LAMMPS's default neighbour settings."""

import functools
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.data import atomic_masses, atomic_numbers
from ase.io import read, write
from peak import with_peak

from uqpot.engines.hosts import inspect_host
from uqpot.engines.plugin import build_plugin

LMP = Path(sys.executable).with_name("lmp")


def peer_lmp() -> Path:
    if not os.environ.get("UQPOT_PEER_LMP"):
        sys.exit("Set UQPOT_PEER_LMP to an lmp that has the peers: see docs/benchmarks.md.")
    return Path(os.environ["UQPOT_PEER_LMP"])


@functools.cache
def _plugin_folder(lmp: Path) -> Path:
    return build_plugin(inspect_host(lmp)).parent


def symbols(atoms: Atoms) -> list[str]:
    return sorted(set(atoms.symbols), key=atomic_numbers.__getitem__)


def uqpot_pair(model: Path, atoms: Atoms, options: str = "") -> str:
    return f"pair_style uqpot {options}\npair_coeff * * {model} {' '.join(symbols(atoms))}\n"


@dataclass
class Run:
    """Calling it gives µs per atom and step, and sets ``peak_bytes`` and LAMMPS's ``shares`` of
    that time. With ``samples`` it also keeps that many ``frames``, and total ``energies``."""

    atoms: Atoms
    commands: str
    steps: int
    ranks: int = 1
    replicate: int = 1
    environment: dict[str, str] = field(default_factory=dict)
    kelvin: float = 300
    timestep: float | None = None  # in ps
    samples: int = 0
    lmp: Path = LMP
    peak_bytes: int = 0
    shares: dict[str, float] = field(default_factory=dict)
    frames: list[Atoms] = field(default_factory=list)
    energies: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __call__(self) -> float:
        types = symbols(self.atoms)
        masses = "".join(
            f"mass {k} {atomic_masses[atomic_numbers[s]]}\n" for k, s in enumerate(types, 1)
        )
        timestep = self.timestep or (0.0005 if "H" in types else 0.001)
        every = self.steps // (self.samples or 1)
        sampling = bool(self.samples) * (
            f"dump frames all custom {every} frames.dump id element x y z\n"
            f"dump_modify frames element {' '.join(types)} sort id\nthermo {every}\n"
            f'fix energies all print {every} "$(etotal:%.12g)" file energies screen no\n'
        )
        script = (
            f"units metal\nread_data atoms.data\nreplicate{f' {self.replicate}' * 3}\n{masses}"
            f"{self.commands}velocity all create {self.kelvin} 1 mom yes rot yes\nfix md all nve\n"
            f"timestep {timestep}\n{sampling}run {self.steps}\n"
        )
        launcher = [self.lmp.with_name("mpiexec"), "-n", str(self.ranks)] if self.ranks > 1 else []
        environment = (
            os.environ
            | self.environment
            | {
                "OMP_NUM_THREADS": "1",
                "LAMMPS_PLUGIN_PATH": str(_plugin_folder(self.lmp)),
                "OMPI_MCA_btl": "^tcp",  # The ranks share one machine.
                "OMPI_ALLOW_RUN_AS_ROOT": "1",
                "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            }
        )
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder, "atoms.data"), self.atoms, format="lammps-data", specorder=types)
            Path(folder, "in").write_text(script)
            report = Path(folder, "peak")
            command = with_peak(report, *launcher, self.lmp, "-in", "in", "-screen", "none")
            subprocess.call(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
            self.peak_bytes = int(report.read_text())
            log = Path(folder, "log.lammps").read_text()
            if self.samples and "Loop time" in log:
                self.frames = read(Path(folder, "frames.dump"), ":")
                self.energies = np.loadtxt(Path(folder, "energies"))
        found = re.search(r"Loop time of (\S+) on \d+ procs for (\d+) steps with (\d+) atoms", log)
        if found is None or int(found[2]) != self.steps:
            raise RuntimeError(f"LAMMPS did not finish:\n{log[-2000:]}")
        scale = 1e6 / self.steps / int(found[3])
        parts = re.findall(r"^(\w+) +\|[^|]*\| *([\d.e+-]+) *\|", log, re.M)
        self.shares = {name: scale * float(seconds) for name, seconds in parts}
        return scale * float(found[1])
