"""The manual against the code. `make docs` checks its links, and tutorials.py its tutorials."""

import re
from importlib import import_module

from support import ROOT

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
