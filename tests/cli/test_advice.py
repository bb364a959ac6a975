"""What the commands say to a newcomer whose data or request has a weakness."""

import re
from importlib import metadata

import pytest
from ase.io import read, write
from numpy.testing import assert_allclose
from support.structures import alloy, alloy_frames, labelled

import uqpot


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_version_is_printed(cli):
    assert cli("--version")[:2] == (0, f"uqpot {metadata.version('uqpot')}\n")


@pytest.mark.parametrize("with_wide", [False, True])
def test_cells_that_are_all_narrower_than_the_cutoff_are_pointed_out(cli, quick_train, with_wide):
    frames = alloy_frames(12) + [labelled(alloy(0, (2, 2, 2)))] * with_wide
    quick_train(frames, cutoff=5.0).save("m.uqpot")
    out = cli("info", "m.uqpot")[1]
    assert bool(re.search(r"No training cell is over [34]\.?\d? Å wide", out)) != with_wide


def test_errors_are_listed_by_file_or_folder(cli, model_path, tmp_path):
    for name, count in ("cold/a.xyz", 2), ("cold/b.xyz", 3), ("hot/a.xyz", 4):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write(name, alloy_frames(count, 10 * count))
    by_file, by_folder = (
        cli("evaluate", model_path, "cold", "hot", "--by", key)[1] for key in ("file", "folder")
    )
    assert re.search(r"^cold/b.xyz +3 ", by_file, re.M)
    assert re.search(r"^cold +5 (?s:.*)^hot +4 ", by_folder, re.M)


def test_calibrating_on_frames_that_are_too_easy_draws_a_warning(model):
    easy = alloy_frames(12, 300)
    for atoms in easy:
        atoms.calc.results["forces"] += 0.8 * (model.predict(atoms)["forces"] - atoms.get_forces())
    with pytest.warns(uqpot.UqpotWarning, match="too small for frames that are harder"):
        uqpot.calibrate(model, easy)


@pytest.mark.parametrize("masses", [True, False])
def test_a_lammps_data_file_is_a_structure(cli, model, model_path, masses, tmp_path):
    atoms = alloy(3, (2, 2, 1))
    write("start", atoms, format="lammps-data", masses=masses, specorder=["Cu", "Au"])
    (tmp_path / "start").write_bytes((tmp_path / "start").read_bytes().replace(b"\n", b"\r\n"))
    words = "predict", model_path, "start", "-o", "out.xyz"
    if not masses:
        assert "with --types" in cli(*words)[2]
    assert cli(*words, *["--types", "Cu,Au"] * (not masses))[0] == 0
    assert_allclose(read("out.xyz").get_potential_energy(), model.predict(atoms)["energy"])


def test_picks_that_are_larger_than_asked_for_say_so(model):
    with pytest.warns(uqpot.UqpotWarning, match=r"The picks have up to \d+ atoms"):
        uqpot.select(model, [alloy(1, (4, 4, 4))], 1, max_atoms=16)
