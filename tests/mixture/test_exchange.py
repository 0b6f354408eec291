"""The search that skips the smaller fits, against the one that grows through them."""

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

import wilks
from tests.mixture import naive
from wilks import mixture
from wilks.mixture import _solve
from wilks.mixture.core._moves import Moves

K = 8


def groups(seed, n=1200):
    """Clear groups of unequal sizes, near the corners of a cube."""
    rng = np.random.default_rng(seed)
    corners = 12 * (np.arange(K)[:, None] >> np.arange(3) & 1) + rng.normal(size=(K, 3))
    return corners[rng.choice(K, n, p=rng.dirichlet(np.full(K, 8)))] + rng.normal(size=(n, 3))


def both_fits(monkeypatch, x, k, **options):
    usual = mixture.fit(x, k, **options)
    with monkeypatch.context() as patch:
        patch.setattr(_solve, "suits_exchange", lambda *_: False)
        return usual, mixture.fit(x, k, **options)


def exchanged(x, k, **options):
    fit = mixture.fit(x, 1, **options)
    return _solve.Solver(fit._sample, fit._settings, k).exchanged(k, lambda: None)


def skipped_smaller_fits(fit):
    direct = _solve.Solver(fit._sample, fit._settings, fit.k).exchanged(fit.k, lambda: None)
    return direct is not None and (direct.loglik, direct.n_starts) == (fit.loglik, fit.n_starts)


@pytest.mark.parametrize(
    "options",
    [
        *({"covariance": model} for model in ["VVV", "VVI", "EII", "EEE", "VII", "EEI"]),
        {"constraint": mixture.Ratio(0.9)},
        {"constraint": mixture.Floor(1.1)},
        {"sample_weight": np.arange(1200) % 3},
        {"rng": 5},
    ],
)
def test_clear_groups_reach_the_same_maximum(monkeypatch, options):
    usual, grown = both_fits(monkeypatch, groups(0), K, **options)
    assert skipped_smaller_fits(usual)
    assert usual.loglik == pytest.approx(grown.loglik, abs=1e-2)
    assert usual.constraint_binds == grown.constraint_binds


def overlapping(seed, n=500):
    rng = np.random.default_rng(seed)
    return 2 * rng.normal(size=(12, 2))[rng.integers(12, size=n)] + rng.standard_t(8, (n, 2))


@pytest.mark.parametrize(
    ("model", "kind"), [("VVV", "full"), ("VII", "spherical"), ("EEE", "tied")]
)
def test_overlapping_groups_are_fitted_as_well_as_by_ten_starts_from_k_means(model, kind):
    x = overlapping(0)
    fit = mixture.fit(x, K, covariance=model)
    peer = GaussianMixture(K, covariance_type=kind, n_init=10, random_state=0).fit(x)
    assert fit._solution.is_quick
    assert fit.converged
    assert fit.loglik > len(x) * peer.score(x)


def test_more_starts_than_the_default_never_find_less():
    x = overlapping(1, 200)
    usual, more = (mixture.fit(x, 7, covariance="EII", n_starts=n) for n in (None, 33))
    assert more.loglik > usual.loglik - 0.011


def test_select_gives_the_fit_by_growth(monkeypatch):
    x = overlapping(1, 200)
    grown = both_fits(monkeypatch, x, 7, covariance="EII")[1]
    assert mixture.select(x, [7], "EII").best.loglik == pytest.approx(grown.loglik, abs=1e-6)


def test_a_test_searches_a_quick_null_in_full():
    x = overlapping(2, 200)
    null, alternative = (mixture.fit(x, k, covariance="EII") for k in (7, 8))
    direct = mixture.lrt(x, 7, covariance="EII", n_boot=1, rng=0)
    assert null._solution.is_quick
    assert direct.null.loglik > null.loglik - 0.011
    two_steps = wilks.lrt(null, alternative, n_boot=1, rng=0)
    assert two_steps.statistic == pytest.approx(direct.statistic, abs=0.03)


def test_overlapping_groups_in_many_columns_are_left_to_growth():
    assert exchanged(np.random.default_rng(0).normal(size=(400, 41)), K, covariance="VII") is None


def test_the_order_of_rows_and_columns_changes_nothing():
    x = groups(2)
    fits = [mixture.fit(rows, K) for rows in (x, x[::-1, ::-1])]
    assert all(map(skipped_smaller_fits, fits))
    assert fits[0].loglik == pytest.approx(fits[1].loglik, abs=1e-4)


def test_a_far_row_outside_the_sample_of_long_data_is_noticed():
    x = groups(3, 45_000)
    assert not exchanged(x, K, covariance="VII").is_quick
    x[20_001] = 1e4
    weights = exchanged(x, K, covariance="VII").parameters.weights
    assert weights.min() * len(x) == pytest.approx(1)


def test_a_number_of_starts_is_obeyed():
    assert mixture.fit(groups(0), K, n_starts=5).n_starts <= 7


def test_a_merge_loses_what_the_pair_gains_on_its_own_rows():
    near = naive.clusters(400, 3, 2, gap=6)
    fit = mixture.fit(np.vstack([near, naive.clusters(200, 3, 1) + 100]), 3)
    family, search = fit._settings.search(fit._sample, 4, 1)
    moves = Moves(search, fit._sample.rows(), 1_000)
    moves.survey(family.pack(*fit._solution.parameters))
    gap = mixture.fit(near, 2).loglik - mixture.fit(near, 1).loglik
    assert moves.merges(np.array([[0, 1]], np.intp))[1] == pytest.approx([gap], abs=1e-2)
