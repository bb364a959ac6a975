"""Imported potentials against n2p2's own results."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import read
from numpy.testing import assert_allclose
from support.formats.n2p2 import CENTRED, COMPACT, FUNCTIONS, SCALED, WEIGHTED, write_potential
from support.lammps import dump, dumped, lmp, setup
from support.structures import alloy

import uqpot

VARIANTS = [
    *({"cutoff_type": f"{kind} 0.2"} for kind in range(9)),
    *({"global_activation_short": letters} for letters in ("s r l", "g c l", "S e l", "h l t")),
    {SCALED: ""},
    {CENTRED: ""},
    {SCALED: "", CENTRED: ""},
    {f"{SCALED}_sigma": ""},
    {f"{SCALED}_sigma": "", CENTRED: ""},
    {"normalize_nodes": ""},
    {"mean_energy": "-2.5", "conv_energy": "3.0", "conv_length": "1.7", SCALED: ""},
    {"atom_energy": "Cu -40.5"},
]


@pytest.fixture(scope="session")
def nnp_predict():
    program = Path(os.environ.get("UQPOT_PEER_LMP", "lmp")).with_name("nnp-predict")
    if not shutil.which(program):
        pytest.skip("UQPOT_PEER_LMP does not name an lmp with nnp-predict beside it")
    return program


@pytest.mark.parametrize(
    ("changes", "functions"),
    [
        *(pytest.param(changes, FUNCTIONS, id=str(changes)) for changes in VARIANTS),
        pytest.param({"nn_type": "0"}, COMPACT, id="compact"),
        pytest.param(VARIANTS[-2], COMPACT, id="compact, normalised"),
        pytest.param({f"{SCALED}_sigma": "", "scale_max_short": "-0.49"}, WEIGHTED, id="weighted"),
    ],
)
def test_every_option_gives_what_n2p2_gives(nnp_predict, tmp_path, changes, functions):
    atoms = alloy(30)
    rows = [f"lattice {x} {y} {z}" for x, y, z in atoms.cell]
    rows += [f"atom {a.x} {a.y} {a.z} {a.symbol} 0 0 0 0 0" for a in atoms]
    (tmp_path / "input.data").write_text("\n".join(["begin", *rows, "energy 0", "end\n"]))
    model = uqpot.import_n2p2(write_potential(tmp_path, changes, functions), "angstrom-ev")
    subprocess.run([nnp_predict, "0"], cwd=tmp_path, check=True, capture_output=True)
    text, out = (tmp_path / "output.data").read_text(), model.predict(atoms)
    forces = [line.split()[-3:] for line in text.splitlines() if line.startswith("atom")]
    assert out["energy"] == pytest.approx(float(re.search(r"energy +(\S+)", text)[1]), abs=1e-9)
    assert_allclose(out["forces"], np.array(forces, dtype=float), atol=1e-9)


@pytest.mark.parametrize("name", ["Si-zuo", "Mo-zuo", "Li-zuo", "Cu-zuo", "H2O"])
def test_published_potentials_reproduce_hdnnp(data, name, instruction_set):
    model = uqpot.import_n2p2(data / "peers/n2p2" / name, "bohr-hartree")
    mixed = uqpot.Calculator(model, "mixed")
    for frame in read(data / "peers/n2p2" / name / "expected.extxyz", ":"):
        out = model.predict(frame)
        assert out["energy"] == pytest.approx(frame.get_potential_energy(), abs=1e-6 * len(frame))
        assert_allclose(out["forces"], frame.get_forces(), rtol=0, atol=1e-6)
        assert_allclose(out["stress"], frame.get_stress(), rtol=0, atol=1e-6)
        assert_allclose(mixed.get_forces(frame), frame.get_forces(), rtol=0, atol=1e-3)


def test_a_compact_potential_takes_sigma(tmp_path):
    plain = uqpot.import_n2p2(write_potential(tmp_path, {}, COMPACT), "angstrom-ev")
    frames = [alloy(seed) for seed in range(24)]
    for seed, (atoms, out) in enumerate(zip(frames, plain.predict_many(frames), strict=True)):
        noise = np.random.default_rng(seed).normal(0, 0.01, (len(atoms) + 1, 3))
        labels = {"energy": out["energy"] + noise[0, 0], "forces": out["forces"] + noise[1:]}
        atoms.calc = SinglePointCalculator(atoms, **labels)
    model = uqpot.calibrate(plain, frames[:12], valid=frames[12:])
    assert model.descriptor == plain.descriptor
    assert 0.9 < uqpot.evaluate(model, frames[12:])["all"]["forces"]["coverage"] < 0.99


def test_files_from_another_editor_give_the_same_model(tmp_path):
    clean = uqpot.import_n2p2(write_potential(tmp_path, {SCALED: ""}), "angstrom-ev")
    for path in tmp_path.iterdir():
        text = path.read_text().replace(" ", "\t").replace("\n", "  # Å\r\n\r\n")
        path.write_text(text.replace("elements", "ELEMENTS"), encoding="utf-8-sig")
    assert uqpot.import_n2p2(tmp_path, "angstrom-ev").content == clean.content


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nnp_type": "4G-HDNNP"}, "only short-range"),
        ({"nn_type": "1"}, "only short-range"),
        ({"nnp_gen": "3"}, "only short-range"),
        ({"symfunction_short": "Cu 1 Cu 4"}, "function type 1 is not supported"),
        ({"symfunction_short": "Cu 20 Cu 0 4 p5"}, "the compact subtypes are"),
        ({"symfunction_short": "Cu 20 Cu 4 3 p2"}, "must start below its cutoff"),
        ({"symfunction_short": "Cu 25 0 4 -10 90 p2"}, "must be centred there"),
        ({"symfunction_short": "Cu 2 Ag 0.1 0 4"}, "names an element"),
        ({"symfunction_short": "Cu 2 Cu 0,1 0 4"}, "'0,1' is not a finite number"),
        ({"element_nodes_short": "Cu 4 4"}, "element_nodes_short"),
        ({"global_nodes_short": "4 4"}, "has 59 rows, but input.nn calls for 65 weights"),
        ({"global_activation_short": "t x l"}, "the activations are"),
        ({"cutoff_type": "9"}, "from 0 to 8"),
        ({"mean_energy": "1"}, "needs all of"),
    ],
)
def test_anything_else_is_refused_by_name(tmp_path, changes, cause):
    with pytest.raises(uqpot.InputError, match=cause):
        uqpot.import_n2p2(write_potential(tmp_path, changes), "angstrom-ev")


def test_calibrate_adds_sigma_and_changes_no_force(data, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = data / "peers/n2p2/Cu-zuo"
    assert cli("import-n2p2", folder, "--units", "bohr-hartree", "-o", "plain.uqpot")[0] == 0
    plain, test = uqpot.load("plain.uqpot"), read(data / "mlearn/Cu-test.extxyz", ":")
    with pytest.raises(uqpot.InputError, match="uqpot calibrate"):
        plain.predict(test[0], ["force_sigma"])

    frames = read(data / "mlearn/Cu-train.extxyz", ":")
    model = uqpot.calibrate(plain, frames[::3], valid=frames[1::9])
    wanted = ["energy", "forces", "stress"]  # The same on both sides, so that one kernel runs.
    before, after = plain.predict(test[0], wanted), model.predict(test[0], wanted)
    for name in wanted:
        assert np.array_equal(after[name], before[name])
    forces = uqpot.evaluate(model, test)["all"]["forces"]
    assert 0.92 < forces["coverage"] < 0.98
    assert forces["spearman"] > 0.6
    squeezed = test[0].copy()
    squeezed.set_cell(0.8 * squeezed.cell.array, scale_atoms=True)
    usual = np.median(model.predict(test[0])["novelty"])
    assert model.predict(squeezed)["novelty"].min() > 2 > usual

    model.save("m.uqpot")
    atoms = alloy(31, (2, 2, 2), strain=0)
    atoms.numbers[:] = 29
    pair = "pair_style uqpot precision double\npair_coeff * * m.uqpot Cu\n"
    lmp(setup(atoms, ["Cu"]) + pair + "compute s all uqpot/atom force_sigma\nrun 0\n" + dump("c_s"))
    assert_allclose(dumped()[:, 0], model.predict(atoms)["force_sigma"], atol=1e-9)


def test_input_data_alone_calibrates_on_leave_out_residuals_and_says_so(data):
    plain = uqpot.import_n2p2(data / "peers/n2p2/H2O", "bohr-hartree")
    with pytest.warns(uqpot.UqpotWarning) as said:
        model = uqpot.calibrate(plain, data / "formats/n2p2-water.data")
    assert any("σ may be too small" in str(warning.message) for warning in said)
    assert "leave-out" in model.info["calibration"]["source"]
    assert (
        uqpot.evaluate(model, data / "formats/n2p2-water.data")["all"]["forces"]["coverage"] > 0.8
    )
    with pytest.raises(uqpot.InputError, match="Check the units"):
        uqpot.calibrate(plain, data / "formats/n2p2-water.data", units="angstrom-ev")
