"""The LAMMPS releases and builds other than the installed wheel's."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ase.io import read
from numpy.testing import assert_allclose
from support.lammps import BIN, PAIR, TYPES, dump, dumped, setup, show, shown
from support.structures import alloy

import uqpot
from uqpot.engines import hosts, plugin

OTHERS = ["2024.8.29.3.0", "2025.7.22.2.0"]
ATOMS = alloy(14, (3, 2, 2))
SCRIPT = (
    "pair_style hybrid/scaled 0.5 uqpot\npair_coeff * * uqpot m.uqpot Cu Au\n"
    "compute s all uqpot/atom force_sigma\ncompute e all uqpot/energy energy_sigma\n"
    "fix g all uqpot/guard 5 last last.extxyz stop_above inf inf\nrun 0\n"
    + dump("fx fy fz c_s")
    + show("pe", "c_e", "f_g/2")
    + "velocity all create 300 1\nfix md all nve\nthermo_style custom step c_e\nrun 20\n"
)
# Does with the three headers what LAMMPS's build does, in a program that loads no plugin.
MAIN = """
#include "lammps.h"
#include "force.h"
#include "input.h"
#include "modify.h"
#include "pair_uqpot.h"
#include "compute_uqpot.h"
#include "fix_uqpot.h"
using namespace LAMMPS_NS;
int main(int count, char** words) {
  MPI_Init(&count, &words);
  auto* lmp = new LAMMPS(count, words, MPI_COMM_WORLD);
#define PAIR_CLASS
#define PairStyle(key, Class) \\
  (*lmp->force->pair_map)[#key] = [](LAMMPS* l) -> Pair* { return new Class(l); }
#include "pair_uqpot.h"
#define COMPUTE_CLASS
#define ComputeStyle(key, Class) (*lmp->modify->compute_map)[#key] = \\
  [](LAMMPS* l, int n, char** w) -> Compute* { return new Class(l, n, w); }
#include "compute_uqpot.h"
#define FIX_CLASS
#define FixStyle(key, Class) (*lmp->modify->fix_map)[#key] = \\
  [](LAMMPS* l, int n, char** w) -> Fix* { return new Class(l, n, w); }
#include "fix_uqpot.h"
  lmp->input->file();
  delete lmp;
  MPI_Finalize();
}
"""


@pytest.fixture(autouse=True)
def workplace(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BIN.parent / "lib"))  # for MPICH
    monkeypatch.delenv("LAMMPS_PLUGIN_PATH", raising=False)
    model.save("m.uqpot")
    Path("in").write_text(setup(ATOMS, TYPES) + SCRIPT)


def assert_runs(model, *command, **environment):
    done = subprocess.run(
        [*command, "-in", "in"], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    out = model.predict(ATOMS)
    assert_allclose(2 * dumped(), np.column_stack([out["forces"], out["force_sigma"]]), atol=1e-9)
    assert_allclose(
        2 * shown(), [out["energy"], out["energy_sigma"], out["doubt"].max()], atol=1e-9
    )
    assert read("last.extxyz").info["step"] == 20
    return done.stdout


@pytest.mark.parametrize("version", OTHERS)
def test_another_wheel_builds_and_loads_the_plugin_by_itself(model, wheels, version):
    path = os.pathsep.join(filter(None, [str(wheels / version), os.environ.get("PYTHONPATH")]))
    program = [sys.executable, "-c", "from lammps.executable import lmp; lmp()"]
    said = assert_runs(model, BIN / "mpiexec", "-n", "2", *program, PYTHONPATH=path)
    assert f"{version[:4]} - Update {version.split('.')[3]})" in said and "on 2 procs" in said


@pytest.mark.parametrize("version", OTHERS)
def test_the_driver_runs_another_wheels_executable(model, wheels, version):
    Path("in").write_text(setup(ATOMS, TYPES) + PAIR + "run 0\n")
    found = uqpot.run_lammps("in", lmp=wheels / version / "lammps/lmp").atoms.arrays["force_sigma"]
    assert_allclose(found, model.predict(ATOMS)["force_sigma"], atol=1e-9)


def test_a_plugin_for_another_update_refuses_to_load(wheels):
    older, newer = wheels / OTHERS[1] / "lammps/lmp", hosts.wheel_host().headers.parents[1] / "lmp"
    for built_for, program in ((older, newer), (newer, older)):
        folder = plugin.build_plugin(hosts.inspect_host(built_for)).parent
        environment = os.environ | {"LAMMPS_PLUGIN_PATH": str(folder)}
        done = subprocess.run([program, "-in", "in"], env=environment, capture_output=True)
        assert done.returncode == 1
        assert b"for another update" in done.stderr and b"uqpot plugin --lmp" in done.stderr


def test_the_styles_compile_into_a_source_tree(model, cli):
    headers = hosts.wheel_host().headers
    shutil.copytree(headers, "my tree/src")
    assert cli("plugin", "--source", "my tree")[0] == 2
    Path("my tree/src/version.h").write_text('#define LAMMPS_VERSION "22 Jul 2025"\n')
    status, out, _ = cli("plugin", "--source", "my tree")
    assert status == 0
    (option,) = shlex.split(out)
    libraries = shlex.split(option.removeprefix("-DCMAKE_CXX_STANDARD_LIBRARIES="))
    Path("my tree/src/main.cpp").write_text(MAIN)
    folder, mpi = headers.parents[1], BIN.parent
    subprocess.run(
        [
            *("g++", "-std=c++17", "-DLAMMPS_SMALLBIG", "-DMPICH_SKIP_MPICXX", f"-I{mpi}/include"),
            *("-Imy tree/src", *Path("my tree/src").glob("*.cpp")),
            *(folder / "liblammps.so.0", mpi / "lib/libmpi.so.12", f"-Wl,-rpath,{folder}"),
            *(*libraries, "-o", "lmp"),
        ],
        check=True,
    )
    assert_runs(model, "./lmp")
