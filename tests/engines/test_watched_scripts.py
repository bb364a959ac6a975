"""run_lammps watches a run wherever the input has put it."""

from pathlib import Path

import pytest
from ase.io import write
from support.structures import alloy

import uqpot

OPENING = "units metal\nread_data data\nmass * 64\ninclude ${potential}\nfix move all nve\n"
RUNS = {
    "included": "include runs\nrun 5\n",
    "conditional": "if '1 > 0' then 'print a' \"run 50\" else 'run 7'\nrun 5\n",
    "in stretches": "run 50 every 10 \"print '# a'\" # as b's\nrun 5\n",
    "after a jump": "jump in late\nrun 1\nlabel late\nrun 50\nrun 5\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, learned):
    monkeypatch.chdir(tmp_path)
    learned().save("m.uqpot")
    write("data", alloy(), format="lammps-data", specorder=["Cu", "Au"])
    Path("pair").write_text("pair_style uqpot\npair_coeff * * m.uqpot Cu Au\n")
    Path("runs").write_text("run 50\n")


@pytest.mark.parametrize("runs", RUNS.values(), ids=RUNS)
def test_the_first_stop_ends_the_input(runs):
    Path("in").write_text(f"variable potential string pair\n{OPENING}{runs}print no file went-on\n")
    run = uqpot.run_lammps("in", stop=1e-9)
    assert run.stop and run.step <= 10 and not Path("went-on").exists()
    assert uqpot.run_lammps("in", stop=1e9, novelty_stop=1e9).step == 55


def test_a_file_that_only_lammps_could_name_is_refused():
    Path("in").write_text(f"variable potential getenv PAIR\n{OPENING}run 5\n")
    with pytest.raises(uqpot.InputError, match="could not be watched"):
        uqpot.run_lammps("in")
