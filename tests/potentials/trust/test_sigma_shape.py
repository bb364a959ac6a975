"""Force σ bends as held-out errors say, and rises where the data ends."""

import numpy as np
import pytest
from support import doubt as reference
from support.structures import alloy, alloy_frames, labelled

from uqpot.potentials.trust import sigma_shape
from uqpot.potentials.trust.evaluation import Rows


def rows_with(power, count=20_000):
    """The second element's errors are five times as large for the same σ."""
    rng = np.random.default_rng(0)
    lengths, second = rng.lognormal(0, 0.7, count), np.arange(count) % 2
    errors = rng.normal(size=(count, 3)) * (lengths**power * (1 + 4 * second))[:, None]
    sigma = np.sqrt(np.tile(lengths[:, None] ** 2 / 3, 3) + 0.01)
    elements = np.array(["Cu", "Au"])[second]
    return Rows(second, elements, elements, errors, errors, sigma, lengths, lengths)


@pytest.mark.parametrize(("power", "found"), [(0.3, 0.75), (0.85, 0.85), (1, 1), (1.4, 1)])
def test_the_exponent_is_that_of_the_errors_within_its_bounds(power, found):
    assert sigma_shape.likeliest_exponent(rows_with(power), ["Cu", "Au"]) == pytest.approx(found)


def test_the_bend_leaves_small_values_and_the_aleatoric_part_alone():
    rows = rows_with(1)
    bent, (knee, _) = (
        sigma_shape.bent(rows, ["Cu", "Au"], 0.8),
        sigma_shape.knees(rows, ["Cu", "Au"]),
    )
    before, after = (each.epistemic[rows.element == "Cu"] for each in (rows, bent))
    assert np.allclose(after, np.where(before < knee, before, knee * (before / knee) ** 0.8))
    assert np.allclose(bent.sigma_lengths**2 - bent.epistemic**2, 0.03)


def expanded(factor, rattle):
    atoms = alloy(7, (2, 2, 2), rattle=rattle, strain=0)
    atoms.set_cell(atoms.cell * factor, scale_atoms=True)
    return labelled(atoms)


def test_far_from_the_data_it_is_the_size_of_the_forces_although_the_fits_agree(model):
    """Beyond the cutoff neither fit has any force."""
    lone = expanded(1, 0)[:1]
    lone.pbc = False
    forces = [each.get_forces()[each.symbols == lone.symbols[0]] for each in alloy_frames(60)]
    large = np.quantile(np.linalg.norm(np.vstack(forces), axis=1), 0.95)
    assert reference.with_trust(model, {}).predict(lone)["force_sigma"] < 0.01 * large
    assert model.predict(lone)["force_sigma"] == pytest.approx(large / 1.6, rel=0.05)


def test_on_the_way_out_an_atom_is_doubted_or_its_error_is_covered(model):
    honest, doubted = [], []
    for factor in np.linspace(0.88, 1.2, 17):
        found = model.predict(atoms := expanded(factor, 0.04))
        errors = np.linalg.norm(found["forces"] - atoms.get_forces(), axis=1)
        honest.append((errors < 4 * found["force_sigma"]) | (found["doubt"] > 1))
        doubted.append(found["doubt"].max() > 1)
    assert np.mean(honest) > 0.95
    assert doubted[0] and doubted[-1] and not any(doubted[5:8])
