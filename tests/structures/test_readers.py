import gzip
import lzma

import numpy as np
import pytest
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.db import connect
from ase.io import write
from numpy.testing import assert_allclose
from support.structures import alloy, alloy_frames

from uqpot import InputError, UqpotWarning
from uqpot.structures.labels import LabelKeys
from uqpot.structures.readers import read_frames

FRAMES = alloy_frames(3)


@pytest.fixture
def text(tmp_path):
    write(tmp_path / "clean.extxyz", FRAMES)
    return (tmp_path / "clean.extxyz").read_text()


@pytest.fixture
def read(tmp_path):
    def parse(content, **keys):
        (tmp_path / "data@1.xyz").write_bytes(content.encode())
        return read_frames(tmp_path / "data@1.xyz", LabelKeys(**keys))

    return parse


def assert_same(frames):
    assert len(frames) == len(FRAMES)
    for frame, atoms in zip(frames, FRAMES, strict=True):
        assert frame.energy == pytest.approx(atoms.get_potential_energy())
        assert_allclose(frame.forces, atoms.get_forces(), atol=1e-7)
        assert_allclose(frame.stress, atoms.get_stress(), atol=1e-9)
        assert_allclose(frame.atoms.cell, atoms.cell)
        assert frame.atoms.pbc.all()
        assert frame.group() == atoms.info["config_type"]


@pytest.mark.parametrize(
    "changes",
    [
        {"\n": "\r\n"},
        {"\n8\n": "\n\n8\n"},
        {"energy=": "REF_energy=", "forces:": "REF_forces:", "stress=": "REF_stress="},
        {
            "energy=": "Energy=",
            "forces:": "force:",
            "stress=": "Stress=",
            "config_type": "Config_Type",
        },
        {"energy=": "dft_energy=", "forces:": "dft_forces:"},
        {"Lattice=": "lattice=", "Properties=": "properties=", "pbc=": "PBC="},
    ],
)
def test_a_file_as_saved_elsewhere_reads_the_same(text, read, changes):
    for old, new in changes.items():
        text = text.replace(old, new)
    assert_same(read("\ufeff" + text + "\n\n"))


def test_other_containers(text, tmp_path):
    (tmp_path / "a.extxyz.gz").write_bytes(gzip.compress(text.encode()))
    write(tmp_path / "a.traj", FRAMES)
    assert_same(read_frames(tmp_path / "a.extxyz.gz"))
    assert_same(read_frames([str(tmp_path / "a.traj")]))


def test_a_virial_gives_the_same_stress():
    frames = [atoms.copy() for atoms in FRAMES]
    for frame, atoms in zip(frames, FRAMES, strict=True):
        frame.info["energy"], frame.arrays["forces"] = (
            atoms.get_potential_energy(),
            atoms.get_forces(),
        )
        frame.info["virial"] = -atoms.get_stress(voigt=False) * atoms.get_volume()
    assert_same(read_frames(frames))


def test_an_unusual_key_is_listed_and_can_be_named(text, read):
    text = text.replace("energy=", "e_pbe=")
    with pytest.raises(InputError, match=r"No frame has energy.*e_pbe.*--energy-key"):
        read(text)
    assert_same(read(text, energy="e_pbe"))


def test_keys_that_disagree_ask_which(text, read):
    text = text.replace("energy=", "energy=1.5 REF_energy=")
    with pytest.raises(InputError, match="'energy' and 'REF_energy' disagree"):
        read(text)
    assert_same(read(text, energy="REF_energy"))


def test_free_energy_is_preferred_and_said_so(text, read):
    with pytest.warns(UqpotWarning, match="Using free_energy"):
        assert_same(read(text.replace("energy=", "energy=1.5 free_energy=")))


def test_forces_on_fixed_atoms_are_as_computed():
    frames = alloy_frames(3)
    frames[0].set_constraint(FixAtoms([0, 1]))
    assert_same(read_frames(frames))


def test_a_shared_calculator_does_not_label_other_frames():
    frames, calculator = [alloy(0), alloy(1)], EMT()
    for atoms in frames:
        atoms.calc = calculator
        atoms.get_forces()
    with pytest.raises(
        InputError, match=r"frame 0 has no energy and no forces.*no results for these"
    ):
        read_frames(frames)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:-200], "frame 2: the file ends"),
        (lambda text: text[:-5], "frame 2: .*cut short"),
        (lambda text: text.replace("energy=", "energy=nan e=", 1), "frame 0: 'energy' holds NaN"),
        (lambda text: text.replace("8\n", "7\n", 1), "frame 1: expected a count of atoms"),
        (lambda text: "", "no structures"),
    ],
)
def test_a_damaged_file_is_named(text, read, spoil, cause):
    with pytest.raises(InputError, match=cause):
        read(spoil(text))


def test_n2p2_data_needs_units_and_matches_its_potential(data):
    path = data / "formats/n2p2-water.data"
    with pytest.raises(InputError, match="--units"):
        read_frames(path)
    first = read_frames(path, units="bohr-hartree")[0]
    assert first.atoms.cell[0, 0] == pytest.approx(24.623508 * 0.5291772, rel=1e-6)
    assert_allclose(
        first.forces[0], 51.42207 * np.array([-0.006530137, -0.002852459, -0.027992554]), rtol=1e-6
    )


def test_a_database_and_other_compressions(text, tmp_path):
    with connect(tmp_path / "a.db") as database:
        for atoms in FRAMES:
            database.write(atoms, config_type=atoms.info["config_type"])
    (tmp_path / "a.xyz.xz").write_bytes(lzma.compress(text.encode()))
    assert_same(read_frames(tmp_path / "a.xyz.xz"))
    assert_same(read_frames(tmp_path / "a.db"))


def test_folders_and_patterns_come_in_natural_order(tmp_path):
    for name, atoms in zip(("2", "10", "deeper/1"), FRAMES, strict=True):
        (tmp_path / "run [a]" / name).parent.mkdir(exist_ok=True)
        write(tmp_path / "run [a]" / f"{name}.extxyz", atoms)
    (tmp_path / "run [a]/.2.extxyz").write_text("an editor's copy")
    assert_same(read_frames(tmp_path / "run [a]"))
    assert_same(read_frames(tmp_path / "run*/**/*.extxyz"))
    (tmp_path / "run [a]/notes.txt").write_text("")
    with pytest.warns(UqpotWarning, match="Passing over 1 file.*notes.txt"):
        assert_same(read_frames(tmp_path / "run [a]"))


@pytest.mark.parametrize(
    ("name", "formula", "energy", "force"),
    [
        ("fitsnap-Ta-liquid.xyz", "Ta100", -1105.601723, -0.335192),
        ("kliff-MoS2.xyz", "Mo96S192", -5.302666, -0.425324),
        ("kliff-SiC.xyz", "C5Si59", -272.98168, 0.15136),
    ],
)
def test_other_tools_xyz(data, name, formula, energy, force):
    frame = read_frames(data / "formats" / name)[0]
    assert (frame.atoms.get_chemical_formula(), frame.energy) == (formula, energy)
    assert frame.forces[0, 0] == force
    assert frame.atoms.pbc.all()


def test_mlearn_json_equals_its_extxyz(data):
    converted = {f.energy: f for f in read_frames(data / "mlearn/Mo-test.extxyz")}
    for frame in read_frames(data / "formats/mlearn-Mo-test.json"):
        twin = converted[min(converted, key=lambda energy: abs(energy - frame.energy))]
        assert (frame.energy, frame.group()) == (pytest.approx(twin.energy), twin.group())
        assert_allclose(frame.forces, twin.forces, atol=1e-6)
        assert_allclose(frame.atoms.positions, twin.atoms.positions, atol=1e-6)
