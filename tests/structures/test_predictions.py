"""What a model wrote is never a label, and a label that is added later always is."""

import numpy as np
import pytest
from ase import units
from ase.build import bulk
from ase.io import read, write
from ase.md.verlet import VelocityVerlet
from numpy.testing import assert_allclose
from support.structures import alloy_frames, labelled

import uqpot
from uqpot.structures.labels import LabelKeys
from uqpot.structures.readers import read_frames

NO_LABELS = "Every frame has a model's own predictions"


@pytest.fixture
def files(learned, cli, tmp_path, monkeypatch):
    """Each way in which predictions reach a file. The run begins from a labelled frame."""
    monkeypatch.chdir(tmp_path)
    learned().save("m")
    given = alloy_frames(1, 300)[0]
    atoms = given.copy()
    atoms.info["REF_energy"], atoms.arrays["REF_forces"] = 1.0, given.get_forces()
    atoms.calc = uqpot.Calculator("m")
    with VelocityVerlet(atoms, 4 * units.fs, trajectory="run.traj") as dynamics:
        uqpot.Guard(atoms, 0, np.inf, "guard.xyz", novelty_stop=np.inf).watch(dynamics)
        dynamics.run(3)
    bare = [each.copy() for each in read("run.traj", ":")]
    for each in bare:
        del each.info["REF_energy"]
    write("bare.xyz", bare)
    for each in bare:
        each.calc = uqpot.Calculator("m")
        each.get_forces()
    write("plain.xyz", bare)
    for each in bare:
        each.calc.get_property("force_sigma", each)
    write("sigma.xyz", bare)
    for pool in "guard.xyz", "run.traj", "plain.xyz":
        assert cli("select", "m", pool, "-n", 4, "-o", f"picks-{pool}.xyz")[0] == 0
        assert cli("predict", "m", pool, "-o", f"predicted-{pool}.xyz")[0] == 0
    return ["guard.xyz", "run.traj", "sigma.xyz", *map(str, tmp_path.glob("p*-*.xyz"))]


def test_they_are_refused_alone_and_left_out_among_labels(files):
    assert len(files) == 9
    for file in files:
        with pytest.raises(uqpot.InputError, match=NO_LABELS):
            read_frames(file)
    write("real.xyz", alloy_frames(3))
    with pytest.warns(uqpot.UqpotWarning, match="Left out 36 frame"):
        assert len(read_frames([*files, "real.xyz"])) == 3
    assert len(read("guard.xyz").get_forces()) == 8, "ASE still finds the predictions"


def test_a_label_that_is_added_later_counts(files):
    for file in set(files) - {"run.traj"}:
        true = labelled(read(file).copy())
        energy, forces = true.get_potential_energy(), true.get_forces()
        beside = read(file)
        beside.info["REF_energy"], beside.arrays["REF_forces"] = energy, forces
        replaced = labelled(read(file))
        write("labelled.xyz", [beside, replaced])
        first, second = read_frames("labelled.xyz")
        assert first.stress is None, file
        assert_allclose(second.stress, true.get_stress(), atol=1e-8)
        for frame in first, second:
            assert frame.energy == pytest.approx(energy), file
            assert_allclose(frame.forces, forces, atol=1e-7)


def test_they_stay_predictions_when_converted_renamed_sorted_and_rounded(files):
    write("converted.traj", read("guard.xyz", ":"))
    with pytest.raises(uqpot.InputError, match=NO_LABELS):
        read_frames("converted.traj")
    atoms = read("guard.xyz")
    moved = atoms.copy()
    moved.info["dft_energy"] = round(atoms.get_potential_energy(), 6)
    moved.arrays["dft_forces"] = atoms.get_forces().round(4)
    with pytest.raises(uqpot.InputError, match=NO_LABELS):
        read_frames(moved[::-1])
    (chosen,) = read_frames(moved, LabelKeys("uqpot_energy", "uqpot_forces"))
    assert_allclose(chosen.forces, atoms.get_forces())


def test_predict_and_select_keep_real_labels(files, cli):
    crystal = labelled(bulk("Cu", cubic=True))
    frames = [*alloy_frames(3), crystal]
    write("real.xyz", frames)
    assert cli("predict", "m", "real.xyz", "-o", "once.xyz")[0] == 0
    assert cli("predict", "m", "once.xyz", "-o", "twice.xyz")[0] == 0
    assert cli("select", "m", "twice.xyz", "-n", 4, "--strategy", "top", "-o", "top.xyz")[0] == 0
    expected = sorted(read_frames(frames), key=lambda frame: frame.energy)
    for file in "once.xyz", "twice.xyz", "top.xyz":
        found = sorted(read_frames(file), key=lambda frame: frame.energy)
        for frame, true in zip(found, expected, strict=True):
            assert frame.energy == pytest.approx(true.energy)
            assert_allclose(frame.forces, true.forces, atol=1e-7)
            assert_allclose(frame.stress, true.stress, atol=1e-7)


def test_calibrate_refuses_its_own_unmarked_forces(files):
    with pytest.raises(uqpot.InputError, match="own forces"):
        uqpot.calibrate("m", "plain.xyz")
