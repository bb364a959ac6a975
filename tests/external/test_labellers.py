"""Real Quantum ESPRESSO, CP2K, xtb and SevenNet."""

import re
import subprocess
from pathlib import Path

import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.constraints import FixAtoms
from ase.io import read, write
from numpy.testing import assert_allclose
from support.campaigns import CLOSE_FIT, NO_LIMITS, trained_on

import uqpot
from uqpot.active.labelling.labeller import Labeller

# With so few k-points, cold smearing can leave pw.x without a Fermi level in the gap.
QUICK = {"ecutwfc": 14, "ecutrho": 80, "kspacing": 1.1, "conv_thr": "1e-8", "smearing": "gauss"}
BARE = NO_LIMITS | {"data": None, "budget": 12, "batch": 6, "temperatures": 500}
BARE |= {"train": CLOSE_FIT}


@pytest.fixture
def label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name, atoms, **options: Labeller(
        name, options, tmp_path, tuple(set(atoms.symbols))
    ).function()(atoms)


def assert_forces_are_the_slope(label, name, atoms, **options):
    moved, first = atoms.copy(), label(name, atoms, **options)
    moved.positions[1, 2] += 0.01
    second = label(name, moved, **options)
    mean = (first.forces[1, 2] + second.forces[1, 2]) / 2
    assert abs(mean) > 0.2 and (first.energy - second.energy) / 0.01 == pytest.approx(mean, 0.05)
    return first


def test_a_bare_crystal_and_espresso_give_a_model(campaign):
    write("start.extxyz", bulk("Si"))
    outcome = campaign.learn(labeller="espresso", labeller_options=QUICK, cell_width=0, **BARE)
    assert (outcome.n_labels, trained_on(outcome.model)) == (12, 12)
    labelled, by_ase = read("run/labels/001-005.extxyz"), read("run/work/001-005/espresso.pwo")
    assert_allclose(labelled.get_forces(), by_ase.get_forces(), atol=1e-6)
    assert_allclose(labelled.get_stress(), by_ase.get_stress(), atol=1e-6)
    picks = sorted(Path("run/labels").glob("001*"))
    before, after = (
        uqpot.evaluate(each, picks)["all"]["forces"]["rmse"]
        for each in ("run/rounds/001/model.uqpot", outcome.model)
    )
    assert after < before


def test_espressos_unconverged_scf_is_no_label(label):
    atoms = bulk("Si")
    atoms.positions[1, 2] += 0.1
    assert_forces_are_the_slope(label, "espresso", atoms, **QUICK)
    with pytest.raises(uqpot.InputError, match="SCF did not converge"):
        label("espresso", atoms, electron_maxstep=2, **QUICK)


def test_iron_without_starting_moments_is_ferromagnetic(label):
    iron = bulk("Fe")
    iron.set_initial_magnetic_moments(None)
    label("espresso", iron, ecutwfc=35, ecutrho=280, kspacing=0.7, conv_thr=1e-4)
    moments = re.findall(r"total magnetization *= *(\S+)", Path("espresso.pwo").read_text())
    assert float(moments[-1]) == pytest.approx(2.2, abs=0.4)


def test_the_inputs_of_a_hand_off_run_as_they_are(campaign):
    write("start.extxyz", bulk("Si"))
    options = BARE | {"labeller": "folder", "inputs": "espresso", "labeller_options": QUICK}
    campaign.learn(cell_width=0, **options)
    subprocess.run("pw.x -in espresso.pwi >pw.out", shell=True, cwd="run/to-label/000-003")
    assert campaign.learn(cell_width=0, **options).status == "waiting for labels"
    assert [path.name for path in Path("run/labels").iterdir()] == ["000-003.extxyz"]


def test_cp2k_labels_and_says_when_its_scf_is_stuck(label):
    atoms = bulk("Si")
    atoms.positions[1, 2] += 0.1
    atoms.set_constraint(FixAtoms([1]))
    options = {"command": "cp2k_shell", "basis_set": "SZV-MOLOPT-SR-GTH", "cutoff": 1500}
    found = assert_forces_are_the_slope(label, "cp2k", atoms, kspacing=0.6, **options)
    plane_waves = label("espresso", atoms, **QUICK | {"kspacing": 0.35})
    # The minimal basis is a quarter off. At Γ alone, the force is nearly three times too large.
    assert found.forces[1, 2] == pytest.approx(plane_waves.forces[1, 2], rel=0.3)
    assert found.stress is not None
    with pytest.raises(uqpot.InputError, match="SCF did not converge"):
        label("cp2k", atoms, max_scf=2, kpts=[1, 1, 1], **options)


def test_cp2k_starts_each_atom_from_its_own_moment(label):
    """Two far hydrogen atoms keep opposite spins only if they begin with them."""
    atoms = Atoms("H2", [[0, 0, 0], [0, 0, 3]], cell=[6] * 3, pbc=True)
    options = {"command": "cp2k_shell", "basis_set": "SZV-MOLOPT-SR-GTH", "cutoff": 1500}
    paired = label("cp2k", atoms, kpts=[1, 1, 1], **options).energy
    atoms.set_initial_magnetic_moments([1, -1])
    assert label("cp2k", atoms, kpts=[1, 1, 1], **options).energy < paired - 1


def test_xtb_labels_a_charged_molecule(campaign):
    from tblite.ase import TBLite

    ion = molecule("CH3O")
    ion.info["charge"] = -1
    ion.set_initial_magnetic_moments(None)
    write("start.extxyz", ion)
    outcome = campaign.learn(labeller="xtb", labeller_options={}, timestep=0.5, **BARE)
    assert trained_on(outcome.model) == 12
    atoms = read("run/labels/001-005.extxyz")
    assert_allclose(atoms.get_forces(), TBLite(charge=-1).get_forces(atoms), atol=1e-4)


def test_sevennet_labels_a_compound(label):
    atoms = bulk("MgO", "rocksalt", 4.25)
    atoms.positions[1, 2] += 0.1
    assert assert_forces_are_the_slope(label, "sevennet", atoms).stress is not None
