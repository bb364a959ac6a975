import gzip
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.spectra import cells, simulated, text, write_ccs

from uqpot import InputError, UqpotWarning
from uqpot.spectra import read_table
from uqpot.spectra.data import table as tables
from uqpot.spectra.data.grids import Spectra, used_wavelengths

CLEAN = simulated(6)
ROWS = cells(CLEAN)
COMMAS = [[cell.replace(".", ",") for cell in row] for row in ROWS]
CCS = "spectra/chemcam/CL5_398645626CCS_F0030004CCAM02013P3.csv"
SAVED = {
    "clean": text(ROWS),
    "byte-order mark and Windows lines": "\ufeff" + text(ROWS).replace("\n", "\r\n"),
    "semicolons": text(ROWS, ";"),
    "decimal commas": text(COMMAS, ";"),
    "quoted decimal commas": text([[f'"{cell}"' for cell in row] for row in COMMAS]),
    "tabs": text(ROWS, "\t"),
    "padding": text(ROWS, ", "),
    "a title": "Batch 7, dried\n\n" + text(ROWS),
    "a title as wide as the table": text([["Batch 7", *[""] * 62], [""] * 63, *COMMAS], ";"),
    "empty rows and columns": text([["", *row, ""] for row in [*ROWS[:3], [""] * 63, *ROWS[3:]]]),
    "a repeated header": text([*ROWS[:3], ROWS[0], *ROWS[3:]]),
    "units": text([[*ROWS[0][:3], *(f"{cell} nm" for cell in ROWS[0][3:])], *ROWS[1:]]),
    "full-width digits": text(ROWS).replace("1004,", "\uff11\uff10\uff10\uff14,", 1),
    "PyHAT": text([["meta", "comp", "comp", *["wvl"] * 60], *ROWS]),
    "in columns": text(zip(*ROWS, strict=True)),
    "in columns, with decimal commas": text(zip(*COMMAS, strict=True), ";"),
}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, **options):
    Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table("t.csv", **options)


def assert_clean(table):
    assert_allclose(table.values, CLEAN.values, rtol=1e-6)
    assert_allclose(table.wavelengths, CLEAN.wavelengths)
    assert_allclose(table.labels(["a", "B"]), CLEAN.labels(["A", "B"]))
    assert list(table.column("id")) == list(CLEAN.column("id"))


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_it_was_saved_equals_the_clean_one(form):
    assert_clean(read(SAVED[form]))


def test_other_containers_equal_the_csv(monkeypatch):
    Path("t.csv.gz").write_bytes(gzip.compress(text(ROWS).encode()))
    book = openpyxl.Workbook()
    for row in [["Batch 7"], [], ROWS[0], *([row[0], *map(float, row[1:])] for row in ROWS[1:])]:
        book.active.append(row)
    book.save("t.xlsx")
    arrays = {"spectra": CLEAN.values, "wavelengths": CLEAN.wavelengths}
    arrays |= {name: CLEAN.columns[name].to_numpy("S") for name in CLEAN.columns}
    np.savez("t.npz", **arrays)
    with h5py.File("t.h5", "w") as file:
        file.update(arrays)
    Path("parts").mkdir()
    Path("parts/1.csv").write_text(text(ROWS[:4]))
    Path("parts/2.csv").write_text(text([COMMAS[0], *COMMAS[4:]], ";"))
    for name in ("t.csv.gz", "t.xlsx", "t.npz", "t.h5", "parts"):
        assert_clean(read_table(name))
    monkeypatch.setattr(tables, "_MOST_IN_MEMORY", 100)
    large = read_table("t.h5")
    assert isinstance(large.values, np.memmap)
    assert_clean(large)


def test_missing_labels_are_masked_and_other_text_is_refused():
    rows = [["A", "1", "2", "3"], *([cell, "1", "5", "2"] for cell in ("1.5", "", "NA", "<0.1"))]
    assert_array_equal(read(text(rows[:4])).labels(["A"]), [[1.5], [np.nan], [np.nan]])
    with pytest.raises(InputError, match=r"spectrum 4: A is '<0\.1'"):
        read(text(rows)).labels(["A"])


def test_thousands_or_decimals_must_be_told():
    content = "id;400;500;600\na;1,250;2,500;1,125\nb;1,500;2,250;1,375\n"
    with pytest.raises(InputError, match=r"'1,250'.*--decimal"):
        read(content)
    assert read(content, decimal="comma").values[0, 0] == 1.25
    assert read(content, decimal="point").values[0, 0] == 1250


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no table"),
        (text(ROWS[:1]), "no spectra"),
        (text(ROWS)[:-200], "Spectrum 6 .* no value at 1"),
        (text([*ROWS, [*ROWS[1], "7"]]), "64 cells, and the header 63"),
        (text([ROWS[0], [*ROWS[1][:-1], "#DIV/0!"]]), "'#DIV/0!' at 1236"),
        (text([ROWS[0], [*ROWS[1][:-1], "1e300"]]), r"1e\+300 in channel 60"),
        (text([[*ROWS[0][:-1], "1000"], *ROWS[1:]]), "1000 names two channels"),
        ("id,red,green,blue\na,b,c,d\n", "must be numbers"),
        (("é" + text(ROWS)).encode("cp1252"), "not UTF-8"),
    ],
    ids=lambda value: value[:25],
)
def test_a_faulty_file_names_the_cause(content, cause):
    with pytest.raises(InputError, match=rf"t\.csv.*{cause}"):
        read(content)


def test_a_spoiled_wavelength_is_reported():
    with pytest.warns(UqpotWarning, match="'#REF!' lies between channels"):
        assert len(read(text(ROWS).replace("1004,", "#REF!,", 1)).wavelengths) == 59


def test_an_npz_cannot_run_code():
    np.savez("t.npz", spectra=CLEAN.values, note=np.array([print] * 6, object))
    with pytest.raises(InputError, match="Object arrays"):
        read_table("t.npz")


def test_the_mars_file_becomes_the_papers_input(data):
    table = read_table(data / CCS)
    found = Spectra(table, used_wavelengths(table.wavelengths, True), True)[np.arange(len(table))]
    assert found.shape == (25, 5605)
    raw = pd.read_csv(data / CCS, comment="#", header=None).to_numpy()
    wave, parts = raw[:, 0].round(3), []
    for low, high in (246.635, 338.457), (382.13, 473.184), (492.427, 849.0):
        part = raw[(wave > low) & (wave < high), 6:31]
        parts.append(part / part.max(axis=0))
    assert_allclose(found, np.log(np.vstack(parts).clip(0) + 0.5).T, atol=1e-6)


def test_real_tables_equal_what_pandas_reads(data):
    path = data / "formats/pyhat-two-row-header.csv"
    expected = pd.read_csv(path, header=[0, 1])
    assert_allclose(read_table(path).values, expected["wvl"], rtol=1e-6)
    soil, expected = read_table(path := data / "spectra/soil.csv.gz"), pd.read_csv(path)
    assert_allclose(soil.values, expected.iloc[:, 4:], rtol=1e-6)
    assert_allclose(soil.labels(["Nt", "CEC"]), expected[["Nt", "CEC"]])
    assert len(soil.where({"train": 1})) == expected["train"].sum()


def test_a_pds_folder_is_matched_with_the_composition_table(data):
    source = data / "spectra/chemcam/compositions.csv"
    for folder in ("swy_1", "201424M", "unknown rock"):
        write_ccs(Path("calib", folder, "a.csv"), np.arange(300, 310), np.eye(7, 10) + 1)
    Path("calib/ccam_calibration_compositions.csv").write_bytes(source.read_bytes())
    with pytest.warns(UqpotWarning, match="1 folders have no composition: unknown rock"):
        table = read_table("calib")
    expected = pd.read_csv(source, index_col="Target").loc[["201424"] * 2 + ["Swy-1"] * 2]
    assert list(table.column("Target")) == list(expected.index)
    assert_array_equal(table.labels(["SiO2", "K2O"]), expected[["SiO2", "K2O"]])
    assert_array_equal(table.values[:2], np.eye(7, 10)[5:] + 1)
