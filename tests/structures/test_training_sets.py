import pickle
import shlex
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from support.formats import outputs
from support.formats.outputs import STEPS, assert_same, read

from uqpot import InputError


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_system(name, *sets):
    for k, arrays in enumerate(sets):
        Path(name, f"set.{k:03}").mkdir(parents=True)
        for key, values in arrays.items():
            np.save(f"{name}/set.{k:03}/{key}", values)
    Path(name, "type.raw").write_text("1\n1\n0\n")
    Path(name, "type_map.raw").write_text("O\nLi\n")


def test_deepmd_systems_of_sets_and_of_raw_text():
    write_system("a", outputs.deepmd_arrays(STEPS[:1]), outputs.deepmd_arrays(STEPS[1:3]))
    Path("b").mkdir()
    write_system("b")
    for name, values in outputs.deepmd_arrays(STEPS[3:]).items():
        np.savetxt(f"a/{name}.raw", values)
        np.savetxt(f"b/{name}.raw", values)
    frames, said = read(".")
    assert_same(frames, STEPS)
    assert not said


def test_deepmd_mixed_types_clusters_and_unused_arrays():
    arrays = outputs.deepmd_arrays(STEPS[:2])
    del arrays["box"]
    write_system("a", arrays | {"real_atom_types": [[0, 0, 1], [1, -1, 1]], "fparam": [1, 2]})
    with pytest.raises(InputError, match=r"'box' is missing from set\.000"):
        read("a")
    Path("a/nopbc").touch()
    frames, said = read("a")
    assert [str(frame.atoms.symbols) for frame in frames] == ["O2Li", "Li2"]
    assert (frames[1].forces == STEPS[1].arrays["forces"][::2]).all()
    assert not frames[0].atoms.pbc.any()
    assert "not used: fparam" in said


def test_deepmd_hdf5():
    with h5py.File("a.hdf5", "w") as file:
        file["Li2O/type.raw"], file["Li2O/type_map.raw"] = [1, 1, 0], np.array(["O", "Li"], "S")
        file.update({f"Li2O/set.000/{k}.npy": v for k, v in outputs.deepmd_arrays(STEPS).items()})
    assert_same(read("a.hdf5")[0], STEPS)


def test_mtp_types_are_named_and_never_guessed():
    Path("a.cfg").write_text(outputs.mtp(STEPS))
    for types in (None, ["Li"] * 100):
        with pytest.raises(InputError, match=r"a\.cfg.*MLIP.*type_map\.raw"):
            read("a.cfg", types=types)
    assert_same(read("a.cfg", types=["O", "Li"])[0], STEPS)
    Path("type_map.raw").write_text("O Li")
    frames, said = read(".")
    assert_same(frames, STEPS)
    assert not said


def test_fitsnap_stress_follows_its_style_and_groups_its_folder():
    Path("melt").mkdir()
    Path("melt/1.json").write_text(outputs.fitsnap(STEPS[0]))
    Path("melt/2.json").write_text(outputs.fitsnap(STEPS[1], "kB", outputs.KBAR))
    frames, _ = read(".")
    assert_same(frames, STEPS[:2])
    assert frames[0].group() == "melt"


def test_gpumds_spelling():
    text = ""
    for atoms in STEPS:
        virial = outputs.pressures(atoms) * atoms.get_volume()
        cell, virial = (" ".join(map(str, np.ravel(each))) for each in (atoms.cell, virial))
        text += f'3\nENERGY = {atoms.info["energy"]} LATTICE=" {cell} " Virial="{virial}" '
        text += "PROPERTIES=SPECIES:s:1:POS:r:3:FORCE:r:3\n"
        for atom, force in zip(atoms, atoms.arrays["forces"], strict=True):
            text += outputs.rows([[*atom.position, *force]], before=atom.symbol)
    Path("train.xyz").write_text(text)
    assert_same(read("train.xyz")[0], STEPS)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("loaded"),)


def test_no_pickle_is_loaded():
    Path("a.xyz").write_bytes(pickle.dumps(Trap()))
    write_system("a", outputs.deepmd_arrays(STEPS) | {"energy": np.array([Trap()])})
    for source in ("a.xyz", "a"):
        with pytest.raises(InputError, match=r"pickle.*convert"):
            read(source)
    assert not Path("loaded").exists()


def test_the_line_that_converts_a_pickle_works():
    frames = [atoms.copy() for atoms in STEPS]
    for frame in frames:
        del frame.info["stress"]
    Path("my set.pkl").write_bytes(pickle.dumps(frames))
    with pytest.raises(InputError) as refusal:
        read(".")
    line = shlex.split(str(refusal.value).splitlines()[1])
    subprocess.run([sys.executable, *line[1:]], check=True)
    assert_same(read("data.extxyz")[0], STEPS, stress=False)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.bin", "0 1 2", "no known format. uqpot reads"),
        ("a.cif", "data_x\n_cell_length_a ?\nloop_\n_a\n_b\n1", "CIF syntax"),
        ("a.json", '{"model": 1}', "not FitSNAP's"),
        ("a.json", outputs.fitsnap(STEPS[0])[:-9], "not valid JSON at line"),
        ("a.json", outputs.fitsnap(STEPS[0], "psi"), "StressStyle is 'psi'"),
        ("a.cfg", outputs.mtp(STEPS)[:200], "ends before this configuration's END_CFG"),
        ("a.xyz", "1\n\nSi 0 0 1,5\n", "'1,5' stands where a number belongs"),
        ("a.xyz", "1\n\nQq 0 0 0\n", "'Qq' is an unknown element"),
    ],
    ids=range(8),
)
def test_a_fault_is_put_into_words(name, text, cause):
    Path(name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*({cause})"):
        read(name)
