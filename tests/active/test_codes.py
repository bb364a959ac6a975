"""The inputs that DFT codes are given, and what is made of their outputs. None of them is run."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from ase.build import bulk, fcc111, molecule
from ase.calculators.cp2k import parse_input
from ase.constraints import FixAtoms
from ase.io import read
from ase.io.espresso import read_fortran_namelist
from numpy.testing import assert_allclose
from support.campaigns import Campaign
from support.formats import outputs
from support.formats.outputs import AT_THE_LIMIT, STEPS, STUCK

import uqpot
from uqpot.active.labelling.codes import cp2k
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
    expected |= {"conv_thr": 1e-8, "tstress": True, "starting_magnetization(3)": -4 / 16}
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


def vasp_input(atoms, elements=(), **options):
    Labeller("vasp", options, Path.cwd(), elements).write_inputs(atoms, Path("in"))
    lines = (line.split(" = ") for line in Path("in/INCAR").read_text().splitlines() if "=" in line)
    return {name.strip(): value for name, value in lines}


def cp2k_input(atoms, **options):
    """The keywords of each section of &DFT, and ASE's other parameters."""
    parameters = cp2k.prepared(options, atoms)[1]
    dft = parse_input(parameters["inp"]).get_subsection("FORCE_EVAL/DFT")
    return {each.name: " ".join(each.write()) for each in dft.subsections}, parameters


def plain_iron():
    atoms = bulk("Fe", cubic=True)
    atoms.set_initial_magnetic_moments(None)
    return atoms


def test_iron_without_moments_is_polarised_unless_the_options_say_otherwise():
    found = espresso_input(plain_iron())[0]
    assert (found["nspin"], found["starting_magnetization(1)"]) == (2, 3 / 16)
    own = espresso_input(plain_iron(), **{"nspin": 2, "starting_magnetization(1)": 0.5})[0]
    assert own["starting_magnetization(1)"] == 0.5
    assert espresso_input(plain_iron(), nspin=1)[0]["nspin"] == 1
    tags = vasp_input(plain_iron())
    assert (tags["ISPIN"], tags["MAGMOM"].strip()) == ("2", "2*3.0000")
    assert "MAGMOM" not in vasp_input(plain_iron(), ispin=1)
    found = cp2k_input(plain_iron())[1]
    assert (found["uks"], found["multiplicity"]) == (True, 7)
    assert "multiplicity" not in cp2k_input(plain_iron(), uks=False)[1]
    assert "ISPIN" not in vasp_input(bulk("Li")) and "uks" not in cp2k_input(bulk("Li"))[1]


def test_espresso_keeps_small_and_unlike_moments_and_gives_each_species_its_hubbard_u():
    atoms = iron_oxide()
    atoms.set_initial_magnetic_moments([0.8, 0, 0.8, 0, 4.0, 0, 4.0, 0])
    card = ["HUBBARD ortho-atomic", "U Fe-3d 4.6", "U Ni-3d 6"]
    found, cards = espresso_input(atoms, additional_cards=card)
    assert [found[f"starting_magnetization({k})"] for k in (1, 2, 3)] == [0.05, 0, 0.25]
    assert "U Fe-3d 4.6\nU Fe1-3d 4.6" in cards and "Ni" not in cards


def test_a_radical_is_polarised_and_a_molecule_does_not_feel_its_images():
    hydroxyl = molecule("OH")
    hydroxyl.set_initial_magnetic_moments(None)
    found = espresso_input(hydroxyl)[0]
    assert (found["nspin"], found["assume_isolated"]) == (2, "martyna-tuckerman")
    assert cp2k_input(hydroxyl)[1]["multiplicity"] == 2
    oxygen = molecule("O2")
    oxygen.info["multiplicity"] = 3
    assert espresso_input(oxygen)[0]["tot_magnetization"] == 2
    tags = vasp_input(oxygen)
    assert (float(tags["NUPDOWN"]), tags["IDIPOL"], tags["LDIPOL"]) == (2, "4", ".TRUE.")


def test_no_code_is_told_to_fix_atoms_and_vacuum_gets_one_k_point():
    slab = fcc111("Fe", (1, 1, 3), a=3.6, vacuum=5, periodic=True)
    slab.set_constraint(FixAtoms([0]))
    assert "automatic\n12 12 1 " in espresso_input(slab)[1]
    vasp_input(slab)
    assert not read("in/espresso.pwi").constraints and not read("in/POSCAR").constraints
    assert "MONKHORST-PACK 12 12 1" in cp2k_input(slab)[0]["KPOINTS"]


def test_a_campaign_on_a_metal_gets_a_finer_mesh():
    for elements, options, mesh in (
        (("Fe",), {}, 15),
        (("Fe", "O"), {}, 9),
        (("Fe",), {"KSPACING": 1}, 3),
    ):
        assert f"automatic\n{mesh} " in espresso_input(plain_iron(), elements, **options)[1]
        vasp_input(plain_iron(), elements, **options)
        assert f"Gamma\n{mesh} " in Path("in/KPOINTS").read_text()


def test_cp2k_samples_a_small_cell_and_keeps_what_its_template_sets():
    sections = cp2k_input(bulk("Si", cubic=True))[0]
    assert "MONKHORST-PACK 5 5 5" in sections["KPOINTS"] and "FERMI_DIRAC" in sections["SCF"]
    assert "KPOINTS" not in cp2k_input(molecule("H2O"))[0]
    template = "&FORCE_EVAL\n&DFT\n{}\n&END\n&END"
    own = template.format("&kpoints\nscheme gamma\n&end\n&SCF\neps_scf 1e-8\n&END")
    sections = cp2k_input(bulk("Si"), inp=own)[0]
    assert sections["KPOINTS"] == "scheme gamma" and "1e-7" not in sections["SCF"]
    with_ot = template.format("&SCF\n&OT\n&END\n&END")
    with pytest.raises(uqpot.InputError, match="needs k-points"):
        cp2k_input(bulk("Si"), inp=with_ot)
    assert "SMEAR" not in cp2k_input(bulk("Si", cubic=True) * 3, inp=with_ot)[0]["SCF"]


def test_vasps_cutoff_suits_the_hardest_potential_of_the_campaign():
    with Path("potpaw_PBE/O/POTCAR").open("a") as file:
        file.write("ENMAX  =  700.000; ENMIN  =  500.000 eV\n")
    assert float(vasp_input(bulk("Li"), ("Li",))["ENCUT"]) == 520
    assert float(vasp_input(bulk("Li"), ("Li", "O"))["ENCUT"]) == 910


def test_vasp_gets_its_mesh_moments_and_charge():
    tags = vasp_input(iron_oxide(), EDIFF="1e-7", kspacing=0.4)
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
    options["labeller_options"] = {"encut": 450}
    campaign.learn(**options)
    for name, loops in ("000-000", {0: AT_THE_LIMIT}), ("000-001", {0: STUCK}):
        assert "ENCUT = 450" in Path(f"run/to-label/{name}/INCAR").read_text()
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
