"""Gaussian and ORCA."""

from pathlib import Path

import ase.io
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.formats.molecular_outputs import MOLECULES, assert_molecules, engrad, gaussian, orca
from support.formats.outputs import read, saved

from uqpot import InputError

WRITERS = pytest.mark.parametrize("writer", [gaussian, orca])


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@WRITERS
def test_a_run_is_known_by_its_content_among_the_programs_other_files(writer):
    saved("run/job.7", writer(MOLECULES, charge=-1).replace("\n", "\r\n").rstrip())
    saved("run/job.property.json", '{"Geometries": []}')
    saved("run/forces_trj.xyz", "1\nCoordinates from ORCA-job forces E -1.0\nH 0 0 0\n")
    saved("run/job_atom53.out", orca(MOLECULES[:1]).replace("ENERGY   -1", "ENERGY   -2"))
    frames, said = read(".")
    assert_molecules(frames, MOLECULES)
    assert (frames[0].atoms.info["total_charge"], said) == (-1, "")


def test_ase_reads_the_same_from_gaussian_where_it_prints_the_input_orientation():
    name = saved("a.log", gaussian(MOLECULES[:1]))
    (frame,), theirs = read(name)[0], ase.io.read(name, 0, "gaussian-out")
    assert_allclose(frame.energy, theirs.get_potential_energy(), rtol=1e-12)
    assert_allclose(frame.forces, theirs.get_forces(), rtol=1e-12)
    assert_allclose(frame.atoms.positions, theirs.positions)


@WRITERS
def test_a_step_that_did_not_converge_is_left_out(writer):
    frames, said = read(saved("a.out", writer(MOLECULES, stuck=[1])))
    assert_molecules(frames, [MOLECULES[0], *MOLECULES[2:]])
    assert said == "Left out 1 step(s) whose SCF did not converge: a.out, frame 1."


@WRITERS
def test_a_job_killed_anywhere_gives_its_whole_steps(writer):
    text, counts = writer(MOLECULES[:3]), set()
    for end in range(len(text) // 2, len(text), 53):
        frames, _ = read(saved("a.out", text[:end]))
        assert_molecules(frames, MOLECULES[: len(frames)])
        counts.add(len(frames))
    assert {1, 2} <= counts
    assert "1 step(s) that are unfinished" in read(saved("a.out", text[: len(text) // 2]))[1]


def test_gaussians_standard_orientation_is_turned_to_that_of_the_forces():
    text = gaussian(MOLECULES, own_axes=False)
    frames, said = read(saved("a.log", text))
    assert_molecules(frames, MOLECULES, shifted=True)
    assert not said
    with pytest.raises(InputError, match=r"4 step.*input orientation.*PrintInputOrient"):
        read(saved("a.log", text.replace("(Fragment=1)", " 1 bond 2 angle")))


def test_a_step_that_no_small_turn_frees_of_torque_is_left_out():
    turned = MOLECULES[1].copy()
    turned.arrays["forces"] = turned.arrays["forces"][:, [1, 2, 0]]
    frames, said = read(saved("a.log", gaussian([MOLECULES[0], turned], own_axes=False)))
    assert len(frames) == 1
    assert "input orientation" in said


@pytest.mark.parametrize(
    "line",
    [
        "E2 =    -0.3795333610D-01 EUMP2 =    {1}",
        "E2(B2PLYPD3) =    -0.6D-01 E(B2PLYPD3) =    {1}",
        "Wavefunction amplitudes converged. E(Corr)=     {0:.9f}",
        "DE(Corr)= -0.53E-01 E(CORR)=     {0:.9f}     Delta=-7.79D-05",
        "Total Energy, E(TD-HF/TD-DFT) =  {0:.9f}",
    ],
)
def test_gaussians_energy_is_the_one_whose_gradient_the_forces_are(line):
    assert_molecules(read(saved("a.log", gaussian(MOLECULES, better=line)))[0], MOLECULES)


def test_gaussians_second_scf_mends_the_first():
    failed = " >>>>>>>>>> Convergence criterion not met.\n SCF Done:  E(RHF) = -1.0 A.U.\n"
    text = gaussian(MOLECULES).replace(" SCF Done", failed + " SCF Done")
    assert_molecules(read(saved("a.log", text))[0], MOLECULES)


def test_dummy_atoms_are_dropped():
    assert_molecules(read(saved("a.log", gaussian(MOLECULES, dummy=True)))[0], MOLECULES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (gaussian(MOLECULES, kind=1000), "ghost atoms"),
        (gaussian(MOLECULES, better="ONIOM: extrapolated energy = {0}"), "several calculations"),
        (gaussian(MOLECULES, better="SCF Done:  E(RHF) = {0}"), "several calculations"),
        (gaussian(MOLECULES, better="An electric field of 1.0D-03"), "applied field"),
        (gaussian(MOLECULES).replace("SCF Done", "MCSCF"), "on no line that uqpot knows"),
        (orca(MOLECULES).replace("  O ", "  O:"), "ghost atoms"),
        (orca(MOLECULES).replace("  O ", "  Q "), "point charges"),
        (orca(MOLECULES, mp2=True, dispersion=True), "engrad"),
    ],
    ids=range(8),
)
def test_what_is_no_label_of_these_atoms_is_left_out_with_its_cause(text, cause):
    with pytest.raises(InputError, match=f"Left out 4 step.*{cause}"):
        read(saved("a.out", text))


def test_orcas_mp2_gradient_comes_before_its_energy():
    assert_molecules(read(saved("a.out", orca(MOLECULES, mp2=True)))[0], MOLECULES)


def test_an_engrad_file_is_read_once_and_never_revives_a_failed_step():
    assert_molecules(read(saved("a.engrad", engrad(MOLECULES)))[0], MOLECULES[-1:])
    saved("a.out", orca(MOLECULES))
    assert_molecules(read(".")[0], MOLECULES)
    saved("a.out", orca(MOLECULES, stuck=[3]))
    assert_molecules(read(".")[0], MOLECULES[:3])


def test_the_engrad_file_completes_a_gradient_that_is_printed_in_part():
    part = MOLECULES[0].copy()
    part.arrays["forces"] += 0.1
    saved("a.engrad", engrad(MOLECULES[:1]))
    frames, said = read(saved("a.out", orca([part], mp2=True, dispersion=True)))
    assert_molecules(frames, MOLECULES[:1])
    assert not said


def test_orcas_spectrum_gives_the_ground_states_energy():
    text = orca(MOLECULES[:1]).partition("-----\nCARTESIAN GRAD")[0]
    text = text.replace("FINAL", "    DE(CIS) =      0.100000000 Eh (Root  1)\nFINAL")
    saved("a.out", text + "\n****ORCA TERMINATED NORMALLY****\n")
    Path("b.engrad").write_text(engrad(MOLECULES))
    ground = MOLECULES[0].info["energy"] - 2.7211386
    assert np.isclose(read(".")[0][0].energy, ground, rtol=0, atol=1e-6)
