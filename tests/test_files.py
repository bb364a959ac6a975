import pandas as pd
import pytest
from support.structures import alloy_frames

from uqpot import InputError, UqpotWarning
from uqpot.files import read_options, write_table
from uqpot.structures.readers import read_frames


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("cutoff: 4\nseed: 1\ncutoff: 5\n", "'cutoff' twice, on lines 1 and 3"),
        ("energy-key: a\nenergy_key: b\n", "'energy_key' twice"),
        ("runs:\n- weights: {bulk: 1, bulk: 2}\n", "'bulk' twice"),
    ],
)
def test_a_repeated_yaml_key_is_an_error(tmp_path, text, name):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"a\.yaml gives {name}"):
        read_options(tmp_path / "a.yaml")


def test_a_merged_yaml_key_may_be_overridden(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a {x: 1, y: 1}\nb: {<<: *a, x: 2}\n")
    assert read_options(tmp_path / "a.yaml")["b"] == {"x": 2, "y": 1}


def test_signed_numbers_stay_numbers_and_formulas_become_text(tmp_path):
    numbers, formulas = ["-1.3e-04", "+2E5", "-1,5", "-1 200.5", "-"], ["-1+A1", "=1", "-e1", "@x"]
    write_table(tmp_path / "a.csv", pd.DataFrame({"y": numbers + formulas}))
    assert list(pd.read_csv(tmp_path / "a.csv")["y"]) == numbers + [f"'{f}" for f in formulas]


def test_a_warning_points_to_the_line_that_called_uqpot():
    frames = alloy_frames(2)
    del frames[1].calc.results["forces"]
    with pytest.warns(UqpotWarning, match="have no forces") as caught:
        read_frames(frames)
    assert [each.filename for each in caught] == [__file__]
