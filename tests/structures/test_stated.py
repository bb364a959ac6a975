"""What a file states is used, or named in a warning."""

import re
from pathlib import Path

import numpy as np
import pytest
from ase import units
from ase.db import connect
from ase.io import write
from support.formats import outputs
from support.formats.outputs import STEPS, assert_same, read

from uqpot import InputError
from uqpot.potentials.data.batches import Batcher
from uqpot.potentials.data.functions import choose_functions
from uqpot.structures.labels import LabelKeys, fingerprint_of
from uqpot.structures.readers import read_structures


@pytest.fixture
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return outputs.extxyz(Path("a.xyz"), STEPS)


def parse(text, **options):
    Path("a.xyz").write_text(text)
    return read("a.xyz", **options)


def stating(text, words, count=-1):
    return text.replace("Lattice=", f"{words} Lattice=", count)


@pytest.mark.parametrize(
    "words",
    ['note=""', "note=", "note=''", "note = ", "Ann's run", 'a="x\\" y" b={}', "units=metal"],
)
def test_no_value_swallows_the_cell(text, words):
    frames, said = parse(stating(text, words).replace(' pbc="T T T"', ""))
    assert_same(frames, STEPS)
    assert not said


def test_fortran_exponents(text):
    fortran = re.sub(r"-?\d+\.\d+(e-\d+)?", lambda x: f"{float(x[0]):.9E}".replace("E", "D"), text)
    assert_same(parse(fortran)[0], STEPS)


@pytest.mark.parametrize("name", ["001", "0.10", "1e3", "F", "1 1 0", "1d0"])
def test_a_group_stays_text(text, name):
    assert parse(stating(text, f'Config_type="{name}"'))[0][0].group() == name


@pytest.mark.parametrize("key", ["cell", "Box", "lattice_vectors"])
def test_a_cell_under_another_key(text, key):
    assert_same(parse(text.replace("Lattice", key).replace(' pbc="T T T"', ""))[0], STEPS)


def test_a_cell_given_apart(text):
    bare = re.sub(r'Lattice=".*?"| pbc=".*?"', "", "".join(text.splitlines(True)[:5]))
    vectors = "".join(outputs.rows([v], before=f"VEC{k}") for k, v in enumerate(STEPS[0].cell, 1))
    assert_same(parse(2 * (bare + vectors))[0], STEPS[:1] * 2)
    with pytest.raises(InputError, match="has a stress and no cell"):
        parse(bare)
    with pytest.raises(InputError, match="looks like a cell"):
        parse(bare.replace("Prop", "CELL(abcABC): 4 5 6 Prop"))
    Path("a.cell").write_text("4 5 6")
    with pytest.raises(InputError, match=r"The cell in a\.cell"):
        parse(bare)
    cluster = re.sub(r'stress=".*?"', 'pbc="F F F"', bare)
    assert not parse(cluster)[0][0].atoms.pbc.any()


def test_stated_units_are_converted_once(text):
    frames = [atoms.copy() for atoms in STEPS]
    for frame in frames:
        frame.set_cell(frame.cell / units.Bohr, scale_atoms=True)
        frame.arrays["forces"] *= units.Bohr / units.Hartree
        frame.info = {
            "energy": frame.info["energy"] / units.Hartree,
            "stress": frame.info["stress"] / units.GPa,
        } | {"energy_unit": "Ha", "length_units": "Bohr", "stress_unit": "GPa"}
    outputs.extxyz(Path("a.xyz"), frames)
    for source, option in ((frames, None), (frames, "gpa"), (["a.xyz"], None)):
        found, said = read(*source, keys=LabelKeys(stress_unit=option))
        assert_same(found, STEPS)
        assert "Following energy_unit=Ha" in said


def in_units(energy, length, forces=None):
    """Without a stress."""
    frames = [atoms.copy() for atoms in STEPS]
    for frame in frames:
        frame.set_cell(frame.cell / length, scale_atoms=True)
        frame.arrays["forces"] /= forces or energy / length
        frame.info = {"energy": frame.info["energy"] / energy}
    return frames


KCAL = units.kcal / units.mol
ATOMIC = units.Hartree, units.Bohr


@pytest.mark.parametrize(
    ("words", "sizes"),
    [
        ("units=atomic", ATOMIC),
        ("Units=a.u.", ATOMIC),
        ("all in atomic units", ATOMIC),
        ("Hartree Bohr", ATOMIC),
        ('units="Ry, Bohr"', (units.Ry, units.Bohr)),
        ("units=real", (KCAL, 1)),
        ('units="energy:kJ/mol length:nm"', (units.kJ / units.mol, 10)),
        ('energy_unit=kcal/mol force_units="kcal mol^-1 A^-1"', (KCAL, 1)),
        ('energy_unit=kcal/mol force_units="kcal/(mol*Angstrom)"', (KCAL, 1)),
        ("energies in Hartree, forces in Hartree/Bohr", (units.Hartree, 1, ATOMIC[0] / ATOMIC[1])),
        ('note="positions, forces and energy in atomic units"', ATOMIC),
        ("positions{bohr} energy[Ha]", ATOMIC),
        ("Hartree Fock run formula_units=4 units=2", (1, 1)),
    ],
)
def test_units_in_any_words_are_used_and_used_up(text, words, sizes):
    write("a.xyz", in_units(*sizes))
    frames, _ = parse(stating(Path("a.xyz").read_text(), words))
    assert_same(frames, STEPS, stress=False)
    write("again.xyz", [frame.atoms for frame in frames])
    assert_same(read("again.xyz")[0], STEPS, stress=False)


def test_units_in_the_names_of_a_key_and_a_column(text):
    write("a.xyz", in_units(units.Hartree, 1, units.Ry / units.Bohr))
    text = Path("a.xyz").read_text().replace("energy=", "energy(Ha)=")
    assert_same(parse(text.replace(":forces:", ":forces[Ry/Bohr]:"))[0], STEPS, stress=False)


def test_each_method_has_its_own_units():
    frames = [atoms.copy() for atoms in STEPS]
    for frame in frames:
        frame.arrays["cc_forces"] = frame.arrays["forces"] / KCAL
        frame.info |= {"cc_energy": frame.info["energy"] / KCAL, "U0": frame.info["energy"] * 1e3}
        frame.info |= {"cc_energy_unit": "kcal/mol", "cc_forces_unit": "kcal/mol/A"}
        frame.info["U0_unit"] = "meV"
    for keys in (LabelKeys(), LabelKeys("cc_energy", "cc_forces"), LabelKeys("U0")):
        assert_same(read(*frames, keys=keys)[0], STEPS)


@pytest.mark.parametrize("name", ["a.db", "a.json"])
@pytest.mark.parametrize(
    "metadata",
    [
        {"_distance_unit": "Bohr", "_property_unit_dict": {"energy": "Ha", "forces": "Ha/Bohr"}},
        {"units": {"energy": units.Hartree, "positions": units.Bohr, "dipole": "Debye"}},
        {"about": {"units": "atomic"}},
        {"key_descriptions": {"energy": ["E", "", "Hartree"]}, "length": {"unit": "bohr"}},
    ],
)
def test_a_database_states_its_units(text, name, metadata):
    database = connect(name)
    for frame in in_units(*ATOMIC):
        database.write(frame, data={"energy": [frame.info["energy"]], **frame.arrays})
    database.metadata = metadata
    frames, said = read(name)
    assert_same(frames, STEPS, stress=False)
    assert "converted: positions and cell, energy, forces" in said


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("energy_unit=erg", "energy_unit=erg is no unit"),
        ("units=lj", "units=lj is no unit"),
        ("Hartree", "leaves open the unit of '(forces|stress)'"),
        ("forces_unit=Ha/Bohr stress_unit=GPa", "leaves open the unit of 'energy'"),
        ("energy_unit=Ha length_unit=Angstrom", "leaves open the unit of 'stress'"),
    ],
)
def test_labels_whose_unit_is_open_are_refused_and_their_structures_are_not(text, words, cause):
    with pytest.raises(InputError, match=f"a.xyz, frame 0.*{cause}"):
        parse(stating(text, words))
    assert len(list(read_structures("a.xyz"))) == len(STEPS)


def test_a_weight_that_is_not_used_is_named(text):
    frames, said = parse(stating(text, "eweight=3"))
    assert_same(frames, STEPS)
    assert "eweight" in said


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Lattice", "energy=1 Lattice", "'energy' is given twice"),
        ("Lattice", "weight=-1 Lattice", "'weight' is -1"),
        (":forces:R:3", ":forces:R:3:Z:I:1", "names 8 columns"),
        (":forces:R:3", "", "names 4 columns"),
        ("Lattice", "grid", "periodic, but it has no Lattice"),
    ],
)
def test_a_contradiction_is_refused(text, old, new, cause):
    with pytest.raises(InputError, match=f"a.xyz.*{cause}"):
        parse(text.replace(old, new))


def test_weights_multiply_and_zero_switches_off(text):
    plain = fingerprint_of(parse(text)[0])
    assert fingerprint_of(parse(stating(text, "Weight=1"))[0]) == plain
    weighted = stating(text, "config_weight=2 config_forces_weight=3 config_virials_weight=0")
    frames, said = parse(weighted)
    assert (frames[0].weights, said) == ((2, 6, 2), "")
    assert fingerprint_of(frames) != plain
    frames, said = parse(stating(text, "config_energy_weight=0", 1))
    assert (frames[0].energy, said) == (None, "")
    frames, said = parse(stating(text, "weight=0", 2))
    assert_same(frames, STEPS[2:])
    assert "2 frame(s) that have a weight of 0" in said


def test_each_label_is_fitted_with_its_own_weight():
    frames = [atoms.copy() for atoms in STEPS[:2]]
    frames[1].info |= {"weight": 4, "forces_weight": 9, "stress_weight": 0, "config_type": "a"}
    frames = read(*frames)[0]
    descriptor = choose_functions(frames, "default")
    batcher = Plain(descriptor=descriptor, reference_energies=np.zeros(2), group_weights={"a": 4})
    batch = batcher.batch(frames)
    assert batch.energy.known.tolist() == [1, 4]
    assert batch.forces.known[:, 0].tolist() == [1, 1, 1, 12, 12, 12]
    assert batch.stress.known[:, 0].tolist() == [1, 0]


class Plain(Batcher):
    def batch(self, frames, slopes=True):
        return self.labelled(frames)


@pytest.mark.parametrize("cell", ["", 'Lattice="0 0 0 0 0 0 0 0 0"', 'Lattice="9 0 0 0 9 0 0 0 9"'])
def test_isolated_atoms_need_no_cell_and_no_forces(text, cell):
    lone = f"1\n{cell} config_type=IsolatedAtom REF_energy=-0.3 config_weight=0\nLi 0 0 0\n"
    frames, said = parse(lone + text)
    assert (frames[0].energy, frames[0].group(), said) == (-0.3, "IsolatedAtom", "")
    assert frames[0].atoms.pbc.all() == ("9" in cell)
