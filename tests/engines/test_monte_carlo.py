"""fix gcmc and fix sgcmc, against runs whose energies do not come from the same code."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms, units
from numpy.testing import assert_array_equal
from support.lammps import PAIR, TYPES, dump, dumped, lmp, setup, show, shown, swapping
from support.second_hop import with_second_hop
from support.structures import of_composition

from uqpot.potentials.trust.compositions import with_open_zeros
from uqpot.structures.readers import read_frames

KELVIN, SIDE, MASS = 6000, 3000, 63.546


@pytest.fixture(autouse=True)
def workplace(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.uqpot")


@pytest.mark.parametrize(("size", "ranks"), [(1, 1), (2, 2)], ids=["atoms", "molecules"])
def test_gcmc_samples_an_ideal_gas(model, size, ranks):
    """With μ measured from a lone particle's energy, each move goes as with no potential."""
    particle = Atoms(["Cu"] * size, [[0, 0, 0], [2.4, 0, 0]][:size])
    shift = (-2 - model.predict(particle)["energy"]) / size  # No label fixes that energy.
    moved = (
        replace(e, reference_energy=e.reference_energy + shift) for e in model.parameters.elements
    )
    model = model.from_parameters(replace(model.parameters, elements=tuple(moved)))
    model.save("m.uqpot")
    energy = model.predict(particle)["energy"]
    kT = KELVIN * units.kB
    assert abs(energy) > kT
    wave = 1e10 * units._hplanck / np.sqrt(2 * np.pi * size * MASS * units._amu * kT * units._e)
    mu = kT * np.log(10 * (wave / SIDE) ** 3)
    Path("dimer").write_text("\n2 atoms\n\nCoords\n\n1 0 0 0\n2 2.4 0 0\n\nTypes\n\n1 1\n2 1\n")

    def mean_count(pair, offset):
        exchange = f"1 5 {KELVIN} {mu + offset} 0"
        if size == 2:
            exchange = f"0 5 {KELVIN} {mu} 0 mol dimer intra_energy {offset}"
        lmp(
            f"units metal\natom_style molecular\natom_modify map yes sort 0 0\n"
            f"region box block{f' 0 {SIDE}' * 3}\ncreate_box 1 box\nmass 1 {MASS}\n"
            f"molecule dimer dimer\ncreate_atoms 0 random {5 * size} 7 NULL mol dimer 3\n"
            + ("delete_atoms group all\ncreate_atoms 1 random 10 7 NULL\n" if size == 1 else "")
            + f"{pair}neighbor 0.5 nsq\nfix mc all gcmc 1 4 0 {exchange} full_energy\n"
            f"variable n equal count(all)/{size}\nfix mean all ave/time 1 1500 1500 v_n\nrun 1500\n"
            + show("f_mean"),
            ranks,
        )
        return shown()[0]

    found = mean_count("pair_style uqpot\npair_coeff * * m.uqpot Cu\n", energy)
    assert found == mean_count("pair_style zero 4.5\npair_coeff * *\n", 0)
    assert found == pytest.approx(10, abs=1.5)


def test_sgcmc_makes_the_moves_that_whole_energies_make():
    def types(local):
        scaled = "variable s equal 0.8\nfix a all adapt 1 pair uqpot scale * * v_s\n"
        swap = f"fix mc all sgcmc 1 0.15 1500 0.0 atomic/energy {local}\nrun 2\n"
        lmp(swapping(5) + PAIR + scaled + dump("type", "start.dump") + swap + dump("type"))
        return dumped()

    assert_array_equal(types("yes"), types("no"))
    assert 20 < (dumped() != dumped("start.dump")).sum() < 130


def test_sgcmc_refuses_a_box_in_which_an_atom_sees_two_images():
    swap = "fix mc all sgcmc 1 1 1500 0.0 window_size 1 atomic/energy yes\nrun 1\n"
    assert "at least twice the cutoff" in lmp(swapping(2) + PAIR + swap, check=False).stdout


def test_sgcmc_refuses_local_energies_of_a_second_hop(model):
    with_second_hop(model).save("m.uqpot")
    swap = "fix mc all sgcmc 1 0.15 1500 0.0 atomic/energy yes\nrun 1\n"
    assert "--no-second-hop" in lmp(swapping(5) + PAIR + swap, check=False).stdout


def saved_as_of(model, frames):
    """As if it had been trained on these."""
    model = model.from_parameters(with_open_zeros(model.parameters, read_frames(frames)))
    model.save("m.uqpot")
    return model


def test_energy_sigma_has_the_open_zeros(model):
    model, atoms = saved_as_of(model, of_composition(4, 5)), of_composition(5, 1)[0].repeat(2)
    atoms.set_cell(atoms.cell.standard_form()[0], scale_atoms=True)
    compute = "compute e all uqpot/energy energy_sigma\nthermo_style custom c_e\nrun 0\n"
    pair = PAIR.replace("Cu Au", "Au Cu")
    lmp(setup(atoms, TYPES[::-1]) + pair + compute + show("c_e"), ranks=2)
    assert 20 < shown()[0] == pytest.approx(model.predict(atoms)["energy_sigma"], rel=1e-8)


@pytest.mark.parametrize(
    ("fix", "ranks"),
    [
        ("atom/swap 1 5 1 1500 semi-grand yes types 1 2 mu 0 0", 2),
        ("sgcmc 1 0.15 1500 0.0 atomic/energy yes", 1),
        ("gcmc 1 5 0 2 1 1500 0 0 full_energy", 1),
        ("widom 1 5 2 1 1500 full_energy", 1),
    ],
    ids=lambda value: str(value).split()[0],
)
def test_a_chemical_potential_that_the_data_leaves_open_is_refused(model, fix, ranks):
    saved_as_of(model, of_composition(4, 5))
    done = lmp(swapping(5) + PAIR + f"fix mc all {fix}\nrun 3\n", ranks, check=False)
    assert done.returncode != 0
    assert f"with fix {fix.split()[0]}. The compositions of the model's" in done.stdout


def test_moves_within_the_datas_compositions_pass_and_doubtful_ones_warn(model):
    saved_as_of(model, of_composition(4, 5))
    Path("pair").write_text("\n2 atoms\n\nCoords\n\n1 0 0 0\n2 2.5 0 0\n\nTypes\n\n1 1\n2 2\n")
    swaps = "fix mc all atom/swap 1 5 1 1500 types 1 2\nfix out all evaporate 1 1 box 7\n"
    start = swapping(3) + PAIR
    assert "compositions" not in lmp(f"{start}{swaps}run 3\n").stdout
    start = "atom_style molecular\n" + start + "molecule pair pair\nset group all mol 1\n"
    molecules = "fix mc all widom 1 5 0 1 1500 mol pair full_energy\n"
    assert "compositions" not in lmp(f"{start}{molecules}run 3\n").stdout

    zeros = np.array([[-0.05, 0.05]])
    model.from_parameters(replace(model.parameters, open_zeros=zeros)).save("m.uqpot")
    swaps = "fix mc all atom/swap 1 5 1 1500 semi-grand yes types 1 2 mu 0 0\n"
    assert lmp(f"{start}{swaps}run 3\n").stdout.count("a sigma of 0.1 eV for each atom") == 1
