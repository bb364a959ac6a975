"""What training says about data that looks wrong."""

import re
import warnings

import pytest
from ase import units
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from support.structures import alloy_frames, labelled

from uqpot import InputError, UqpotWarning
from uqpot.potentials.data.consistency import check_consistency
from uqpot.potentials.settings import Settings
from uqpot.potentials.train import plan
from uqpot.structures.checks.splits import folds
from uqpot.structures.readers import read_frames


def prepare(frames, valid=None, **options):
    return plan.prepare(frames, valid, Settings(descriptor="fast", **options)).dataset


def rattled(atoms, seed):
    atoms.rattle(0.04 + 0.01 * (seed % 7), seed)
    return atoms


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


def test_a_duplicate_is_kept_on_one_side():
    frames, fresh = alloy_frames(20), alloy_frames(1, 50)
    with pytest.warns(UqpotWarning, match="1 training frame.*frame 7, which is frame 1"):
        found = prepare(frames, [*fresh, frames[7]])
    assert (len(found.frames), len(found.held_out)) == (19, 2)
    assert "frame 7" not in [frame.origin for frame in found.frames]
    with pytest.warns(UqpotWarning, match="20 training frame.*only for training"):
        found = prepare(frames, frames)
    assert len(found.frames) == 20 and found.folds and not found.held_out
    assigned = folds(read_frames(frames + frames[::-1]), 4, seed=0)
    assert list(assigned[:20]) == list(assigned[:19:-1])


def test_a_far_energy_is_named():
    frames = alloy_frames(20)
    frames[13].calc.results["energy"] += 400
    with pytest.warns(UqpotWarning, match=r"1 frame.*far off the rest.*frame 13 \(50"):
        prepare(frames)


@pytest.mark.parametrize(
    ("factor", "cause"), [(1 / units.Hartree, "Hartree"), (units.mol / units.kcal, "kcal/mol")]
)
def test_energies_in_other_units_are_refused_or_among_strained_cells_named(factor, cause):
    with pytest.warns(UqpotWarning, match=cause):
        prepare(scaled("energy", factor), stress_weight=0)
    frames = [labelled(rattled(bulk("Cu", cubic=True).repeat((2, 2, 1)), k)) for k in range(20)]
    for atoms in frames:
        atoms.calc.results["energy"] *= factor
    with pytest.raises(InputError, match="times as much as the forces imply") as refusal:
        prepare(frames, stress_weight=0)
    stated = float(str(refusal.value).split()[2])
    assert stated == pytest.approx(factor, rel=0.3)


@pytest.mark.parametrize(
    ("count", "reversed_"),
    [(40, slice(None)), (5, slice(None)), (40, slice(20, None)), (40, slice(None, None, 3))],
)
def test_gradients_given_as_forces_are_refused(count, reversed_):
    frames = alloy_frames(count)
    for atoms in frames[reversed_]:
        atoms.calc.results["forces"] *= -1
    with pytest.raises(InputError, match="sign of gradients") as refusal:
        prepare(frames, stress_weight=0)
    assert int(re.search(r"from frame (\d+)", str(refusal.value))[1]) in range(count)[reversed_]
    with pytest.warns(UqpotWarning, match="sign of gradients"):
        prepare(frames, stress_weight=0, keep_outliers=True)


def test_a_few_frames_of_a_small_molecule_are_not_taken_for_gradients():
    for first in range(0, 120, 6):
        frames = [rattled(molecule("CH3OH"), seed) for seed in range(first, first + 6)]
        for atoms in frames:
            atoms.calc = EMT()
            atoms.get_forces()
        check_consistency(read_frames(frames), use_stress=False)


def test_a_clusters_initial_charges_state_its_charge():
    frames = [rattled(molecule("CH3OH"), seed) for seed in range(4)]
    frames[2].set_initial_charges([0, -1, 0, 0, 0, 0])
    for atoms in frames:
        atoms.calc = EMT()
        atoms.get_forces()
    with pytest.raises(InputError, match=r"-1 in 1 frame.*frame 2"):
        prepare(frames)


def test_n2p2s_charge_lines_state_it_too(tmp_path):
    frame = "begin\natom 0 0 0 H 0 0 1 0 0\natom 1 0 0 H 0 0 -1 0 0\nenergy -1\ncharge {}\nend\n"
    (tmp_path / "input.data").write_text("".join(map(frame.format, (0.003, 0, 1))))
    with pytest.raises(InputError, match=r"0 in 2 frame.*1 in 1 frame"):
        prepare(tmp_path / "input.data", units="angstrom-ev")


def test_clusters_among_crystals_draw_no_warning():
    frames = [rattled(bulk("Cu", cubic=True).repeat((2, 1, 1)), seed) for seed in range(40)]
    for k, atoms in enumerate(frames[::2]):
        atoms.pbc, atoms.cell = False, [20 * (k % 2)] * 3
    for atoms in frames:
        atoms.info["energy"] = EMT().get_potential_energy(atoms)
        atoms.arrays["forces"] = EMT().get_forces(atoms)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UqpotWarning)
        assert len(prepare(frames).frames) == 40


@pytest.mark.parametrize(
    ("key", "values", "named"),
    [
        ("total_charge", (0, 1), "total charge"),
        ("Charge", (None, -2.0), "total charge"),
        ("spin", (1, 3), "spin state"),
        ("total_charge", (1, 1.0001), None),
        ("charge", (None, 0), None),
    ],
)
def test_frames_of_different_charge_or_spin_are_refused(key, values, named):
    frames = alloy_frames(20)
    for atoms, value in zip(frames, 10 * values, strict=True):
        atoms.info |= {} if value is None else {key: value}
    if named:
        with pytest.raises(InputError, match=f"differ in their {named}"):
            prepare(frames)
    else:
        assert len(prepare(frames).frames) == 20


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
