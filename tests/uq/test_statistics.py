"""The statistics, against other libraries and slow formulas."""

import numpy as np
import pytest
import scoringrules
import torch
from numpy.testing import assert_allclose
from scipy import integrate, spatial, stats
from sklearn.metrics import mean_absolute_error, roc_auc_score, root_mean_squared_error
from torch import distributions

from uqpot.uq import calibration, members, metrics, whitening
from uqpot.uq.frozen import LOG_VARIANCE_BOUND
from uqpot.uq.networks import last_layer, losses
from uqpot.uq.networks.layers import Dense, Noise, with_bias
from uqpot.uq.networks.network import bounded_variance

RNG = np.random.default_rng(0)
SIGMAS = RNG.uniform(0.2, 2, 4000)
ERRORS = RNG.normal(0, 1.4 * SIGMAS)


def test_metrics_match_other_libraries():
    found = metrics.accuracy(ERRORS) | metrics.calibration(ERRORS, SIGMAS, 0.6 * SIGMAS)
    low, high = stats.norm.interval(0.95, 0, SIGMAS)
    rmse = root_mean_squared_error(ERRORS, 0 * ERRORS)

    def gap(level):
        return abs(np.mean(np.abs(ERRORS) <= stats.norm.interval(level, 0, SIGMAS)[1]) - level)

    levels = np.linspace(1e-9, 1, 400)
    area = integrate.trapezoid([*map(gap, levels)], levels)
    assert found.pop("miscalibration_area") == pytest.approx(area, abs=1e-3)
    assert found == pytest.approx(
        {
            "rmse": rmse,
            "mae": mean_absolute_error(ERRORS, 0 * ERRORS),
            "rms_sigma": root_mean_squared_error(SIGMAS, 0 * SIGMAS),
            "rmsce": root_mean_squared_error(SIGMAS, np.abs(ERRORS)),
            "normalised_calibration_error": (SIGMAS.mean() - np.abs(ERRORS).mean()) / rmse,
            "coverage": np.mean((low <= ERRORS) & (high >= ERRORS)),
            "interval_width": np.mean(high - low),
            "interval_score": scoringrules.interval_score(ERRORS, low, high, 0.05).mean(),
            "epistemic_fraction": 0.36,
            "nll": -stats.norm.logpdf(ERRORS, 0, SIGMAS).mean(),
            "crps": scoringrules.crps_normal(ERRORS, 0.0, SIGMAS).mean(),
        }
    )


def test_rank_metrics_match_other_libraries_with_ties():
    tied, sizes = SIGMAS.round(1), np.abs(ERRORS)
    assert metrics.spearman(tied, sizes) == pytest.approx(stats.spearmanr(tied, sizes).statistic)
    assert metrics.auroc(tied, sizes > 2) == pytest.approx(roc_auc_score(sizes > 2, tied))
    assert np.isnan([metrics.spearman(0 * tied, sizes), metrics.auroc(tied, sizes < 0)]).all()


def test_bootstrap_resamples_frames_not_rows():
    frames = np.tile(np.arange(100), 30)
    values = ERRORS[frames]
    low, high = metrics.bootstrap(lambda k: {"mean": values[k].mean()}, frames, 1000)["mean"]
    assert high - low == pytest.approx(2 * 1.96 * stats.sem(ERRORS[:100]), rel=0.1)


def test_conformal_intervals_keep_their_promise_on_heavy_tails():
    draws = np.abs(np.random.default_rng(1).standard_t(2, (5000, 20)))
    hits = [
        row[0] <= calibration.conformal_factor(calibration.thinned(row[1:]), 0.9) for row in draws
    ]
    assert np.mean(hits) == pytest.approx(0.9, abs=0.015)


def test_scales_from_many_and_from_few_scores_cover():
    scores, index = np.abs(ERRORS / SIGMAS), np.arange(len(ERRORS))
    assert calibration.coverage_scale(scores, index // 10) == pytest.approx(1.4, rel=0.04)
    uneven = scores * (1 + index % 8)
    assert calibration.coverage_scale(uneven, index % 8) > 1.03 * calibration.coverage_scale(
        uneven, index
    )
    draws = np.abs(np.random.default_rng(1).normal(size=(3000, 5)))
    hits = [row[0] <= 1.96 * calibration.variance_scale(row[1:]) for row in draws]
    assert np.mean(hits) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("n_atoms", [1, 2, 4])
def test_a_prior_makes_up_for_what_few_errors_lack(n_atoms):
    """The true scale is log-normal, and the prior covers 95% of all errors."""
    rng = np.random.default_rng(2)
    draws = np.abs(rng.normal(size=(2000, 100))) * rng.lognormal(0, 0.7, (2000, 1))
    prior = np.quantile(draws, 0.95) / 1.96
    alone = draws[:, : 3 * n_atoms].max(axis=1) / 1.96
    raised = np.array([calibration.supported_scale(each, n_atoms, prior) for each in alone])
    before, after = (np.mean(draws[:, 50:] < 1.96 * each[:, None]) for each in (alone, raised))
    assert before < 0.93 and 0.95 < after < 0.99
    assert calibration.supported_scale(1.0, 3000, 6.0) == pytest.approx(1.0, abs=0.002)


def test_mixture_loss_and_variance_match_torch_distributions():
    generator = torch.Generator().manual_seed(0)
    means, spreads = torch.randn(2, 7, 3, 2, generator=generator)
    log_weights, stds = torch.randn(7, 3, generator=generator).log_softmax(-1), spreads.exp()
    mixture = distributions.MixtureSameFamily(
        distributions.Categorical(logits=log_weights),
        distributions.Independent(distributions.Normal(means, stds), 1),
    )
    nll = losses.mixture_nll(means, stds**2, log_weights)
    assert_allclose(nll, -mixture.log_prob(torch.zeros(7, 2)), rtol=1e-5)
    variance = losses.mixture_variance(means[..., 0], stds[..., 0] ** 2, log_weights)
    assert_allclose(variance, mixture.variance[:, 0], rtol=1e-5)
    assert losses.mixture_nll(1e4 * means, stds**2, log_weights).isfinite().all()


@pytest.mark.parametrize("diagonal", [False, True])
def test_laplace_offsets_give_the_inverse_precision(diagonal):
    features = torch.tensor(RNG.normal(size=(50, 6)) @ RNG.normal(size=(6, 6)))
    gram, generator = features.T @ features, torch.Generator().manual_seed(0)
    expected = np.linalg.inv(
        (np.diag(np.diag(gram)) if diagonal else gram.numpy()) + 0.5 * np.eye(6)
    )
    full = last_layer.laplace_offsets(gram, 0.5, 6, diagonal, generator)
    assert_allclose(full.T @ full, expected, atol=1e-10)
    few = torch.cat(
        [last_layer.laplace_offsets(gram, 0.5, 2, diagonal, generator) for _ in range(2000)]
    )
    assert_allclose(few.T @ few / 2000, expected, atol=0.05 * expected.max())


def test_laplace_offsets_do_not_jump_with_rounding():
    nudges = 1e-12 * torch.tensor(np.random.default_rng(0).normal(size=(2, 6, 6)))
    grams = torch.eye(6) + nudges + nudges.mT  # The nudge alone decides the eigenvectors.
    first, second = (
        last_layer.laplace_offsets(gram, 0.5, 2, False, torch.Generator().manual_seed(0))
        for gram in grams
    )
    assert_allclose(first, second, atol=1e-9)


def test_a_variance_row_finds_the_noise_and_stays_bounded():
    features = torch.tensor(np.column_stack([np.log(SIGMAS), RNG.normal(size=4000)]))
    row = last_layer.fit_variance_row(features, torch.tensor(ERRORS / 1.4) ** 2)
    assert (
        np.median(np.abs(bounded_variance(with_bias(features) @ row).sqrt().numpy() / SIGMAS - 1))
        < 0.1
    )
    assert bounded_variance(torch.tensor(1e9)).log() == pytest.approx(LOG_VARIANCE_BOUND)


@pytest.mark.parametrize("kind", ["flipout", "mean-field", "dropout"])
def test_a_random_layer_has_the_same_distribution_in_training_and_frozen(kind):
    layer, generator = Dense(torch.tensor([[1.0, -2.0, 0.5]])), torch.Generator().manual_seed(0)
    if kind == "dropout":
        layer.dropout, layer.n_dropped, variance = 0.2, 2, (9 + 4) * 0.25
    else:
        layer.spread(0.3, flipout=kind == "flipout")
        variance = 0.09 * (9 + 1 + 1)
    inputs, groups = torch.tensor([[3.0, 1.0]] * 3), torch.tensor([0, 0, 1])
    with torch.no_grad():
        live = torch.stack([layer(inputs, Noise(generator, groups))[:, 0] for _ in range(3000)])
        frozen = torch.cat(
            [layer.sample(Noise(generator)) @ with_bias(inputs[0]) for _ in range(3000)]
        )
    for samples in (live[:, 0], frozen):
        assert (samples.mean(), samples.var()) == pytest.approx((1.5, variance), rel=0.1)
    assert_allclose(live[:, 0], live[:, 1], atol=1e-6)
    assert np.corrcoef(live[:, 0], live[:, 2])[0, 1] == pytest.approx(
        float(kind == "mean-field"), abs=0.1
    )


def test_divergence_matches_torch_distributions():
    layer = Dense(torch.tensor([[1.0, -2.0, 0.5]]))
    layer.spread(0.3, flipout=False)
    pair = distributions.Normal(layer.weight, 0.3), distributions.Normal(0.0, 2.0)
    assert layer.divergence(2.0).item() == pytest.approx(
        distributions.kl_divergence(*pair).sum().item()
    )


def test_novelty_is_the_mahalanobis_distance_over_its_99th_percentile():
    samples = RNG.normal(size=(500, 4)) @ RNG.normal(size=(4, 4)) + 7
    rows = whitening.novelty_map(samples, floor=0)
    expected = spatial.distance.cdist(
        samples, [samples.mean(0)], "mahalanobis", VI=np.linalg.inv(np.cov(samples.T))
    )[:, 0]
    found = np.linalg.norm(samples @ rows[:, :-1].T + rows[:, -1], axis=1)
    assert_allclose(found, expected / np.quantile(expected, 0.99))


def test_unfit_members_are_found():
    good = ERRORS + 0.1 * SIGMAS
    found = members.faults([good, 0 * good + 1, good * np.nan, 3 * good, 0.99 * good], ERRORS)
    assert [fault and fault.split(":")[0] for fault in found] == [
        None,
        "collapsed",
        "diverged",
        "diverged",
        None,
    ]
