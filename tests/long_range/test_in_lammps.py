"""Charges, dispersion and a second hop in real LAMMPS, with inputs that do not mention them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.lammps import BAR, PAIR, TYPES, dump, dumped, lmp, setup, show, shown
from support.long_range import with_far_terms
from support.second_hop import with_second_hop
from support.structures import alloy

AUTO = PAIR.replace(" precision double", "")
ORDER = [0, 1, 2, 5, 4, 3]  # of LAMMPS's components, in Voigt's


@pytest.fixture(autouse=True)
def far(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = with_second_hop(with_far_terms(model))
    found.save("m.uqpot")
    return found


def last_state(atoms):
    """From a dump of types and positions, and the box that follows the energy in out.txt."""
    rows, (lx, ly, lz, xy, xz, yz) = dumped(), shown()[1:7]
    cell, symbols = (
        [[lx, 0, 0], [xy, ly, 0], [xz, yz, lz]],
        np.take(TYPES, rows[:, 0].astype(int) - 1),
    )
    return type(atoms)(symbols, rows[:, 1:4], cell=cell, pbc=True)


STATE = dump("type x y z fx fy fz") + show("pe", "lx", "ly", "lz", "xy", "xz", "yz")


@pytest.mark.parametrize(
    ("ranks", "device", "boundary"),
    [
        (1, "cpu", "p p p"),
        (2, "cpu", "p p p"),
        (3, "cpu", "p p f"),
        (2, "cpu", "f f f"),
        (2, "cuda", "p p p"),
        (1, "cuda", "p p f"),
    ],
)
def test_it_gives_what_ase_does(gpu, far, ranks, device, boundary):
    atoms = alloy(60, (4, 2, 2))
    atoms.wrap()
    atoms.pbc = [each == "p" for each in boundary.split()]
    script = (
        f"boundary {boundary}\n{setup(atoms, TYPES)}"
        + PAIR.replace("double", f"double device {device}")
        + "compute s all uqpot/atom force_sigma doubt charge\ncompute e all pe/atom\n"
        "compute v all stress/atom NULL pair\ncompute sum all reduce sum c_e c_v[1]\n"
        "thermo_style custom pe press c_sum[*]\nrun 0\n"
        + dump("fx fy fz c_s[*] c_e c_v[*]")
        + show("pe", "pxx", "pyy", "pzz", "pxy", "pxz", "pyz")
    )
    lmp(script, ranks)
    expected = far.predict(atoms)
    columns = [expected[name] for name in ("forces", "force_sigma", "doubt", "charges", "energies")]
    assert_allclose(dumped()[:, :7], np.column_stack(columns), 1e-6, 1e-6)
    assert_allclose(
        dumped()[:, 7:] / BAR, expected["stresses"][:, ORDER] * atoms.cell.volume, 1e-5, 1e-4
    )
    assert_allclose(shown(), [expected["energy"], *-BAR * expected["stress"][ORDER]], 1e-6, 0.1)


RECIPES = {
    "npt": "velocity all create 300 1\nfix md all npt temp 300 300 0.1 tri 0 0 0.5\nrun 60\n",
    "minimize": "fix box all box/relax tri 0\nminimize 0 1e-6 40 200\nunfix box\nrun 0\n",
    "swaps": "fix mc all atom/swap 1 3 7 3000 ke no types 1 2\nrun 10\n",
    "tiled": "comm_style tiled\nbalance 0.9 rcb\nfix md all nve\nrun 20\n",
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_on_two_ranks_ends_with_the_models_forces(far, recipe):
    atoms = alloy(61, (3, 2, 2))
    lmp(setup(atoms, TYPES) + AUTO + RECIPES[recipe] + STATE, ranks=2)
    expected = far.predict(last_state(atoms))
    assert abs(expected["energy"] - far.predict(atoms)["energy"]) > 0.01
    assert shown()[0] == pytest.approx(expected["energy"], abs=1e-6)
    assert_allclose(dumped()[:, 4:], expected["forces"], atol=1e-6)


def test_a_trial_deletion_leaves_the_rest_with_its_own_energy(far):
    """At so low a μ, fix gcmc accepts every deletion."""
    atoms = alloy(62, (2, 2, 2), strain=0)
    exchange = "fix mc all gcmc 1 6 0 1 5 3000 -20 0 full_energy\nrun 1\nunfix mc\nrun 0\n"
    lmp(setup(atoms, TYPES) + PAIR + exchange + STATE)
    left = last_state(atoms)
    assert len(left) < len(atoms)
    assert shown()[0] == pytest.approx(far.predict(left)["energy"], abs=1e-6)


def test_two_ranks_conserve_energy():
    record = 'fix out all print 10 "$(etotal:%.12g) $(ke)" file totals screen no\nthermo 10\n'
    lmp(setup(alloy(63, (3, 3, 3)), TYPES) + AUTO + "fix md all nve\n" + record + "run 500\n", 2)
    totals, kinetic = np.loadtxt("totals")[1:-1].T  # The first and last are in double precision.
    assert np.ptp(totals) < 2e-3 * kinetic.mean()


def test_the_total_charge_can_be_stated(far):
    atoms = alloy(64)
    total = "compute q all uqpot/atom charge\nrun 0\n" + dump("c_q") + show("pe")
    lmp(setup(atoms, TYPES) + PAIR.replace("double", "double charge -1") + total)
    atoms.info["charge"] = -1
    with pytest.warns(UserWarning, match="total charge"):
        assert shown()[0] == pytest.approx(far.predict(atoms)["energy"])
    assert dumped().sum() == pytest.approx(-1)


def test_differences_in_strain_give_the_virial():
    differences = "compute p all pressure NULL virial\nfix d all numdiff/virial 1 1e-5\n"
    shows = "thermo_style custom c_p[1] f_d[1]\nrun 1\n" + show(
        "c_p[1]", "f_d[1]", "c_p[4]", "f_d[6]"
    )
    lmp(setup(alloy(65, (2, 2, 2)), TYPES) + PAIR + differences + shows)
    assert_allclose(shown()[1::2], shown()[::2], 1e-4)


@pytest.mark.parametrize(
    ("ranks", "device", "boundary", "repeat"),
    [
        (1, "cpu", "f f f", 2),
        (2, "cpu", "f f f", 4),
        (2, "cpu", "p p f", 2),
        (1, "cpu", "p p p", 2),
        (1, "cuda", "f f f", 2),
    ],
)
def test_the_heat_flux_is_the_rate_at_which_a_clusters_energy_moves(
    gpu, far, ranks, device, boundary, repeat
):
    """A periodic direction leaves a little to the far images."""
    atoms = alloy(66, (repeat, repeat, repeat))
    atoms.pbc, atoms.cell = False, [90, 90, 90]
    atoms.center()
    script = (
        f"boundary {boundary}\n{setup(atoms, TYPES)}"
        + PAIR.replace("double", f"double device {device}")
        + "velocity all create 900 1\ncompute k all ke/atom\ncompute e all pe/atom\n"
        "compute v all centroid/stress/atom NULL virial\ncompute j all heat/flux k e v\n"
        "thermo_style custom c_j[*]\nrun 0\n"
        + dump("vx vy vz c_k")
        + show("c_j[1]", "c_j[2]", "c_j[3]")
    )
    lmp(script, ranks)
    speeds, kinetic = dumped()[:, :3], dumped()[:, 3]
    powers = (far.predict(atoms)["forces"] * speeds).sum(axis=1)

    def moment(time):
        (moved := atoms.copy()).positions += time * speeds
        return (far.predict(moved)["energies"] + kinetic + time * powers) @ moved.positions

    expected = (moment(1e-5) - moment(-1e-5)) / 2e-5
    tolerance = 1e-3 if "p" in boundary else 1e-5
    assert np.linalg.norm(shown() - expected) < tolerance * np.linalg.norm(expected)


def test_leaving_pairs_out_is_refused():
    script = setup(alloy(66), TYPES) + PAIR + "neigh_modify exclude type 1 2\nrun 2\n"
    done = lmp(script, check=False)
    assert done.returncode != 0 and "cannot leave pairs out. Remove it" in done.stdout
