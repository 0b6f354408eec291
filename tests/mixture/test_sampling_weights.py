"""Fractional `sample_weight`, which says how many people a row stands for and not how many rows."""

import numpy as np
import pytest

import wilks
from wilks import mixture

RNG = np.random.default_rng(0)
X = RNG.normal(size=400) + 5 * (RNG.random(400) < 0.4)
WEIGHTS = RNG.gamma(2, 500, 400)


def test_the_estimates_are_weighted_and_the_rows_count_by_their_effective_number():
    fit = mixture.fit(X, 1, sample_weight=WEIGHTS)
    assert fit.means.item() == pytest.approx(np.average(X, weights=WEIGHTS))
    assert fit.n_obs == pytest.approx(WEIGHTS.sum() ** 2 / (WEIGHTS**2).sum())
    assert fit.loglik == pytest.approx(fit.n_obs * np.average(fit.logpdf(X), weights=WEIGHTS))
    assert not fit.resolution.any()
    assert fit.refit(X).loglik == pytest.approx(fit.loglik)


def test_their_scale_and_the_rows_order_change_nothing():
    test = mixture.lrt(X, 2, sample_weight=WEIGHTS, n_boot=20, rng=0)
    again = mixture.lrt(X[::-1], 2, sample_weight=WEIGHTS[::-1] / WEIGHTS.sum(), n_boot=20, rng=0)
    assert again.statistic == pytest.approx(test.statistic, abs=1e-4)
    np.testing.assert_allclose(again.null_distribution, test.null_distribution, atol=1e-3)
    assert mixture.fit(X, 2, sample_weight=np.full(400, 0.3)).loglik == mixture.fit(X, 2).loglik


def test_expansion_weights_add_no_classes():
    rng = np.random.default_rng(1)
    items = rng.random((800, 6)) < np.where(rng.random((800, 1)) < 0.5, 0.85, 0.2)
    assert mixture.select(items, range(1, 5), sample_weight=rng.gamma(2, 900, 800)).best.k == 2


def test_replicates_keep_the_weights():
    weights = np.random.default_rng(2).lognormal(0, 1, 200)
    noise = np.random.default_rng(3).normal(size=(200, 200))
    tests = [mixture.lrt(x, 1, sample_weight=weights, n_boot=5, rng=i) for i, x in enumerate(noise)]
    replicates = np.concatenate([test.null_distribution for test in tests])
    above = np.mean([test.statistic > np.quantile(replicates, 0.8) for test in tests])
    assert above == pytest.approx(0.2, abs=0.09)


@pytest.mark.parametrize("statistic", [None, lambda fit: {"mean(x)[0]": fit.means.item()}])
@pytest.mark.parametrize("kind", ["parametric", "cases"])
def test_errors_are_those_of_a_weighted_mean(kind, statistic):
    fit = mixture.fit(X, 1, sample_weight=WEIGHTS)
    table = wilks.bootstrap(fit, kind=kind, statistic=statistic, n_boot=400, rng=0).to_frame()
    assert table["se"]["mean(x)[0]"] == pytest.approx(X.std() / np.sqrt(fit.n_obs), rel=0.15)


def test_power_and_tests_at_the_same_k_take_them():
    one, two = (mixture.fit(X, k, sample_weight=WEIGHTS) for k in (1, 2))
    assert wilks.power(one, two, n=120, n_sim=10, rng=0).power[0] == 1
    equal = mixture.fit(X, 2, covariance="E", sample_weight=WEIGHTS)
    assert wilks.lrt(equal, two, reference="bootstrap", n_boot=10, rng=0).n_failed == 0
