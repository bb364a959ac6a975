"""The inputs that DFT codes are given, and what is made of their outputs. None of them is run."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from ase.build import bulk, molecule
from ase.io import read
from ase.io.espresso import read_fortran_namelist
from numpy.testing import assert_allclose
from support import outputs
from support.campaigns import Campaign
from support.outputs import AT_THE_LIMIT, STEPS, STUCK

import uqpot
from uqpot.active.labelling.labeller import Labeller

FILES = "Fe.pbe-spn.UPF", "f_pbe_v1.4.uspp.F.UPF", "O.pbe.UPF", "Os_pbe.UPF", "H.upf", "li_pbe.UPF"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VASP_PP_PATH", str(tmp_path))
    Path("efficiency").mkdir()
    for name in FILES:
        Path("efficiency", name).write_text('z_valence="16"')
    for name, valence in ("Li", 1), ("O", 6), ("Fe", 8):
        Path("potpaw_PBE", name).mkdir(parents=True)
        text = (
            f"TITEL  = PAW_PBE {name} 1\n\n\n\nPOMASS = 1; ZVAL   = {valence}.0 mass and valenz\n"
        )
        Path("potpaw_PBE", name, "POTCAR").write_text(text)


def iron_oxide():
    atoms = bulk("FeO", "rocksalt", 4.3, cubic=True)
    atoms.set_initial_magnetic_moments([3.9, 0, -4.1, 0, 4.1, 0, -3.9, 0])
    atoms.info["charge"] = 1
    return atoms


def espresso_input(atoms, elements=("Fe", "O", "H"), **options):
    options = {"pseudo_dir": "efficiency"} | options
    Labeller("espresso", options, Path.cwd(), elements).write_inputs(atoms, Path("in"))
    with Path("in/espresso.pwi").open() as file:
        keywords, cards = read_fortran_namelist(file)
    return {k: v for own in keywords.values() for k, v in own.items()}, "\n".join(cards)


def test_espresso_gets_its_mesh_cutoffs_moments_and_charge():
    found, cards = espresso_input(iron_oxide(), electrons={"conv_thr": "1.d-8"}, kspacing=0.4)
    assert "K_POINTS automatic\n4 4 4 " in cards  # 2π / 4.3 / 0.4 is 3.7
    assert "Fe.pbe-spn.UPF" in cards and "O.pbe.UPF" in cards and "Os_" not in cards
    expected = {"ecutwfc": 90, "ecutrho": 1080, "nspin": 2, "ntyp": 3, "tot_charge": 1}
    expected |= {"conv_thr": 1e-8, "tstress": True, "starting_magnetization(3)": -4}
    assert {name: found[name] for name in expected} == expected
    assert_allclose(read("in/espresso.pwi").positions, iron_oxide().positions, atol=1e-8)


def test_a_molecule_gets_a_box_and_the_whole_campaigns_cutoffs():
    table = {"Fe": {"cutoff_wfc": 95, "cutoff_rho": 500}, "H": {"cutoff": 80, "dual": 8}}
    Path("efficiency/table.json").write_text(json.dumps(table))
    found, cards = espresso_input(molecule("H2O"))
    assert (found["ecutwfc"], found["ecutrho"], found["tstress"]) == (95, 640, False)
    assert "K_POINTS gamma" in cards and read("in/espresso.pwi").cell.lengths().min() >= 12


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ecutwf": 30}, "Did you mean 'ecutwfc'"),
        ({"pseudo_dir": "nowhere"}, "no folder of pseudopotentials at nowhere"),
        ({"elements": ("Cu",)}, "one UPF file for Cu, and has 0"),
        ({"pseudo_dir": ".", "elements": ("H",), "pseudopotentials": {"H": "h"}}, "No cutoffs"),
    ],
)
def test_what_espresso_lacks_is_named(options, cause):
    with pytest.raises(uqpot.InputError, match=cause):
        espresso_input(iron_oxide(), **options)


def test_vasp_gets_its_mesh_moments_and_charge():
    labeller = Labeller("vasp", {"EDIFF": "1e-7", "kspacing": 0.4}, Path.cwd(), ())
    labeller.write_inputs(iron_oxide(), Path("in"))
    tags = dict(
        line.split(" = ") for line in Path("in/INCAR").read_text().splitlines() if "=" in line
    )
    tags = {name.strip(): value for name, value in tags.items()}
    assert [float(tags[name]) for name in ("EDIFF", "ISPIN", "NELECT")] == [1e-7, 2, 55]
    assert "1*-4.1" in tags["MAGMOM"] and "KSPACING" not in tags
    assert "Gamma\n4 4 4" in Path("in/KPOINTS").read_text()
    assert read("in/POSCAR").get_chemical_formula() == "Fe4O4"


@pytest.mark.parametrize("code", ["vasp", "espresso"])
def test_a_codes_result_counts_only_if_its_scf_converged(code):
    good, *stuck = {
        "vasp": [outputs.outcar(STEPS[:1], loops) for loops in (None, {0: STUCK})],
        "espresso": [outputs.espresso(STEPS[:1], each) for each in (None, {0: 1.0})],
    }[code]
    command = {"vasp": "cp prepared OUTCAR", "espresso": "cat prepared #"}[code]
    options = {"command": command} | ({"pseudo_dir": "efficiency"} if code == "espresso" else {})
    label = Labeller(code, options, Path.cwd(), ("Li", "O")).function()
    Path("prepared").write_text(good)
    assert_allclose(label(STEPS[0]).forces, STEPS[0].arrays["forces"], atol=1e-4)
    for text, cause in (stuck[0], "SCF did not converge"), ("out of memory", "ended with status"):
        Path("prepared").write_text(text)
        with pytest.raises(uqpot.InputError, match=cause):
            label(STEPS[0])


def test_a_hand_off_writes_inputs_and_reads_what_ran_in_their_folder():
    campaign = Campaign()
    STEPS[0].write("start.extxyz")
    options = {"labeller": "folder", "inputs": "vasp", "labeller_options": {"encut": 400}}
    options |= {"data": None, "cell_width": 0, "budget": 6}
    outcome = campaign.learn(**options)
    assert (outcome.status, outcome.model) == ("waiting for labels", None)
    for name, loops in ("000-000", {0: AT_THE_LIMIT}), ("000-001", {0: STUCK}):
        assert "ENCUT = 400" in Path(f"run/to-label/{name}/INCAR").read_text()
        atoms = read(f"run/to-label/{name}/POSCAR")
        atoms.info, atoms.arrays["forces"] = STEPS[0].info, np.ones((3, 3))
        Path(f"run/to-label/{name}/OUTCAR").write_text(outputs.outcar([atoms], loops))
    assert campaign.learn(**options).status == "waiting for labels"
    assert_allclose(read("run/labels/000-000.extxyz").get_forces(), 1)
    assert "did not converge" in Path("run/labels/000-001.failed").read_text()
    assert Path("run/work/000-001/OUTCAR").exists() and not Path("run/to-label/000-001").exists()


@pytest.mark.parametrize(
    ("changes", "module", "cause"),
    [
        ({"labeller": "xtb"}, "tblite", "tblite is not installed.*xtb"),
        ({"labeller": "sevennet"}, "sevenn", "sevenn is not installed.*sevennet"),
        ({"slurm": {}}, "submitit", "submitit is not installed.*slurm"),
    ],
)
def test_a_missing_extra_is_named_before_any_work(monkeypatch, changes, module, cause):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(uqpot.InputError, match=cause):
        Campaign().learn(**changes)
    assert not Path("run").exists()
