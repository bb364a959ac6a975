"""`uqpot properties`, mostly on the shipped silicon."""

import json
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.io import read, write

import uqpot
from uqpot.properties import relaxation

MODEL = "<b>si.uqpot"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uqpot.pretrained("Si").save(MODEL)
    write("si.cif", bulk("Si"))


def test_the_shipped_silicon_is_trusted_where_its_data_reaches(cli):
    words = "--json", "--report", "si.html", "--to-label", "next.extxyz"
    status, out, _ = cli("properties", MODEL, "si.cif", *words)
    assert status == 0
    found = {each["name"]: each for each in json.loads(out)}
    # Experiment, but for the lattice, which GGA makes 0.7% longer.
    for name, expected in {"a": 5.47, "C11": 166, "C12": 64, "C44": 80}.items():
        assert found[name]["trusted"]
        assert found[name]["value"] == pytest.approx(expected, rel=0.002 if name == "a" else 0.15)
        assert 0 < found[name]["sigma"] < 0.35 * expected
    assert (found["a"]["unit"], found["C44"]["unit"]) == ("Å", "GPa")
    assert found["vacancy_Si"]["trusted"]
    for site in "tetrahedral", "hexagonal", "split_110":
        assert not found[f"interstitial_Si_{site}"]["trusted"]

    bands = found["phonon_highest"]["curves"]
    assert np.shape(bands["value"]) == np.shape(bands["sigma"]) == (len(bands["x"]), 6)
    assert np.max(bands["value"]) == found["phonon_highest"]["value"]
    assert np.abs(bands["value"][0][:3]).max() < 0.05 < np.max(bands["sigma"])

    page = Path("si.html").read_text()
    assert page.count("<img") == 5 and "&lt;b&gt;si" in page and "<b>" not in page
    frames = read("next.extxyz", ":")
    named = {frame.info["property"] for frame in frames}
    assert {name for name, each in found.items() if not each["trusted"]} <= named
    assert "bulk_modulus_slope" in named  # the widest
    assert all(frame.calc is None for frame in frames)


def test_the_table_holds_only_what_is_asked(cli):
    status, out, _ = cli("properties", MODEL, "si.cif", "--only", "elastic,lattice")
    rows = [line.split()[0] for line in out.splitlines() if " yes" in line]
    assert status == 0 and rows == ["a", "b", "c", "volume", "energy", "C11", "C12", "C44"]


def test_a_relaxation_that_fails_gives_no_number(cli, monkeypatch):
    write("si.cif", bulk("Si", a=5.468))
    monkeypatch.setattr(relaxation, "_STEPS", 10)
    original = relaxation.Relaxation._relaxed

    def impossible(self, start, calculator):
        self._fmax = self._fmax if self._cell == "all" else 0.0
        return original(self, start, calculator)

    monkeypatch.setattr(relaxation.Relaxation, "_relaxed", impossible)
    words = "properties", MODEL, "si.cif", "--only", "vacancies"
    (found,) = json.loads(cli(*words, "--json", "--to-label", "next.extxyz")[1])
    assert (found["value"], found["sigma"], found["trusted"]) == (None, None, False)
    assert len(read("next.extxyz")) == 63
    assert "did not converge" in cli(*words, "--report", "si.html")[1]


@pytest.mark.parametrize(
    ("atoms", "words", "cause"),
    [
        (bulk("Si"), ["--only", "elastik"], "Did you mean 'elastic'"),
        (bulk("Si"), ["--only", "antisites"], "no antisites"),
        (bulk("Si"), ["--to-label", "next.cif"], "must end in .extxyz"),
        (bulk("Si"), ["--to-label", "given.extxyz"], "given.extxyz"),
        (bulk("Si"), ["--to-label", "a.xyz", "--report", "a.xyz"], "same file"),
        (bulk("Ge"), [], "Ge, an element that the model does not know"),
        (Atoms("Si2", [(0, 0, 0), (0, 0, 2.3)]), [], "need a crystal"),
        (bulk("Si") + Atoms("Si"), [], "overlap"),
        ([bulk("Si")] * 2, [], "several structures"),
    ],
)
def test_mistakes_are_named(cli, atoms, words, cause):
    write("given.extxyz", atoms)
    status, _, err = cli("properties", MODEL, "given.extxyz", *words)
    assert status == 2 and cause in err


def test_a_member_that_does_not_relax_leaves_the_models_own_value(cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    bulk("Si").write("si.cif")
    original = relaxation.Relaxation._relaxed

    def first_only(self, start, calculator):
        if self._cell == "fixed" and self._first is not None:
            raise relaxation.NotRelaxed(start)
        return original(self, start, calculator)

    monkeypatch.setattr(relaxation.Relaxation, "_relaxed", first_only)
    out = cli("properties", MODEL, "si.cif", "--only", "vacancies", "--to-label", "next.xyz")[1]
    assert re.search(
        r"vacancy_Si +3\.\d+ +– +eV +NO +64 sites, with a member, a relaxation did not", out
    )
    assert 63 in map(len, read("next.xyz", ":"))


def test_a_trusted_result_says_when_it_is_too_wide_to_use(cli, monkeypatch, tmp_path):
    bulk("Si").write(crystal := tmp_path / "si.cif")
    words = "properties", MODEL, crystal, "--only", "elastic"
    assert "too wide" not in cli(*words)[1]
    monkeypatch.setattr(import_module("uqpot.properties.propagation.propagate"), "WIDENING", 30)
    assert re.search(r"C11 .* yes +too wide to use(?s:.*)sheared cells", cli(*words)[1])
