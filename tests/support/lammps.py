"""Runs the real `lmp` of the lammps wheel on ASE structures."""

import functools
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
from ase.data import atomic_masses, atomic_numbers

from uqpot.engines.hosts import wheel_host
from uqpot.engines.plugin import build_plugin

BIN = Path(sys.executable).parent
BAR = 1.602176634e6  # in one eV/Å³; LAMMPS's own value differs in the eighth digit


def setup(atoms, types, units="metal", seed=0):
    """Commands that create the atoms with shuffled storage order. The cell is lower triangular."""
    (lx, _, _), (xy, ly, _), (xz, yz, lz) = atoms.cell.array.tolist()
    names = list(types)
    order = np.random.default_rng(seed).permutation(len(atoms))
    positions = atoms.get_positions(wrap=True).tolist()
    rows = [
        f"{k + 1} {names.index(atoms[k].symbol) + 1} {' '.join(map(repr, positions[k]))}"
        for k in order
    ]
    masses = [f"{k} {atomic_masses[atomic_numbers[name]]}" for k, name in enumerate(names, 1)]
    header = f"\n\n{len(atoms)} atoms\n{len(names)} atom types\n"
    box = f"0 {lx} xlo xhi\n0 {ly} ylo yhi\n0 {lz} zlo zhi\n{xy} {xz} {yz} xy xz yz\n"
    body = "\nMasses\n\n" + "\n".join(masses) + "\n\nAtoms\n\n" + "\n".join(rows) + "\n"
    Path("atoms.data").write_text("test" + header + box + body)
    return f"units {units}\natom_modify map yes\nread_data atoms.data\n"


@functools.cache
def _wheel():
    """Its executable, and what its launcher would set. That takes longer than most runs here."""
    paths = {
        "LAMMPS_PLUGIN_PATH": build_plugin(wheel_host()).parent,
        "LD_LIBRARY_PATH": f"{os.environ.get('LD_LIBRARY_PATH', '')}:{BIN.parent}/lib".lstrip(":"),
    }
    return metadata.distribution("lammps").locate_file("lammps/lmp"), paths


def lmp(script, ranks=1, check=True):
    Path("in.test").write_text(script)
    launcher = [BIN / "mpiexec", "-n", str(ranks)] if ranks > 1 else []
    program, paths = _wheel()
    command, environment = [*launcher, program, "-in", "in.test"], {**os.environ, **paths}
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)
    if check:
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        assert ranks == 1 or f"on {ranks} procs" in done.stdout
    return done


def dump(columns, name="out.dump"):
    return f"write_dump all custom {name} {columns} modify sort id format float %.16g\n"


def dumped(name="out.dump"):
    return np.loadtxt(name, skiprows=9, ndmin=2)


def show(*expressions):
    return f'print "{" ".join(f"$({each}:%.16g)" for each in expressions)}" file out.txt\n'


def shown():
    return np.loadtxt("out.txt", ndmin=1)


PAIR = "pair_style uqpot precision double\npair_coeff * * m.uqpot Cu Au\n"
SIGMA = "compute s all uqpot/atom force_sigma\n"
TYPES = ["Cu", "Au"]


def swapping(cells, length=1):
    """Commands that create a rattled, random fcc alloy, the same on any number of ranks."""
    return (
        "units metal\natom_modify sort 0 0\nlattice fcc 3.8\n"
        f"region box block 0 {cells * length} 0 {cells} 0 {cells}\ncreate_box 2 box\n"
        "create_atoms 1 box\nmass 1 63.546\nmass 2 196.97\nset group all type/fraction 2 0.5 1\n"
        "displace_atoms all random 0.1 0.1 0.1 1 units box\nreset_atoms id sort yes\n"
    )
