"""The loop: what it spends, when it ends, and what a rerun does."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.geometry import find_mic
from ase.io import read, write
from ase.units import GPa
from numpy.testing import assert_allclose
from support import reference
from support.campaigns import CLOSE_FIT, FIRST_SIX, LEARN, NO_LIMITS, ONE_ENGINE, calls, trained_on
from support.commands import signalled
from support.structures import alloy, alloy_frames, labelled
from support.training import LEARNED

import uqpot
from uqpot.active.choosing.picking import pick_batch
from uqpot.active.config import Config
from uqpot.active.convergence import trial_of
from uqpot.active.store import CENTRE, Store
from uqpot.active.walkers.exploration import BiasedCalculator, walk

COLD = {"save": 1, "stop": 20, "structures": None, "temperatures": 100, "steps": 30, "budget": 30}
COLD |= {"train": CLOSE_FIT}


def test_a_campaign_spends_its_budget_and_keeps_a_record(campaign):
    changes = {"bias": 0.1, "pressures": [None, 1.0]}
    changes = changes if campaign.engine == "ase" else {"pressures": [1.0]}
    outcome = campaign.learn({"fail": ["000-001"]}, budget=6, **changes)
    assert (outcome.status, outcome.n_labels) == ("budget spent", 6)
    assert trained_on(uqpot.load("run/model.uqpot")) == 12 + 4  # One label repeats the data's.
    with h5py.File("run/record.h5") as record:
        assert list(record["labels"]) == calls() == [k for k in FIRST_SIX if k != "000-001"]
        assert b"did not converge" in record["failures/000-001"][()]
        assert list(record["rounds/labels"]) == [0, 2, 5]
        atoms = read("run/labels/001-001.extxyz")
        assert_allclose(record["labels/001-001/forces"], EMT().get_forces(atoms), atol=1e-6)
        assert_allclose(record["labels/001-001/stress"], EMT().get_stress(atoms), atol=1e-7)
    assert "&lt;b&gt;SCF" in Path("run/report.html").read_text()

    written = Path("run/rounds/002/model.uqpot").stat().st_mtime_ns
    assert uqpot.learn("campaign.yaml", progress=False).n_labels == 6
    assert Path("run/rounds/002/model.uqpot").stat().st_mtime_ns == written
    Path("run/labels/000-001.failed").unlink()
    outcome = campaign.learn({"fail": ["000-001"]}, budget=7, **changes)
    assert (outcome.n_labels, trained_on(outcome.model)) == (7, 12 + 6)
    assert len(calls()) == len(set(calls())) == 7


def test_convergence_is_measured_and_a_rerun_honours_what_changed(campaign, cli):
    status, out, err = cli("learn", campaign.configure(target=1.0, **COLD), "--json")
    found = json.loads(out)
    assert (status, found["status"], found["n_labels"], found["stopped"]) == (0, "converged", 3, 0)
    assert "Round 0: 3 of 30 labels spent. Error" in err and "0 of 1 walkers stopped" in err
    unseen = uqpot.evaluate("run/rounds/000/model.uqpot", sorted(Path("run/labels").iterdir())[:2])
    assert found["error"] == pytest.approx(unseen["all"]["forces"]["rmse"])
    assert trained_on(uqpot.load("run/model.uqpot")) == 15

    # No walker stops, and yet the model is not good enough.
    _, out, _ = cli("learn", campaign.configure(target=1e-5, **COLD | {"budget": 3}))
    assert out.startswith("Budget spent") and f"{1e3 * found['error']:.3g} meV/Å" in out

    hotter = COLD | {"temperatures": [100, 200], "target": 1.0}
    outcome = campaign.learn(**hotter)
    assert (outcome.status, outcome.n_labels) == ("converged", 6)
    assert read("run/labels/001-001.extxyz").info["temperature"] == 200
    write("first.extxyz", alloy_frames(14))
    outcome = campaign.learn(**hotter | {"budget": 6})
    assert (outcome.status, trained_on(outcome.model)) == ("budget spent", 14 + 5)  # and a repeat


def test_a_junk_label_is_named_and_neither_trained_on_nor_counted(campaign):
    write("first.extxyz", alloy_frames(24))
    with pytest.warns(uqpot.UqpotWarning, match=r"set aside(?s:.*)frame 000-001: forces off"):
        outcome = campaign.learn({"junk": ["000-001"]}, target=0.2, **COLD)
    assert (outcome.status, trained_on(outcome.model)) == ("converged", 24 + 2)
    assert uqpot.evaluate(outcome.model, alloy_frames(6, 100))["all"]["forces"]["rmse"] < 0.1
    assert "000-001" in Path("run/report.html").read_text()


def test_a_bare_crystal_is_enough_and_its_settings_reach_the_labeller(campaign):
    crystal = bulk("Cu", a=3.8, cubic=True)
    crystal.symbols[0], crystal.info["hubbard"] = "Au", "none"
    crystal.set_initial_magnetic_moments([0, 2, 2, 2])
    crystal.set_initial_charges([-0.3, 0.1, 0.1, 0.1])
    write("start.extxyz", crystal)
    train = LEARNED | {"epochs": 10, "method": "laplace"}
    outcome = campaign.learn(data=None, budget=15, batch=8, train=train, **NO_LIMITS)
    assert (outcome.n_labels, trained_on(outcome.model)) == (15, 15)
    assert outcome.model.info["settings"]["descriptor"] == "learned"
    for name in "000-001", "001-000", "001-006":
        seen = read(f"run/work/{name}/seen.extxyz")
        assert (len(seen), seen.info["hubbard"]) == (32, "none")
        assert_allclose(seen.get_initial_magnetic_moments(), 2 * (seen.symbols == "Cu"))
        assert_allclose(seen.get_initial_charges(), np.where(seen.symbols == "Cu", 0.1, -0.3))
    picks = sorted(Path("run/labels").glob("001*"))
    before, after = (
        uqpot.evaluate(each, picks)["all"]["forces"]["rmse"]
        for each in ("run/rounds/001/model.uqpot", outcome.model)
    )
    assert after < before


def test_a_large_structure_is_tested_where_its_cut_cell_is_true(campaign, model):
    config = Config.read(campaign.configure(**COLD | {"steps": 4}))
    walked = walk(model, alloy(5, (6, 6, 6), rattle=0.03, strain=0), None, 1, config)
    (cell,), _ = pick_batch(model, [walked], 1, True, 500, 0)
    assert len(cell) < 300
    cell.arrays["forces"] = model.predict(cell)["forces"] + 0.01
    far = np.linalg.norm(cell.positions - cell.info[CENTRE] @ cell.cell.array, axis=1) > 4
    cell.arrays["forces"][far] += 5
    cell.info["energy"], store = 0.0, Store(Path("run"))
    model.save(store.model_path(0))
    store.save_exploration(0, {"sampled": 1}, [cell])
    store.labels.mkdir()
    write(store.labels / "000-000.extxyz", cell)
    assert trial_of(store, 0, None, []).error == pytest.approx(0.01, abs=1e-5)


def test_a_short_walk_reaches_its_pressure(campaign, model):
    config = Config.read(campaign.configure(**COLD | {"steps": 400, "save": 1e9, "stop": 1e9}))
    start = alloy(70, (2, 2, 2), rattle=0.02, strain=0)
    wanted = 5 - model.predict(start)["stress"][:3].mean() / GPa
    late = walk(model, start, wanted, 1, config).regular[-20:]
    pressures = [-out["stress"][:3].mean() / GPa for out in model.predict_many(late, ["stress"])]
    assert np.mean(pressures) == pytest.approx(wanted, abs=0.7)


@pytest.mark.parametrize(("swaps", "arrangements"), [(None, 1), (True, 2)])
def test_every_second_walker_may_start_from_another_arrangement(campaign, swaps, arrangements):
    still = {"temperatures": 1, "steps": 4, "walkers": 2, "budget": 8, "batch": 8, "swaps": swaps}
    campaign.learn(**still | {"save": 1e9, "stop": 1e9})
    start = read("start.extxyz")
    moved = {
        bool(find_mic(atoms.positions - start.positions, start.cell)[1].max() > 1)
        for atoms in Store(Path("run")).picks(0).values()
    }
    assert len(moved) == arrangements and False in moved


@ONE_ENGINE
def test_first_labels_that_lack_an_element_so_far_are_no_fault(campaign):
    write("start.extxyz", [bulk("Cu"), bulk("Au")])
    options = {"data": None, "labeller": "folder", "labeller_options": {}, "budget": 12}
    campaign.learn(**options)
    store = Store(Path("run"))
    write(store.labels / "000-000.extxyz", labelled(store.picks(0)["000-000"]))
    assert campaign.learn(**options).status == "waiting for labels"
    write("start.extxyz", [bulk("Cu"), bulk("Au"), bulk("Ag")])
    with pytest.raises(uqpot.InputError, match="holds no Ag"):
        campaign.learn(**options)


def test_a_walker_that_explodes_has_stopped(campaign, model):
    wild = {"temperatures": 1e7, "timestep": 50, "interval": 1000, "stop": 1e20, "save": 1e20}
    config = Config.read(campaign.configure(**wild, pressures=[1e6], steps=2000))
    assert walk(model, read("start.extxyz"), 1e6, 1, config).stop


@ONE_ENGINE
def test_two_campaigns_cannot_share_a_folder(campaign, cli):
    campaign.configure()
    with Store(Path("run")).opened():
        assert signalled(LEARN, "never") == 2
        status, _, err = cli(*LEARN)
    assert (status, "Another campaign or search is running" in err) == (2, True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"temperature": 300}, "Did you mean 'temperatures'"),
        ({"steps": -1}, "steps: Input should be greater than 0"),
        ({"labeller": "ase.calculators.emt:EMTT"}, "Cannot load the labeller"),
        ({"engine": "lammps", "bias": 0.1}, "needs `engine: ase`"),
        ({"folder": "."}, "holds other files"),
        ({"train": {"hiden": [3]}}, "Did you mean 'hidden'"),
        ({"data": None, "structures": None}, "Give `structures`"),
        ({"data": None}, "the budget must be at least 6"),
        ({"structures": None, "surfaces": True}, "need `structures`"),
        ({"inputs": "vasp"}, "is for `labeller: folder`"),
        ({"slurm": {"partiton": "a"}}, "Did you mean 'partition'"),
        ({"slurm": {"partition": "a\nrm x"}}, "slurm.partition: String should match"),
        ({"slurm": {"time": "2 hours"}}, "slurm.time: String should match"),
    ],
)
def test_a_mistake_is_named(campaign, cli, changes, cause):
    status, _, err = cli("learn", campaign.configure(**changes))
    assert (status, cause in err) == (2, True), err


@pytest.mark.parametrize("typed", ["2:00:00", "02:00:00", "90", "30:00", "1-12"])
def test_a_slurm_time_stays_as_it_is_typed(tmp_path, typed):
    text = f"\ufefffolder: a\r\ndata: b\r\nlabeller: xtb\r\nslurm:\r\n  time: {typed}\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode())
    assert Config.read(tmp_path / "c.yaml").slurm.flags["time"] == typed


def test_the_bias_climbs_the_energys_sigma(model):
    atoms, calculator = alloy(71), BiasedCalculator(model, "double")
    calculator.bias = 0.2
    plain = model.predict(atoms)["forces"]
    push = calculator.get_forces(atoms) - plain
    calculator.get_property("force_sigma", atoms)
    assert_allclose(calculator.get_forces(atoms) - plain, push)
    slope = -reference.finite_difference_forces(
        atoms, lambda moved: model.predict(moved)["energy_sigma_epistemic"]
    )
    assert_allclose(push, 0.2 * np.linalg.norm(plain) * slope / np.linalg.norm(slope), atol=1e-5)
