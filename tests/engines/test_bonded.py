"""The model sees bonded atoms, which LAMMPS leaves out of its lists, and other styles do not."""

from pathlib import Path

import pytest
from ase import Atoms
from numpy.testing import assert_allclose
from support.lammps import PAIR, SIGMA, TYPES, dump, dumped, lmp, show, shown

# Chains of Cu-Au-Cu-Au, which hold pairs that are one, two and three bonds apart.
CHAIN = """
4 atoms
3 bonds

Coords

1 0 0 0
2 1.8 1.8 0
3 3.6 0 0
4 3.6 1.8 1.8

Types

1 1
2 2
3 1
4 2

Bonds

1 1 1 2
2 1 2 3
3 1 3 4

Special Bond Counts

1 1 1 1
2 2 1 0
3 2 1 0
4 1 1 1

Special Bonds

1 2 3 4
2 1 3 4
3 2 4 1
4 3 2 1
"""
RECORD = dump("type x y z fx fy fz c_s") + show("pe", "lx")
MOVE = "velocity all create 2000 1 loop geom\ntimestep 0.004\nneighbor 0.3 bin\n"


@pytest.fixture(autouse=True)
def workplace(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.uqpot")
    Path("chain").write_text(CHAIN)


def chains(style="molecular", types=2):
    define, is_template = "molecule chain chain\n", "template" in style
    room = "" if is_template else "extra/bond/per/atom 2"
    return (
        f"units metal\n{define * is_template}atom_style {style}\n"
        "lattice sc 6 origin 0.2 0.2 0.2\nregion box block 0 2 0 2 0 2\n"
        f"create_box {types} box bond/types 1 {room} extra/special/per/atom 4\n"
        + define
        * (not is_template)
        + "create_atoms 0 box mol chain 7 rotate 20 1 2 3\nmass * 63.546\nmass 2 196.97\n"
        "displace_atoms all random 0.05 0.05 0.05 1 units box\nbond_style zero\nbond_coeff * 2.5\n"
    )


def assert_as_in_ase(model, extra_forces=0.0, extra_energy=0.0):
    found, (energy, side) = dumped(), shown()
    own = found[:, 0] <= 2
    symbols = [TYPES[int(each) - 1] for each in found[own, 0]]
    out = model.predict(Atoms(symbols, found[own, 1:4], cell=[side] * 3, pbc=True))
    assert_allclose((found[:, 4:7] - extra_forces)[own], out["forces"], atol=1e-8)
    assert_allclose(found[own, 7], out["force_sigma"], atol=1e-8)
    assert energy - extra_energy == pytest.approx(out["energy"], abs=1e-8)


@pytest.mark.parametrize(
    ("style", "commands", "ranks"),
    [
        ("full", "fix md all nve\n", 2),
        ("molecular", "special_bonds amber\nfix md all nve\n", 1),
        ("template chain", "fix md all nve\n", 2),
        ("molecular", "neigh_modify exclude molecule/intra all\nfix r all rigid molecule\n", 2),
    ],
    ids=["default", "amber", "template", "rigid"],
)
def test_molecules_move_as_in_ase(model, style, commands, ranks):
    said = lmp(chains(style) + PAIR + SIGMA + MOVE + commands + "run 40\n" + RECORD, ranks).stdout
    assert "Neighbor list builds = 0" not in said
    assert_as_in_ase(model)


def test_constrained_bonds_are_seen(model):
    cut = "delete_bonds all atom 1 remove special\ncreate_bonds single/bond 1 1 2\n"
    shake = "fix md all nve\nfix shake all shake 1e-8 50 0 b 1\nrun 20\n"
    # The force of the constraint is in fx, so the energy is what is compared.
    lmp(chains() + PAIR + SIGMA + cut + MOVE + shake + RECORD)
    found, (energy, side) = dumped(), shown()
    atoms = Atoms(
        [TYPES[int(k) - 1] for k in found[:, 0]], found[:, 1:4], cell=[side] * 3, pbc=True
    )
    assert atoms.get_distance(0, 1, mic=True) == pytest.approx(2.5, abs=1e-6)
    assert energy == pytest.approx(model.predict(atoms)["energy"], abs=1e-8)


@pytest.mark.parametrize(
    ("other", "numbers"), [("lj/cut 5", "0.1 2.5"), ("zbl 3 4.5", "29 29")], ids=["lj", "zbl"]
)
def test_an_overlaid_style_keeps_its_exclusions(model, other, numbers):
    """zbl does not read the factors of special_bonds, so it must not be given the pairs at all."""
    start = chains(types=3) + "set atom 5 type 3\n"
    alone = f"pair_style {other}\npair_coeff * * {numbers}\nrun 0\n" + dump("fx fy fz") + show("pe")
    lmp(start + alone)
    forces, energy = dumped(), shown()[0]
    lmp(
        start
        + f"pair_style hybrid/overlay uqpot {other}\npair_coeff * * uqpot m.uqpot Cu Au NULL\n"
        + f"pair_coeff * * {other.split()[0]} {numbers}\n{SIGMA}run 0\n{RECORD}",
        ranks=2,
    )
    assert_as_in_ase(model, forces, energy)


@pytest.mark.parametrize("exclusion", ["type 2 2", "group some all", "molecule/inter some"])
def test_other_exclusions_hold_as_they_do_in_lammps_own_list(exclusion):
    start = chains() + f"group some id 1:13\nneigh_modify exclude {exclusion}\n" + PAIR
    said = lmp(start + "run 0\n" + dump("fx fy fz")).stdout
    found = dumped()
    lmp(start + "special_bonds lj/coul 1 1 1\nrun 0\n" + dump("fx fy fz"))
    assert_allclose(found, dumped(), atol=1e-10)
    assert ("hides atoms from the model" in said) == ("inter" not in exclusion)


def test_gcmc_of_bonded_molecules_needs_no_special_bonds():
    def counts(special):
        exchange = "fix mc all gcmc 1 4 2 0 5 3000 -1 0.3 mol chain full_energy\nrun 15\n"
        start = chains().replace("create_atoms", special + "create_atoms")
        lmp(start + PAIR + exchange + show("pe", "atoms", "f_mc[4]", "f_mc[6]"))
        return shown()

    found = counts("")
    assert_allclose(found, counts("special_bonds lj/coul 1 1 1\n"), atol=1e-8)
    assert found[2] + found[3] > 0


def test_local_swaps_that_would_miss_bonded_atoms_are_refused():
    swap = "fix mc all sgcmc 1 0.5 1500 0.0 window_size 1 atomic/energy yes\nrun 1\n"
    assert "lacks bonded pairs" in lmp(chains() + PAIR + swap, check=False).stdout
    lmp(chains() + "special_bonds lj/coul 1 1 1\n" + PAIR + swap)


@pytest.mark.parametrize("exclusion", ["", "neigh_modify exclude molecule/intra all\n"])
def test_a_gpu_sees_bonded_atoms(gpu, model, exclusion):
    pair = PAIR.replace("double", "double device cuda")
    lmp(chains() + pair + SIGMA + MOVE + exclusion + "fix md all nve\nrun 20\n" + RECORD, ranks=2)
    assert_as_in_ase(model)
