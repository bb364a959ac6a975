"""uqpot properties --temperature, beside the classical potential that labelled the model."""

import json
import os
import signal
import subprocess
import sys
import time

import classical
import numpy as np
import pytest
from ase.build import bulk, fcc111
from ase.constraints import FixAtoms
from ase.io import read
from filelock import FileLock

import uqpot
from uqpot.properties.dynamics.results.findings import Conditions
from uqpot.properties.dynamics.runs import workbench
from uqpot.properties.dynamics.runs.cells import (
    has_melted,
    order_of,
    supercell,
    time_step,
    width_of,
)
from uqpot.properties.dynamics.survey import Placement
from uqpot.properties.survey import survey

AL = classical.MATERIALS["Al"]
MOST_ERRORS = 5  # Each processor takes another path, and short runs give only a rough σ.
SMALL = {"atoms": 108, "tolerance": 3, "minutes": 3}


@pytest.fixture(scope="module")
def aluminium(models_folder):
    path = models_folder / "aluminium.uqpot"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            frames = classical.labelled_frames(AL, [AL.crystal.repeat(3)], 40)
            rest = [each for k, each in enumerate(frames) if k % 4 != 1]
            uqpot.train(rest, valid=frames[1::4], preset="fast", progress=False).save(path)
    return path


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    AL.crystal.write("Al.cif")


def results(model, only, *kelvins, structure=AL.crystal, place=None, **options):
    conditions = Conditions(kelvins, **SMALL | options)
    found = survey(uqpot.load(model), structure, only, conditions, place or Placement(1))
    return {each.name: each for each in found.properties}


def assert_agrees(found, truth, widest):
    assert found.trusted, found.note
    assert abs(found.value - truth[0]) < MOST_ERRORS * np.hypot(found.sigma, truth[1])
    assert found.sigma < widest * abs(found.value)


@pytest.fixture(scope="module")
def liquid():
    return classical.at_temperature(AL, AL.crystal.repeat(3), 1200, True, 24_000)


def test_the_command_gives_a_liquids_results_and_their_slopes(cli, aluminium, liquid):
    words = "--temperature", "1000,1200K", "--melt", "--atoms", 108, "--tolerance", 3, "--cores", 1
    outputs = "--json", "--report", "al.html", "--to-label", "next.extxyz"
    status, out, said = cli("properties", aluminium, "Al.cif", *words, *outputs)
    assert status == 0 and "1200 K: " in said
    rows = {(each["name"], each["temperature"]): each for each in json.loads(out)}
    for name, widest in (
        ("density", 0.01),
        ("enthalpy", 0.005),
        ("rdf_Al_Al", 0.01),
        ("diffusion_Al", 0.15),
    ):
        row = rows[name, 1200]
        assert row["trusted"] and "liquid" in row["note"]
        assert row["sigma"] == pytest.approx(np.hypot(row["sigma_model"], row["sigma_sampling"]))
        assert abs(row["value"] - liquid[name][0]) < MOST_ERRORS * np.hypot(
            row["sigma"], liquid[name][1]
        )
        assert row["sigma"] < widest * abs(row["value"])

    def ratio(name):
        return np.log(rows[name, 1200]["value"] / rows[name, 1000]["value"])

    assert rows["thermal_expansion", 1100]["value"] == pytest.approx(-ratio("density") / 600)
    assert rows["activation_energy_Al", 1100]["value"] == pytest.approx(
        0.517 * ratio("diffusion_Al"), 1e-3
    )
    assert 2.5 < rows["heat_capacity", 1100]["value"] < 5
    assert np.mean(rows["rdf_Al_Al", 1200]["curves"]["value"][200:]) == pytest.approx(1, abs=0.06)
    with open("al.html", encoding="utf-8") as file:  # noqa: PTH123
        page = file.read()
    for caption in (
        "Density against",
        "radial distribution of Al–Al at 1200",
        "Arrhenius",
        "mean square displacement",
    ):
        assert caption in page
    assert all(len(each) == 108 and each.calc is None for each in read("next.extxyz", ":"))


def test_without_lammps_ase_gives_the_same(aluminium, liquid, monkeypatch):
    monkeypatch.setattr(workbench, "has_lammps", lambda: False)
    monkeypatch.setattr(workbench, "run_in_lammps", None)
    found = results(aluminium, ["density", "diffusion"], 1200, melt=True)
    for name, widest in ("density", 0.01), ("enthalpy", 0.005), ("diffusion_Al", 0.15):
        assert_agrees(found[name], liquid[name], widest)


def test_a_crystal_under_pressure_has_a_density_and_no_diffusion(aluminium):
    found = results(aluminium, None, 650)
    truth = classical.at_temperature(AL, AL.crystal.repeat(3), 650, False, 8000)
    assert_agrees(found["density"], truth["density"], 0.005)
    assert_agrees(found["enthalpy"], truth["enthalpy"], 0.002)
    assert (
        not found["diffusion_Al"].trusted and "never became diffusive" in found["diffusion_Al"].note
    )
    pressed = results(aluminium, ["density"], 650, pressure=0.5)["density"]
    assert np.log(pressed.value / found["density"].value) == pytest.approx(0.5 / 70, abs=0.004)


def test_a_crystal_that_melts_gives_no_confident_number(aluminium):
    found = results(aluminium, None, 1300)
    assert all(not each.trusted and "the crystal melted" in each.note for each in found.values())


def test_a_run_outside_the_data_is_stopped_and_gives_frames_to_label(cli, aluminium):
    words = (
        "--temperature",
        650,
        "--pressure",
        40,
        "--only",
        "density,eos",
        "--to-label",
        "next.extxyz",
    )
    status, out, _ = cli("properties", aluminium, "Al.cif", *words)
    (line,) = (each for each in out.splitlines() if each.split()[:1] == ["density"])
    assert status == 0 and " NO " in line and "σ: sampling" in out and "bulk_modulus" in out
    cut = [each for each in read("next.extxyz", ":") if each.info["config_type"] == "density"]
    assert cut and all(len(each) < 260 and each.get_volume() < 15.5 * len(each) for each in cut)


def test_a_small_cell_is_not_trusted(aluminium):
    found = results(aluminium, ["density"], 650, atoms=32)["density"]
    assert not found.trusted and "too small" in found.note


def test_the_melting_point_is_the_labellers(aluminium):
    """Mendelev et al., Phil. Mag. 88, 1723 (2008), give 926 K for this potential. In a smaller
    cell a phase vanishes by chance, and on a slow machine the budget ends before the runs
    settle."""
    found = results(aluminium, ["melting"], atoms=500, minutes=4)["melting_point"]
    assert found.value == pytest.approx(926, rel=0.05) and found.sigma < 0.06 * found.value
    assert found.trusted or "the budget is spent" in found.note


def test_a_liquids_conductivity_is_the_labellers(aluminium):
    found = results(aluminium, ["conductivity"], 1200, melt=True, atoms=256, tolerance=2)
    assert_agrees(
        found["thermal_conductivity"],
        classical.conductivity(AL, AL.crystal.repeat(4), 1200, 24_000),
        0.2,
    )


def test_a_killed_command_goes_on_from_its_finished_legs(aluminium, tmp_path, monkeypatch):
    words = [
        "properties",
        aluminium,
        "Al.cif",
        "--temperature",
        "650",
        "--only",
        "density",
        "--folder",
        "runs",
    ]
    process = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "uqpot",
            *words,
            "--atoms",
            "108",
            "--tolerance",
            "3",
            "--cores",
            "1",
        ],
        start_new_session=True,
    )
    while len(kept := [*tmp_path.glob("runs/*.npz")]) < 3:
        assert process.poll() is None
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    legs, run = [], workbench.run_in_lammps
    monkeypatch.setattr(workbench, "run_in_lammps", lambda *given: legs.append(1) or run(*given))
    place, structure = Placement(1, tmp_path / "runs"), read("Al.cif")
    found = results(aluminium, ["density"], 650.0, structure=structure, place=place)["density"]
    assert found.trusted and 0 < len(legs) <= len([*tmp_path.glob("runs/*.npz")]) - len(kept)
    monkeypatch.setattr(workbench, "run_in_lammps", None)
    assert (
        results(aluminium, ["density"], 650.0, structure=structure, place=place)["density"][:4]
        == found[:4]
    )


def test_ray_runs_each_temperature(aluminium, one_worker):
    found = results(aluminium, ["density"], 600, 700, place=Placement(1, ray="local"), minutes=0.01)
    assert found["density"].value == pytest.approx(2.63, rel=0.03)
    assert found["thermal_expansion"].value > 0


@pytest.mark.parametrize(
    "unit", [bulk("Mg"), bulk("NaCl", "rocksalt", 5.6, cubic=True), bulk("Fe", cubic=True)]
)
def test_a_cell_is_near_a_cube_and_its_order_shows_a_melt(unit):
    cell = supercell(unit, 500)
    assert 400 < len(cell) < 620 and width_of(cell) > 0.8 * cell.get_volume() ** (1 / 3)
    cell.rattle(0.25, seed=0)
    assert order_of(cell) > 0.4
    cell.rattle(1.5, seed=0)
    assert order_of(cell) < 0.1


def test_a_crystal_has_melted_only_once_every_element_has_left_its_sites():
    crystal = supercell(bulk("CaF2", "fluorite", 5.5), 500)
    hot, is_anion = crystal.copy(), crystal.numbers == 9
    hot.positions += (
        np.random.default_rng(0).normal(size=(len(hot), 3)) * np.where(is_anion, 3, 0.8)[:, None]
    )
    assert order_of(hot) < 0.25 * order_of(crystal) and not has_melted(crystal, hot)
    hot.rattle(2, seed=1)
    assert has_melted(crystal, hot)


def test_a_light_isotope_gets_a_shorter_step(aluminium):
    cell, predictor = supercell(AL.crystal, 108), uqpot.load(aluminium).predictor("mixed")
    usual = time_step(predictor, cell, 300)
    cell.set_masses(cell.get_masses() / 9)
    assert 3 < usual < 8 and time_step(predictor, cell, 300) == pytest.approx(usual / 3, rel=0.05)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--only density", "density needs a temperature"),
        ("--temperature hot", "takes kelvins"),
        ("--temperature 1,200", "takes kelvins"),
        ("--temperature=-5", "between 0 and"),
        ("--temperature nan", "between 0 and"),
        ("--temperature 300 --only elastic", "elastic is at 0 K"),
        ("--pressure 1", "lattice is at 0 K"),
        ("--temperature 300 --pressure 101325", "in GPa"),
        ("--temperature 300 --minutes 0", "above 0"),
        ("--temperature 300 --atoms 100000000", "--atoms must be"),
        ("--temperature 300 --only difusion", "diffusion"),
        ("--temperature 300 --slurm Al.cif", "config file"),
    ],
)
def test_a_wrong_request_is_named_before_any_run(cli, aluminium, words, message):
    status, _, said = cli("properties", aluminium, "Al.cif", *words.split())
    assert status == 2 and message in " ".join(said.split())


def test_what_cannot_be_run_is_named(aluminium):
    held = AL.crystal.copy()
    held.set_constraint(FixAtoms([0, 1]))
    with pytest.raises(uqpot.InputError, match="free atoms"):
        results(aluminium, None, 300, structure=held)
    with pytest.raises(uqpot.InputError, match="without vacuum"):
        results(aluminium, None, 300, structure=fcc111("Al", (2, 2, 3), vacuum=8, periodic=True))
