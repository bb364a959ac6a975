"""uqpot.average on real runs of the silicon model."""

import contextlib

import numpy as np
import pytest
from ase import units
from ase.build import bulk
from ase.io import read
from numpy.testing import assert_allclose
from support.lammps import lmp, setup

import uqpot

KELVIN = 900


def dump_of(folder, options="", heating=KELVIN, steps=12_000):
    script = f"""pair_style uqpot {options}
pair_coeff * * si.uqpot Si
timestep 0.002
velocity all create {2 * KELVIN} 1
fix move all nph iso 0 0 0.5 ptemp {KELVIN}
fix heat all langevin {KELVIN} {heating} 0.1 1 zero yes
run 1000
dump frames all custom 25 run.dump id type x y z
dump_modify frames sort id
run {steps}
"""
    with contextlib.chdir(folder):
        uqpot.pretrained("Si").save("si.uqpot")
        lmp(setup(bulk("Si", a=5.48, cubic=True).repeat(2), ["Si"]) + script)
    return folder / "run.dump"


@pytest.fixture(scope="module")
def silicon():
    return uqpot.pretrained("Si")


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    return dump_of(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def frames(dump):
    return read(dump, ":", specorder=["Si"])


def volume(atoms):
    return atoms.get_volume() / len(atoms)


def test_a_dump_gives_the_mean_with_both_errors(silicon, dump, frames):
    found = uqpot.average(silicon, dump, volume, temperature=KELVIN)
    assert (found.trusted, found.reason, found.n_frames) == (True, "", len(frames))
    assert found.value == pytest.approx(np.mean([*map(volume, frames)]))
    assert found.sigma == pytest.approx(np.hypot(found.sigma_model, found.sigma_sampling))
    blocks = [np.mean([*map(volume, frames[k : k + 30])]) for k in range(0, 480, 30)]
    assert 0.4 < found.sigma_sampling / (np.std(blocks, ddof=1) / 4) < 2.5
    assert 0 < found.sigma_model < 0.01 * found.value
    assert [len(each) for each in found.frames] == [64] * 4


def test_reweighting_foresees_a_members_own_run(silicon, frames):
    """The member is the model under a pressure of 0.5 GPa, whose effect is -V P / B."""
    from uqpot.properties.dynamics.reweighting import averaged

    volumes = np.array([each.get_volume() for each in frames])
    found = averaged(volumes, 0.5 * units.GPa * volumes[:, None]).estimate(KELVIN, 1.0)
    assert 85 / 2 < -0.5 * found.value[0] / found.shifts[0, 0] < 85 * 2


def test_a_function_of_the_potential_changes_with_each_member(silicon, frames):
    some, twin = frames[::8], uqpot.Calculator(silicon, member=1)
    for atoms in some:
        atoms.info["energy"] = silicon.predict(atoms, ["energy"])["energy"]
    asked = uqpot.average(
        silicon, some, lambda a: [[a.get_potential_energy(), a.info["energy"]]], KELVIN
    )
    assert asked.value.shape == asked.sigma_model.shape == (1, 2)
    assert_allclose(asked.value, np.mean([each.info["energy"] for each in some]))
    offset = np.mean([twin.get_potential_energy(each) - each.info["energy"] for each in some])
    assert abs(offset) > 0 and asked.sigma_model[0, 0] != pytest.approx(asked.sigma_model[0, 1])


def test_frames_of_another_temperature_are_not_reweighted(silicon, frames):
    found = uqpot.average(silicon, frames[::3], volume, 400)
    assert not found.trusted
    assert float(found.reason.split(" K")[0].split()[-1]) == pytest.approx(KELVIN, rel=0.1)


def test_a_drift_is_not_trusted(silicon, tmp_path):
    found = uqpot.average(silicon, dump_of(tmp_path, heating=300, steps=3000), volume, 600)
    assert (found.trusted, "drifts" in found.reason) == (False, True)


def test_frames_outside_the_data_are_not_trusted(silicon, frames):
    squeezed = [each.copy() for each in frames[:40]]
    for atoms in squeezed[30:]:
        atoms.set_cell(0.85 * atoms.cell, scale_atoms=True)
    found = uqpot.average(silicon, iter(squeezed), volume, KELVIN)
    assert not found.trusted and found.reason.startswith("Si ")
    assert max(map(volume, found.frames)) < 14


def test_skip_and_every_choose_the_frames(silicon, dump, frames):
    found = uqpot.average(silicon, dump, volume, KELVIN, every=40, skip=3)
    assert found.value == pytest.approx(np.mean([*map(volume, frames[120::40])]))
    assert (found.trusted, found.reason) == (False, "10 frames are too few to tell either error")


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (volume, {"temperature": 0}, "above 0 K"),
        (volume, {"temperature": "hot"}, "above 0 K"),
        (volume, {"skip": 3}, "0 are left"),
        (volume, {"skip": -1}, "skip must be"),
        (3, {}, "needs a function"),
        (lambda a: None, {}, "frame 0: the function must always return"),
        (lambda a: np.nan, {}, "not finite"),
        (lambda a: a.positions[a.positions[:, 0] > a.positions[0, 0]], {}, "of one shape"),
    ],
)
def test_wrong_input_is_named(silicon, frames, function, options, message):
    with pytest.raises(uqpot.InputError, match=message):
        uqpot.average(silicon, frames[:30:10], function, **{"temperature": KELVIN} | options)
