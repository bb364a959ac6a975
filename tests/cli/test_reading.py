"""The options that say how files of frames are read."""

from pathlib import Path

import ase.io
import numpy as np
import pytest
from support.structures import alloy_frames
from support.training import LEARNED, VALID

import uqpot


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_system(name, frames):
    """DeePMD's raw text, with the placeholders that dpdata writes for unnamed types."""
    Path(name).mkdir()
    columns = {
        "coord": [a.positions for a in frames],
        "box": [a.cell.array for a in frames],
        "energy": [a.get_potential_energy() for a in frames],
        "force": [a.get_forces() for a in frames],
        "real_atom_types": [a.numbers == 29 for a in frames],
    }
    for key, rows in columns.items():
        np.savetxt(f"{name}/{key}.raw", np.reshape(rows, (len(frames), -1)))
    Path(name, "type.raw").write_text("0\n" * 8)
    Path(name, "type_map.raw").write_text("Type_0\nType_1\n")


def test_type_map_names_the_elements_for_every_command(cli, learned):
    write_system("set", VALID)
    ase.io.write("train.xyz", alloy_frames(10))
    learned().save("m")
    status, _, said = cli("evaluate", "m", "set")
    assert status == 2 and "--type-map" in said
    expected = uqpot.evaluate("m", VALID)["all"]["forces"]["rmse"]
    for names in "Au,Cu", ["Au", "Cu"]:
        found = uqpot.evaluate("m", "set", type_map=names)["all"]["forces"]["rmse"]
        assert found == pytest.approx(expected)
    Path("o.yaml").write_text(str(LEARNED | {"epochs": 1}))
    for words in (
        "evaluate m set",
        "calibrate m set -o scaled",
        "train train.xyz --valid set --config o.yaml -o new",
        "select m set -n 2 -o picks.xyz",
        "predict m set -o out.xyz",
    ):
        assert cli(*words.split(), "--type-map", "Au Cu")[0] == 0, words
    assert ase.io.read("out.xyz", 0).numbers.tolist() == VALID[0].numbers.tolist()


def test_every_thins_each_file_and_no_validation_frame(cli):
    frames = alloy_frames(31)
    ase.io.write("a.xyz", frames[:30])
    ase.io.write("b.xyz", frames[30:])
    ase.io.write("valid.xyz", VALID)
    Path("o.yaml").write_text(str(LEARNED | {"epochs": 1}))
    words = "train a.xyz b.xyz --valid valid.xyz --config o.yaml --every 4 -o m"
    assert cli(*words.split())[0] == 0
    info = uqpot.load("m").info
    assert sum(info["training_frames"].values()) == 9 and info["calibration"]["frames"] == 12
    with pytest.warns(uqpot.UqpotWarning, match="training frames"):
        assert uqpot.evaluate("m", [*frames[:30:4], frames[30]])["training_frames"] == 9
    assert uqpot.evaluate("m", "valid.xyz", every=5)["all"]["energy"]["frames"] == 3
    assert cli("evaluate", "m", "a.xyz", "--every", 0)[0] == 2
