"""What training says about data that looks wrong."""

import warnings

import pytest
from ase import units
from support.structures import alloy_frames

from uqpot import InputError, UqpotWarning
from uqpot.potentials import trainer
from uqpot.potentials.settings import Settings
from uqpot.structures.readers import read_frames
from uqpot.structures.splits import folds


def prepare(frames, valid=None, **options):
    return trainer.prepare(frames, valid, Settings(descriptor="fast", **options)).dataset


def scaled(name, factor):
    frames = alloy_frames(40)
    for frame in frames:
        frame.calc.results[name] = frame.calc.results[name] * factor
    return frames


@pytest.mark.parametrize("name", ["mlearn/Si-test.extxyz", "mlearn/Mo-train.extxyz", None])
def test_sound_data_draws_no_warning(data, name):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UqpotWarning)
        assert prepare(data / name if name else alloy_frames(40)).frames


def test_a_duplicate_is_named_or_kept_on_one_side():
    frames = alloy_frames(20)
    with pytest.warns(UqpotWarning, match="1 of the validation frames.*frame 1 is frame 7"):
        prepare(frames, [*alloy_frames(1, 50), frames[7]])
    assigned = folds(read_frames(frames + frames[::-1]), 4, seed=0)
    assert list(assigned[:20]) == list(assigned[:19:-1])


def test_a_far_energy_is_named():
    frames = alloy_frames(20)
    frames[13].calc.results["energy"] += 400
    with pytest.warns(UqpotWarning, match=r"1 frame.*far off the rest.*frame 13 \(50"):
        prepare(frames)


@pytest.mark.parametrize(
    ("name", "factor", "cause"),
    [
        ("energy", 1 / units.Hartree, "Hartree"),
        ("energy", units.mol / units.kcal, "kcal/mol"),
        ("forces", -1, "may be gradients"),
    ],
)
def test_labels_in_other_units_draw_a_warning(name, factor, cause):
    with pytest.warns(UqpotWarning, match=cause):
        prepare(scaled(name, factor), stress_weight=0)


@pytest.mark.parametrize(
    ("unit", "factor"),
    [("ev-pressure", -1), ("gpa", 1 / units.GPa), ("kbar-pressure", -10 / units.GPa)],
)
def test_stress_in_another_unit_names_the_option_that_fixes_it(unit, factor):
    with pytest.raises(InputError, match=f"--stress-unit {unit},"):
        prepare(scaled("stress", factor))
    fixed = prepare(scaled("stress", factor), stress_unit=unit).frames[0]
    assert fixed.stress == pytest.approx(alloy_frames(1)[0].get_stress())


def test_fitsnaps_stress_is_caught(data):
    with pytest.raises(InputError, match="--stress-unit bar-pressure"):
        prepare(data / "formats/fitsnap-Ta-liquid.xyz")
