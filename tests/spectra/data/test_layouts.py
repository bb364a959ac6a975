import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.spectra import text

from uqpot import InputError, UqpotWarning
from uqpot.spectra import read_table

GRID = 400 + 2.5 * np.arange(24)
VALUES = (np.random.default_rng(0).normal(1, 0.02, (6, 24)) + np.sin(GRID / 9)).round(5) + 1
NUMBERS = [list(map(str, row)) for row in VALUES]
WAVES, PIXELS = list(map(str, GRID)), list(map(str, range(24)))


@pytest.fixture
def read(tmp_path):
    def parse(rows, turned=False, **options):
        (tmp_path / "t.csv").write_text(text(zip(*rows, strict=True) if turned else rows))
        return read_table(tmp_path / "t.csv", **options)

    return parse


def table(names=WAVES, corner="id", ids=tuple(f"s{k}" for k in range(6))):
    return [[corner, *names], *([str(own), *row] for own, row in zip(ids, NUMBERS, strict=True))]


def assert_right(found):
    assert_allclose(found.wavelengths, GRID)
    assert_allclose(found.values, VALUES, rtol=1e-6)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    "form", ["X{}", "wl_{}", "{}nm", "{} (cm-1)", "X{}.nm", "Abs {} nm", "I({})", "int-{}"]
)
def test_names_with_a_prefix_or_a_unit(read, form, turned):
    rows = table([form.format(each) for each in GRID], "wavelength" if turned else "id")
    with warnings.catch_warnings(action="error"):
        assert_right(read(rows, turned))


@pytest.mark.parametrize("ids", [range(6), range(101, 107), [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]])
@pytest.mark.parametrize("form", ["{}", "X{}"])
def test_sorted_ids_or_labels_are_not_wavelengths(read, form, ids):
    assert_right(read(table([form.format(each) for each in GRID], "y", ids)))


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("index", "axis", "place"),
    [("pixel", "wavelength", 0), ("", "wavelength", 0), ("", "x", 0), ("Pixel", "nm", 1)],
)
def test_an_index_beside_the_wavelengths(read, index, axis, place, turned):
    rows = table(corner=axis)
    rows.insert(place, [index, *PIXELS])
    assert_right(read(rows, turned, layout=None if turned else "rows"))


def test_the_column_of_wavelengths_may_come_last(read):
    header, *rows = table(corner="Wavelength (nm)")
    assert_right(read([*rows, header], turned=True))


def test_wavelengths_repeated_for_each_spectrum(read):
    header, *rows = table(corner="Wavelength")
    assert_right(read([line for row in rows for line in (header, row)], turned=True))
    shifted = ["Wavelength.1", *map(str, GRID + 0.3)]
    with pytest.raises(InputError, match="other wavelengths"):
        read([header, rows[0], shifted, rows[1]], turned=True)


@pytest.mark.parametrize("start", [0, 1])
def test_a_data_row_is_never_the_header(read, start):
    rows = table([f"band {letter}" for letter in "abcdefghijklmnopqrstuvwx"])
    with pytest.raises(InputError, match="looks like data"):
        read(rows[start:])
    rising = [[row[0], *sorted(row[1:])] for row in rows]
    with pytest.raises(InputError, match="looks like data"):
        read(rising[start:])


def test_an_unclear_layout_is_asked_for(read):
    rows = table(corner="", ids=range(1, 7))
    uneven = table([f"{400 + k**2}" for k in range(24)], "", range(6))
    for each in (rows, uneven):
        with pytest.raises(InputError, match="--layout"):
            read(each, turned=True)
    assert_right(read(rows, turned=True, layout="columns"))


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(("name", "summary"), [("Total", np.sum), ("", np.sum), ("Mean:", np.mean)])
def test_a_summary_of_the_spectra_is_left_out_and_named(read, name, summary, turned):
    rows = [*table(corner="wave" if turned else "id"), [name, *map(str, summary(VALUES, axis=0))]]
    with pytest.warns(UqpotWarning, match=rf"1 line\(s\) that sum up the others: 7 \('{name}'"):
        found = read(rows, turned)
    assert_allclose(found.values[found.columns.index], VALUES, rtol=1e-6)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("place", "name"),
    [
        (0, "#REF!"),
        (0, ""),
        (0, "NaN"),
        (0, "about 400"),
        (5, "4l2.5"),
        (23, "45?.5"),
        (23, "Total"),
        (23, ""),
    ],
)
def test_an_unreadable_channel_is_named(read, place, name, turned):
    names = [*WAVES[:place], name, *WAVES[place + 1 :]]
    with pytest.warns(UqpotWarning, match=name.replace("?", ".") or "no wavelength"):
        found = read(table(names, "wave" if turned else "id"), turned)
    assert_allclose(found.wavelengths, np.delete(GRID, place))
