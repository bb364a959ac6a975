from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ase.io import read, write
from ase.neighborlist import neighbor_list
from numpy.testing import assert_allclose
from support.lammps import lmp, setup
from support.structures import alloy, alloy_frames, labelled

import uqpot
from uqpot._native import GuardTuning
from uqpot.active.choosing.design import most_informative


@pytest.fixture(autouse=True)
def workplace(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.uqpot")


def named(frames):
    for index, frame in enumerate(frames):
        frame.info["name"] = index
    return frames


def names(picks):
    return [pick.info["name"] for pick in picks]


def test_the_greedy_design_equals_the_plain_one():
    rng = np.random.default_rng(0)
    features = [rng.normal(size=(4, 6)) * rng.uniform(1, 20, 6) for _ in range(40)]
    known, expected = np.diag(rng.uniform(100, 3000, 6)), []
    wanted = sum(rows.T @ rows for rows in features)
    precision = known + 0.01 * np.trace(wanted) / 160 * np.eye(6)
    for _ in range(8):
        left = [np.trace(wanted @ np.linalg.inv(precision + rows.T @ rows)) for rows in features]
        expected.append(min(set(range(40)) - set(expected), key=left.__getitem__))
        precision += features[expected[-1]].T @ features[expected[-1]]
    assert list(most_informative(features, known, 8)) == expected


def test_a_model_knows_which_frames_it_was_trained_on(quick_train):
    squeezed, stretched = (
        [alloy(seed, strain=0.005) for seed in range(k, k + 24)] for k in (0, 30)
    )
    for frames, scale in (squeezed, 0.95), (stretched, 1.08):
        for atoms in frames:
            atoms.set_cell(atoms.cell * scale, scale_atoms=True)
            labelled(atoms)
    pool = named(squeezed[18:] + stretched[18:])
    for frames, lacking in (squeezed, range(6, 12)), (stretched, range(6)):
        model = quick_train(frames[:14], valid=frames[14:18], epochs=20)
        assert set(names(uqpot.select(model, pool, 2))) < set(lacking)


def test_a_model_that_keeps_no_information_still_picks_by_sigma(trained):
    older = uqpot.Model.from_parameters(replace(trained().parameters, information={}))
    pool = named([alloy(seed, rattle=0.25 if seed in (3, 11) else 0.04) for seed in range(20)])
    assert set(names(uqpot.select(older, pool, 2))) == {3, 11}


def test_diverse_passes_over_copies_that_top_sigma_takes(model):
    hot = sorted(
        (alloy(seed, rattle=0.2) for seed in range(50, 56)),
        key=lambda atoms: -model.predict(atoms)["force_sigma"].max(),
    )
    pool = named([*(hot[0].copy() for _ in range(5)), *hot[1:], *alloy_frames(20)])
    assert set(names(uqpot.select(model, pool, 4, strategy="top"))) < set(range(5))
    picked = names(uqpot.select(model, pool, 4))
    assert sum(name < 5 for name in picked) == 1
    assert max(picked) < 10


def test_a_window_bounds_sigma_and_a_seed_fixes_the_draw(model):
    pool = named([alloy(seed, rattle=0.005 * seed) for seed in range(1, 41)])
    worst = np.array([model.predict(atoms)["force_sigma"].max() for atoms in pool])
    lower, upper = np.quantile(worst, [0.3, 0.6])
    with pytest.warns(uqpot.UqpotWarning, match="Only 12 frame"):
        picks = uqpot.select(model, pool, 30, strategy="window", lower=lower, upper=upper)
    assert sorted(names(picks)) == np.flatnonzero((lower < worst) & (worst < upper)).tolist()
    doubts = np.array([out["doubt"].max() for out in model.predict_many(pool, ["doubt"])])
    with pytest.warns(uqpot.UqpotWarning, match="Only"):
        picks = uqpot.select(model, pool, len(pool), strategy="window")
    inside = (GuardTuning().save_level <= doubts) & (doubts <= 1)
    assert sorted(names(picks)) == np.flatnonzero(inside).tolist() != []
    draws = [names(uqpot.select(model, pool, 5, strategy="random", seed=k)) for k in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]


def test_exploded_frames_are_passed_over_and_picks_say_why(model, cli):
    pool = named(alloy_frames(6))
    pool[2].positions[1] = pool[2].positions[0] + [0, 0, 0.3]
    pool[4].positions[1] = np.nan
    write("pool.extxyz", pool)
    status, _, err = cli("select", "m.uqpot", "pool.extxyz", "-n", 4, "-o", "picks.extxyz")
    assert status == 0
    assert "2 exploded frame(s). The first is pool.extxyz, frame 2: two atoms are 0.30 Å" in err
    picks = read("picks.extxyz", ":")
    assert sorted(names(picks)) == [0, 1, 3, 5]
    for rank, pick in enumerate(picks, 1):
        source, out = pool[pick.info["name"]], model.predict(pick)
        assert pick.info["config_type"] == source.info["config_type"]
        assert pick.info["selection_source"] == f"pool.extxyz, frame {pick.info['name']}"
        assert (pick.info["selection_rank"], pick.info["selection_reason"][:9]) == (
            rank,
            "uncertain",
        )
        assert pick.info["selection_atoms"][0] == out["doubt"].argmax()
        assert_allclose(pick.arrays["doubt"], out["doubt"], rtol=1e-3)
        assert_allclose(pick.get_forces(), source.get_forces(), atol=1e-7)


def test_lammps_dumps_are_read_with_their_elements(model, cli):
    atoms = alloy(60, (2, 2, 2))
    dumps = (
        "dump a all atom 10 types.dump\ndump b all custom 10 named.dump id element xu yu zu\n"
        "dump_modify b element Au Cu time yes units yes\n"
    )
    pair = "pair_style uqpot\npair_coeff * * m.uqpot Au Cu\n"
    lmp(
        setup(atoms, ["Au", "Cu"])
        + pair
        + dumps
        + "velocity all create 900 1\nfix 1 all nve\nrun 50\n"
    )
    by_type = uqpot.select(model, "types.dump", 1, strategy="top", types=["Au", "Cu"])[0]
    by_name = uqpot.select(model, "named.dump", 1, strategy="top")[0]
    assert by_type.info["timestep"] == by_name.info["timestep"]
    assert list(by_type.symbols) == list(by_name.symbols) == list(atoms.symbols)
    assert_allclose(by_type.arrays["force_sigma"], by_name.arrays["force_sigma"], rtol=0.01)
    Path("cut.dump").write_bytes(Path("named.dump").read_bytes()[:-3])
    for words, cause in (
        ("types.dump", "does not name its elements"),
        ("types.dump --types Au", "atom type 2"),
        ("types.dump --types Au,Kx", "'Kx' in --types"),
        ("cut.dump", "at frame 5: the file ends"),
        ("named.dump --strategy best", "Choose from: diverse"),
    ):
        status, _, err = cli("select", "m.uqpot", *words.split(), "-n", 1, "-o", "out.xyz")
        assert (status, cause in err) == (2, True), err


@pytest.mark.parametrize("pbc", [True, [True, False, True]])
def test_a_cut_cell_keeps_the_uncertain_atom_and_has_no_bad_contacts(model, pbc):
    atoms = alloy(61, (7, 7, 7), rattle=0.05)
    atoms.pbc = pbc
    atoms.positions[0] += 0.45
    (cell,) = uqpot.select(model, [atoms], 1)
    source = cell.arrays["source_index"]
    assert (len(cell) < 200, cell.pbc.all()) == (True, True)
    assert f"cut around atom {source[0]} of 1372" in cell.info["selection_reason"]
    assert np.array_equal(cell.numbers, atoms.numbers[source])
    assert_allclose(
        model.descriptor.values(cell)[0], model.descriptor.values(atoms)[source[0]], atol=1e-10
    )
    assert neighbor_list("d", cell, 3.0).min() >= 0.9 * neighbor_list("d", atoms, 3.0).min()
    if pbc is True:
        assert len(cell) / cell.get_volume() > 0.93 * len(atoms) / atoms.get_volume()


@pytest.mark.parametrize("strategy", ["diverse", "top"])
def test_a_learned_model_picks_the_frames_unlike_its_data(learned, strategy):
    pool = named([alloy(seed, rattle=0.25 if seed in (3, 11) else 0.04) for seed in range(20)])
    assert set(names(uqpot.select(learned(), pool, 2, strategy=strategy))) == {3, 11}
