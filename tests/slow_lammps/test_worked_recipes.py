"""Runs examples/recipes as a user would, with shorter runs."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ase.build import bulk
from ase.io import read
from ase.optimize import BFGS
from ase.units import GPa
from numpy.testing import assert_allclose
from support import ROOT
from support.lammps import BIN, dump, dumped, lmp, setup, show, shown

import uqpot

SILICON = uqpot.pretrained("Si")


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def recipe(name, start, **variables):
    """The numbers on the line of output that begins with `start`."""
    options = [word for key, value in variables.items() for word in ("-var", key, str(value))]
    line = re.search(f"^{start}.*", run(BIN / "lmp", "-in", name, *options), re.MULTILINE)[0]
    return [float(word) for word in line.split() if re.fullmatch(r"-?[\d.]+(e.\d+)?", word)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    copy = shutil.copytree(ROOT / "examples/recipes", tmp_path_factory.mktemp("run") / "recipes")
    subprocess.run([sys.executable, "make_models.py"], cwd=copy, check=True)
    return copy


@pytest.fixture(autouse=True)
def workplace(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_elastic_constants_are_the_curvatures_of_the_energy():
    def energy(a, strain=0.0):
        atoms = bulk("Si", a=a)
        atoms.set_cell(atoms.cell @ (np.eye(3) + strain), scale_atoms=True)
        atoms.calc = uqpot.Calculator(SILICON, "double")
        BFGS(atoms, logfile=None).run(fmax=1e-7)
        return atoms.get_potential_energy()

    lengths = np.linspace(5.44, 5.50, 7)
    slope = np.polynomial.Polynomial.fit(lengths, [*map(energy, lengths)], 3).deriv()
    a = min(slope.roots(), key=lambda root: abs(root - 5.47)).real

    def curvature(strain, step=2e-4):
        ends = sum(energy(a, sign * step * np.array(strain)) for sign in (1, -1))
        return (ends - 2 * energy(a)) / step**2 / (a**3 / 4) / GPa

    c11 = curvature(np.diag([1, 0, 0]))
    c12 = curvature(np.diag([1, 1, 0])) / 2 - c11
    found = recipe("in.elastic", "C11")
    assert_allclose(found, [c11, c12, curvature([[0, 0, 0], [1, 0, 0], [0, 0, 0]])], atol=0.3)
    assert found == recipe("in.elastic", "C11", precision="double")


def test_the_band_climbs_to_a_saddle():
    barrier = float(re.match(r"Barrier (\S+)", run(sys.executable, "neb.py"))[1])
    assert 0.05 < barrier < 1
    saddle = read("saddle.extxyz")
    forces = SILICON.predict(saddle)["forces"]
    assert np.abs(forces).max() < 0.02
    hessian = np.zeros((forces.size,) * 2)
    for k, row in enumerate(hessian):
        moved = saddle.copy()
        moved.positions.flat[k] += 1e-5
        row[:] = (forces - SILICON.predict(moved, "forces")["forces"]).ravel() / 1e-5
    assert np.linalg.eigvalsh(hessian + hessian.T)[0] < -0.1


def test_the_conductivity_is_the_integral_of_the_written_correlation():
    (found,) = recipe("in.conductivity", "Conductivity", cells=2, settle=200, steps=1000, lags=20)
    correlation = np.loadtxt("correlation.txt", skiprows=4)[:, 3:].mean(axis=1)  # (eV Å/ps)²
    integral = (correlation.sum() - correlation[[0, -1]].sum() / 2) * 0.02e-12 * 1.602177e-17**2
    assert found == pytest.approx(integral / (10.96e-10**3 * 1.380649e-23 * 1000**2), rel=1e-3)


def test_the_recipes_heat_flux_is_the_rate_of_the_energys_first_moment():
    cluster = bulk("Si", a=5.47, cubic=True).repeat(2)
    cluster.rattle(0.1, seed=1)
    cluster.center(vacuum=8)
    computes = re.findall("^compute.*\n", Path("in.conductivity").read_text(), re.MULTILINE)
    lmp(
        setup(cluster, ["Si"])
        + "pair_style uqpot precision double\npair_coeff * * si.uqpot Si\n"
        + "".join(computes)
        + "velocity all create 900 1\nfix md all nve\ntimestep 1e-6\n"
        + "thermo_style custom step c_flux[1]\n"
        + "".join(
            "run 1\n" + dump("x y z c_kinetic c_potential", f"{step}.dump") + flux
            for step, flux in enumerate(["", show("c_flux[1]", "c_flux[2]", "c_flux[3]"), ""])
        )
    )
    before, after = (dumped(f"{step}.dump") for step in (0, 2))
    moments = [each[:, 3:].sum(axis=1) @ each[:, :3] for each in (before, after)]
    assert_allclose(shown(), (moments[1] - moments[0]) / 2e-6, rtol=1e-4, atol=0.02)


def test_the_alloys_composition_follows_the_chemical_potential():
    rich, poor = (recipe("in.hybrid", "Gold", mu=mu, cells=6, steps=400)[0] for mu in (-0.2, 0.2))
    assert 0 < poor < rich - 0.2 < 0.8


def test_the_cascade_conserves_energy_and_only_its_collisions_would_stop_it():
    assert run(sys.executable, "cascade.py").startswith("Ran to step 1500")
    table = Path("log.lammps").read_text().partition("TotEng")[2].partition("Loop time")[0]
    potential, total = np.loadtxt(table.splitlines()[1:])[:, 2:].T
    assert np.ptp(total) < 0.5 and np.ptp(potential) > 50
    off = {"novelty_save": np.inf, "novelty_stop": np.inf}
    stopped = uqpot.run_lammps("in.cascade", stop=10.0, **off)
    assert stopped.stop.step < 200
    stopped.atoms.calc = uqpot.Calculator(SILICON)
    uqpot.Guard(stopped.atoms, stop=10.0, skip_core=True, **off)()
