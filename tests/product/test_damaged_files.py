"""Seeded damage to every file that uqpot parses itself: it is read, or refused with InputError.

UQPOT_FUZZ_ROUNDS makes the search longer.
"""

import gzip
import io
import json
import random
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from support import FUZZ_ROUNDS, ROOT
from support.formats import samples
from support.formats.n2p2 import SCALED, write_potential
from support.spectra import cells, simulated, text, write_ccs
from support.structures import alloy

import uqpot
from uqpot import spectra, tensor_files
from uqpot.report.description import print_description
from uqpot.report.spectra import describe
from uqpot.structures.readers import read_frames

ARCHIVE = ROOT / "tests/archive/1"
WORDS = [
    "",
    "0",
    "-1",
    "1e999",
    "1e300",
    "1e-300",
    "nan",
    "9" * 30,
    "1,5",
    "X",
    "Cu",
    "²",
    "\0",
    '"',
]
NUMBERS = [0, -1, 0.5, 1, 2, 3, 9, 50, 1024, 3e9, 1e-300, 1e300, -1e300]
ROWS = cells(simulated(4, grid=np.arange(400, 408)))
STRUCTURE = """begin
lattice 4 0 0
lattice 0 4 0
lattice 0 0 4
atom 0 0 0 Cu 0 0 0.1 0 0
atom 2 2 0 Au 0 0 -0.1 0 0
energy -3.5
end
"""
pytestmark = pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning", "ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def survives(path, spoil, use):
    original, refused = Path(path).read_bytes(), 0
    use()
    for seed in range(FUZZ_ROUNDS):
        Path(path).write_bytes(spoil(original, random.Random(seed)))
        try:
            use()
        except uqpot.InputError:
            refused += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert refused > 0


def spoil_text(content, rng):
    for _ in range(rng.randint(1, 3)):
        parts = re.split(rng.choice([rb"([\s,;<>\"])", rb"(\n)", rb"()"]), content)
        at, other = (rng.randrange(len(parts)) for _ in range(2))
        if rng.random() < 0.1:
            del parts[at:]
        else:
            parts[at] = rng.choice([rng.choice(WORDS).encode(), parts[other], rng.randbytes(1)])
        content = b"".join(parts)
    return content


def spoil_archive(content, rng):
    if rng.random() < 0.3:
        return spoil_text(content, rng)
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w") as new,
    ):
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(
                name, spoil_text(old.read(name), rng) if name == chosen else old.read(name)
            )
    return out.getvalue()


def spoil_model(content, rng):
    arrays, metadata = tensor_files.from_bytes(content)
    metadata.pop("checksum", None)  # It would stop most damage before anything else saw it.
    name, choice = rng.choice(sorted(arrays)), rng.random()
    if choice < 0.35:
        arrays[name] = arrays[name].copy()
        arrays[name].put(rng.randrange(arrays[name].size), rng.choice(NUMBERS))
    elif choice < 0.55:
        own = arrays.pop(name)
        shapes = [own.T, own[:-1], own[..., :1], own[None], own.ravel(), np.concatenate([own] * 2)]
        arrays |= rng.choice([{}, *({name: each} for each in shapes)])
    elif choice < 0.9:
        place = record = json.loads(metadata["record"])
        while isinstance(place[key := rng.choice(sorted(place))], dict) and rng.random() < 0.7:
            if not place[key]:
                break
            place = place[key]
        place[key] = rng.choice([None, "text", [], {}, [1], {"a": 1}, -1, 1e300, 10**400])
        if rng.random() < 0.3:
            del place[key]
        metadata["record"] = json.dumps(record)
    else:
        return spoil_text(content[:2000], rng) + content[2000:]
    return tensor_files.to_bytes(arrays, metadata)


@pytest.mark.parametrize(
    ("version", "name"),
    [(1, "mdn"), (1, "zbl"), (1, "imported"), (2, "learned-ensemble"), (3, "learned")],
)
def test_potentials(version, name):
    def use():
        print_description(model := uqpot.load("m"), Path("m"))
        model.predict(alloy(0, (1, 1, 1)))
        if model.method:
            model.conformal_factors()

    folder = ARCHIVE.with_name(str(version))
    Path("m").write_bytes((folder / f"potentials/{name}.uqpot").read_bytes())
    survives("m", spoil_model, use)


@pytest.mark.parametrize("name", ["mdn", "dense", "cnn"])
def test_spectral_models(name):
    def use():
        describe(model := spectra.load("m"))
        model.predict(table)

    table = spectra.read_table(ARCHIVE / "valid.csv")
    Path("m").write_bytes((ARCHIVE / f"spectra/{name}.uqpot").read_bytes())
    survives("m", spoil_model, use)


@pytest.mark.parametrize(
    ("file", "name", "change", "message"),
    [
        ("spectra/dense", "fit0.member0.head0.layer0", lambda own: own[None], "not a matrix"),
        ("spectra/dense", "fit0.layout", lambda own: own - [1e9, 0, 0], "negative number"),
        ("potentials/mdn", "check.positions", lambda own: own + 1e300 * (own > 1), "structure"),
        ("potentials/mdn", "check.positions", lambda own: 0 * own, "structure"),
    ],
)
def test_a_damaged_array_is_named(file, name, change, message):
    arrays, metadata = tensor_files.from_bytes((ARCHIVE / f"{file}.uqpot").read_bytes())
    Path("m").write_bytes(tensor_files.to_bytes(arrays | {name: change(arrays[name])}, metadata))
    with pytest.raises(uqpot.InputError, match=message):
        (spectra if file.startswith("spectra") else uqpot).load("m")


def test_text_that_is_not_unicode_is_refused():
    np.savez("t.npz", spectra=np.eye(2), name=np.array([2**31 - 1, 65], "<u4").view("<U1"))
    with pytest.raises(uqpot.InputError, match="npz"):
        spectra.read_table("t.npz")


@pytest.mark.parametrize("name", ["input.nn", "scaling.data", "weights.029.data"])
def test_n2p2_potentials(name):
    write_potential(Path(), {SCALED: "", "atom_energy": "Cu -4"})
    survives(name, spoil_text, lambda: uqpot.import_n2p2(".", "bohr-hartree"))


def test_n2p2_structures():
    Path("input.data").write_text(2 * STRUCTURE)
    survives("input.data", spoil_text, lambda: read_frames("input.data", units="angstrom-ev"))


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_outputs_and_training_sets(name):
    samples.write_samples(Path())
    survives(name, spoil_text, lambda: read_frames(samples.SAMPLES[name]))


@pytest.mark.parametrize("name", ["rows.csv", "columns.csv", "t.csv.gz", "t.xlsx", "t.npz"])
def test_tables_of_spectra(name):
    Path("rows.csv").write_text(text(ROWS))
    Path("columns.csv").write_text(text(zip(*ROWS, strict=True), ";").replace(".", ","))
    Path("t.csv.gz").write_bytes(gzip.compress(text(ROWS).encode(), mtime=0))
    np.savez("t.npz", spectra=np.eye(4), wavelengths=range(4), A=range(4), id=list("abcd"))
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append([row[0], *(cell if cell.isalpha() else float(cell) for cell in row[1:])])
    book.save("t.xlsx")
    spoil = spoil_archive if name in ("t.xlsx", "t.npz") else spoil_text
    survives(name, spoil, lambda: spectra.read_table(name).labels(["A"]))


@pytest.mark.parametrize("name", ["rock/a.csv", "compositions.csv"])
def test_pds_folders(name):
    for shots in "a", "b":
        write_ccs(Path(f"rock/{shots}.csv"), np.arange(300, 306), np.eye(7, 6) + 1)
    Path("compositions.csv").write_text("Target,Spectrum Name,SiO2,MgO\nRock,R1,50.5,3\nB,B,2,\n")
    survives(name, spoil_text, lambda: spectra.read_table(".").labels(["SiO2"]))
