"""The manual against the code. `make docs` checks its links, and tutorials.py its tutorials."""

import re
from importlib import import_module

import pytest
from support import ROOT
from support.printed import agrees

import uqpot
from uqpot import descriptors, spectra


def test_every_message_in_troubleshooting_is_one_that_uqpot_gives():
    files = [*ROOT.glob("uqpot/**/*.py"), *ROOT.glob("csrc/**/*.?pp"), ROOT / "setup.py"]
    source = re.sub(r'"\s+f?"', "", "".join(path.read_text() for path in files))
    rows = (ROOT / "docs/troubleshooting.md").read_text().partition("## By symptom")[0]
    messages = re.findall(r"^\| `(.+?)`", rows, re.M)
    assert len(messages) > 15 and [each for each in messages if each not in source] == []


def test_the_reference_lists_every_public_name():
    paths = re.findall(r"^::: (\S+)\.(\w+)", (ROOT / "docs/reference/python.md").read_text(), re.M)
    listed = {getattr(import_module(module), name) for module, name in paths}
    public = {getattr(m, name) for m in (uqpot, descriptors, spectra) for name in m.__all__}
    assert listed == public


ROW = "diffusion_F  1600  2.5e-05  3.0e-06  2.5e-06  2.2e-06  cm²/s  yes  crystal of 324 atoms"


@pytest.mark.parametrize(
    "shown, old, new, is_same",
    [
        (ROW, "2.5e-05", "3.5e-05", True),
        (ROW, "2.5e-05", "3.9e-05", False),
        (ROW, "3.0e-06", "9.0e-06", False),
        (ROW, "yes", "NO", False),
        (ROW, "_F", "_Ca", False),
        ("C11  155  19  GPa  yes", "155", "60", False),
        ("C11  155  19  GPa  yes", "C11", "C12", False),
        ("vacancy_Si  2.5  5.6  eV  NO  Si 8 is alone", "2.5  5.6", "9.0  0.1", True),
        ("hop is 0.400 ± 0.010 (goal 0.02), met.", "0.400", "0.430", True),
        ("hop is 0.400 ± 0.010 (goal 0.02), met.", "0.400", "0.450", False),
        ("hop is 0.400 ± 0.010 (goal 0.02), met.", "0.400", "nan", False),
        ("Error 16.7 meV/Å", "16.7", "30.1", True),
        ("Error 16.7 meV/Å", "16.7", "35.0", False),
        ("Error 16.7 meV/Å", "16.7", "-16.7", False),
    ],
)
def test_a_tutorials_numbers_are_held_to_their_sigma_or_scatter(shown, old, new, is_same):
    assert agrees(shown, shown.replace(old, new), scatter=2) == is_same


def test_a_tutorials_numbers_are_close_unless_it_allows_more():
    assert agrees("EMT: 1.77 eV", "EMT: 1.78 eV") and not agrees("EMT: 1.77 eV", "EMT: 1.9 eV")
    assert not agrees("Wrote 3 frames", "Wrote 4 frames")
