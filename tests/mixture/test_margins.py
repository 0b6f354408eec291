import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import wilks
from wilks import mixture
from wilks.mixture.margins import _moments

QUICK = {"n_boot": 39, "stop_early": 2, "n_jobs": 1}


def items(seed, n=300, rho=0.0, gap=0.0):
    rng = np.random.default_rng(seed)
    z = rng.multivariate_normal(np.zeros(4), rho + (1 - rho) * np.eye(4), n)
    z += gap * (rng.integers(2, size=(n, 1)) - 0.5)
    return np.digitize(z, [-1.7, -1.1, -0.6, 0.4]) + 1.0


def has_margins_of(x, drawn):
    return np.allclose(np.sort(np.asarray(drawn, float), 0), np.sort(x, 0), equal_nan=True)


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("covariance", ["EEI", "VVI", "EEE", "VVV"])
def test_replicates_have_the_answers_that_were_given(covariance, k):
    x = items(0, gap=1.5)
    drawn = mixture.fit(x, k, covariance=covariance).simulate(0)
    assert has_margins_of(x, drawn)
    assert len(np.unique(np.vstack([x, drawn]), axis=0)) > len(np.unique(x, axis=0))


def test_gaps_and_frequencies_are_kept():
    x = items(1, rho=0.4)
    x[::7, 1] = x[::11, 3] = np.nan
    counts = np.random.default_rng(0).integers(1, 4, len(x))
    fit = mixture.fit(x, 2, covariance="VVV", missing="ignore", sample_weight=counts)
    assert has_margins_of(np.repeat(x, counts, axis=0), fit.simulate(0))


def test_sampling_weights_give_the_weighted_margins():
    x = items(2, 2000)
    weights = np.where(x[:, 0] == 5, 0.25, 1.5)
    fit = mixture.fit(x, 1, covariance="VVI", sample_weight=weights)
    means = [fit.bootstrap_fit("parametric", np.random.default_rng(i)).means for i in range(20)]
    np.testing.assert_allclose(np.mean(means, axis=0), fit.means, atol=0.03)
    assert mixture.lrt(x, 1, covariance="VVI", sample_weight=weights, rng=0, **QUICK).pvalue > 0


@pytest.mark.parametrize("family", ["normal", "t", "gamma", {1: "lognormal", 2: "ordinal"}])
def test_observed_maps_every_continuous_column(family):
    x = np.random.default_rng(3).gamma(3.0, size=(400, 3))
    x[:, 2] = items(3, 400)[:, 0]
    drawn = mixture.fit(x, 2, family=family, margins="observed").simulate(0)
    assert has_margins_of(x[:, :2], np.asarray(drawn)[:, :2])


def test_auto_maps_only_items_and_model_none():
    x = np.column_stack([items(4)[:, 0], np.random.default_rng(4).gamma(3.0, size=300)])
    auto, model = (mixture.fit(x, 1, family="normal", margins=m) for m in ("auto", "model"))
    assert has_margins_of(x[:, 0], auto.simulate(0)[:, 0])
    assert not has_margins_of(x[:, 1], auto.simulate(0)[:, 1])
    assert model.simulate(0)[:, 0].max() > 5


def test_mapped_replicates_have_the_covariance_of_the_fit():
    fit = mixture.fit(items(5, 4000, rho=0.6), 1, covariance="VVV")
    drawn = np.vstack([fit.simulate(seed) for seed in range(10)])
    np.testing.assert_allclose(np.cov(drawn.T), fit.covariances[0], atol=0.02)


def test_latent_correlations_against_the_bivariate_normal():
    levels, shares = np.array([0.0, 1.0]), np.array([0.8, 0.2])
    cut = stats.norm.ppf([0.8])
    both = stats.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]]).cdf(np.r_[-cut, -cut])
    phi = (both - 0.04) / 0.16
    series = np.array([_moments.hermite_series(levels, shares, cut)] * 2)
    found = _moments.latent_correlations(np.array([[1, phi], [phi, 1]]), series)
    assert found[0, 1] == pytest.approx(0.7, abs=1e-3)


def test_tilting_equalises_variances_and_keeps_the_rest():
    table, levels = np.array([[30.0, 40, 40, 20, 10], [1, 3, 15, 50, 60]]), np.arange(5.0)
    tilted = _moments.with_variances(table, levels, np.ones(2))
    np.testing.assert_allclose(tilted.sum(axis=0), table.sum(axis=0))
    np.testing.assert_allclose(tilted @ levels, table @ levels, rtol=0.02)
    first, second = (np.cov(levels, aweights=row, ddof=0) for row in tilted)
    assert first == pytest.approx(second, rel=0.05)


def test_the_bootstrap_lets_the_margins_vary():
    x = items(6)
    fit = mixture.fit(x, 1, covariance="VVV")
    column = next(i for i, name in enumerate(fit.estimates) if name.startswith("mean"))
    means = fit.resampler()(0, 0, 400)[:, column]
    assert means.mean() == pytest.approx(x[:, 0].mean(), abs=0.02)
    assert means.std() == pytest.approx(stats.sem(x[:, 0]), rel=0.15)


@pytest.mark.parametrize(
    ("covariance", "k", "design"),
    [("EEI", 1, {}), ("VVV", 1, {"rho": 0.5}), ("EEI", 2, {"gap": 2.0})],
)
def test_the_null_is_seldom_rejected(covariance, k, design):
    tests = [
        mixture.lrt(items(i, 200, **design), k, covariance=covariance, rng=i, **QUICK)
        for i in range(25)
    ]
    assert sum(test.pvalue <= 0.05 for test in tests) <= 4


def test_classes_are_found_and_the_model_alone_would_invent_them():
    assert mixture.lrt(items(0, gap=1.5), 1, covariance="EEI", rng=0, **QUICK).pvalue <= 0.05
    assert mixture.lrt(items(0), 1, covariance="EEI", margins="model", **QUICK).pvalue <= 0.05


def test_every_route_to_a_test_agrees():
    x, options = pd.DataFrame(items(7, 150)), {"n_boot": 19, "rng": 1}
    direct = mixture.lrt(x, 2, covariance="EEE", n_jobs=1, **options).null_distribution
    fits = pickle.loads(pickle.dumps([mixture.fit(x, k, covariance="EEE") for k in (2, 3)]))
    np.testing.assert_allclose(wilks.lrt(*fits, n_jobs=2, **options).null_distribution, direct)
    many = mixture.lrt_many([items(i, 150) for i in range(4)], 1, covariance="EEI", **options)
    assert np.median(many.pvalue) > 0.1


def test_power_draws_items():
    fits = [mixture.fit(items(8, gap=1.5), k, covariance="VVI") for k in (1, 2)]
    assert set(np.unique(fits[1].resized(77).simulate(0))) <= {1, 2, 3, 4, 5}
    assert wilks.power(*fits, n=200, n_sim=6, rng=0, n_jobs=1).power[0] > 0.6


def test_checkpoints_know_only_of_margins_that_act():
    def signatures(x):
        options = ("auto", "model", "observed")
        return [mixture.fit(x, 1, family="normal", margins=m).signature for m in options]

    auto, model, observed = signatures(items(9))
    assert model != auto == observed
    auto, model, observed = signatures(np.random.default_rng(9).normal(size=(50, 2)))
    assert model == auto != observed


def test_what_cannot_be_tested_is_refused():
    x = items(10)
    with pytest.raises(ValueError, match="so few levels cannot show classes"):
        mixture.lrt(x[:, 0], 1, family="normal")
    with pytest.raises(ValueError, match="is the data themselves"):
        mixture.lrt(np.random.default_rng(0).normal(size=50), 1, margins="observed")
    with pytest.raises(ValueError, match="fitted as discrete"):
        mixture.fit(x, 1, margins="observed")
    with pytest.raises(ValueError, match="Refit both with the same"):
        wilks.lrt(
            mixture.fit(x, 1, covariance="EEI"),
            mixture.fit(x, 2, covariance="EEI", margins="model"),
        )


def test_a_default_rejection_says_that_items_are_taken_as_independent():
    def is_said(x):
        return "beyond correlation" in " ".join(mixture.lrt(x, 1, rng=0, **QUICK).notes)

    assert is_said(items(11, rho=0.5))
    assert not is_said(items(11))


def test_a_spherical_null_can_still_be_rejected():
    x = items(12, 150) * [1, 1, 1, 3]
    fits = [mixture.fit(x, 1, covariance=model) for model in ("EII", "VVI")]
    assert wilks.lrt(*fits, reference="bootstrap", rng=0, **QUICK).pvalue <= 0.05
