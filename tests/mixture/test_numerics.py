"""Extreme values, long data and gaps: places where a plain formula or a shortcut goes wrong."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import stats

from tests.mixture import naive
from wilks import mixture
from wilks.mixture import Binomial, Gamma, Mixture, NegativeBinomial, Poisson, StudentT


def log_gamma(x):
    shifted = x + 40
    series = 1 / (12 * shifted) - 1 / (360 * shifted**3) + 1 / (1260 * shifted**5)
    stirling = (shifted - Decimal("0.5")) * shifted.ln() - shifted + Decimal(math.tau).ln() / 2
    return stirling + series - math.prod(x + i for i in range(40)).ln()


def exact_logpdf(component, x):
    """The textbook formula, in 70 digits."""
    with localcontext(prec=70):
        x = Decimal(float(x))
        a, *rest = (Decimal(getattr(component, name)) for name in component.parameters)
        if isinstance(component, Poisson):
            return float(x * a.ln() - a - log_gamma(x + 1))
        if isinstance(component, Binomial):
            n = Decimal(component.trials)
            ways = log_gamma(n + 1) - log_gamma(x + 1) - log_gamma(n - x + 1)
            return float(ways + x * a.ln() + (n - x) * (1 - a).ln())
        if isinstance(component, NegativeBinomial):
            size = 1 / rest[0]
            ways = log_gamma(x + size) - log_gamma(size) - log_gamma(x + 1)
            return float(ways + size * (size / (size + a)).ln() + x * (a / (size + a)).ln())
        if isinstance(component, Gamma):
            return float((a - 1) * x.ln() - x / rest[0] - a * rest[0].ln() - log_gamma(a))
        loc, scale = rest
        peak = log_gamma((a + 1) / 2) - log_gamma(a / 2) - (a * Decimal(math.pi)).ln() / 2
        return float(peak - scale.ln() - (a + 1) / 2 * (1 + ((x - loc) / scale) ** 2 / a).ln())


@pytest.mark.parametrize("size", [1e3, 1e4, 1e5, 1e6, 1e10, 1e14])
def test_densities_are_accurate_at_every_size(size):
    components = [
        Poisson(size),
        Binomial(size, 0.3),
        Binomial(size, 2 / size),
        Binomial(size, 1 - 1 / 1024),
        NegativeBinomial(size, 0.05),
        NegativeBinomial(size, 1 / size),
        NegativeBinomial(size, 1e-4 / size),
        Gamma(size, 3.0),
        Gamma(size, 1e-30),
        StudentT(size, 1e9, 2.0),
    ]
    for component in components:
        mean, variance = component._moments()
        x = mean + math.sqrt(variance) * np.array([-3, -0.5, 0, 0.1, 4])
        if component.discrete:
            x = np.clip(np.round(x), 0, getattr(component, "trials", np.inf))
        expected = [exact_logpdf(component, value) for value in x]
        # Parameters are held as logs, whose last bit is this many standard deviations.
        tolerance = 2e-9 + 1e-13 * math.sqrt(size)
        np.testing.assert_allclose(Mixture([component]).logpdf(x), expected, 0, tolerance)


@pytest.mark.parametrize("component", [Poisson(3), Poisson(1e-250), NegativeBinomial(2, 0.5)])
def test_a_huge_count_among_small_ones(component):
    x = [0, 5, 1e5, 1e5 + 1, 1e13]
    expected = [exact_logpdf(component, value) for value in x]
    np.testing.assert_allclose(Mixture([component]).logpdf(x), expected, 1e-13, 1e-12)


@pytest.mark.parametrize("centre", [1e4, 1e6, 1e10, 1e14])
@pytest.mark.parametrize("family", ["poisson", "negative-binomial", "binomial", "gamma"])
def test_fits_far_from_zero_reach_the_truths_likelihood(family, centre):
    spread = {"gamma": centre * 1e-9 + 1}.get(family, math.sqrt(centre))
    make = {
        "poisson": Poisson,
        "negative-binomial": lambda mean: NegativeBinomial(mean, 0.01 / mean),
        "binomial": lambda mean: Binomial(4 * centre, mean / (4 * centre)),
        "gamma": lambda mean: Gamma((mean / spread) ** 2, spread**2 / mean),
    }[family]
    truth = Mixture([make(centre + 7 * spread * j) for j in range(3)])
    x = centre + spread * (np.random.default_rng(0).normal(size=300) + 7 * (np.arange(300) % 3))
    x = x if family == "gamma" else np.round(x)
    fit = mixture.fit(x, 3, family=Binomial(4 * centre) if family == "binomial" else family)
    assert fit.converged
    assert 0 <= fit.loglik - truth.logpdf(x).sum() < 20
    assert fit.loglik == pytest.approx(fit.logpdf(x).sum(), abs=1e-3)


def test_several_columns_of_large_counts():
    rng = np.random.default_rng(0)
    truth = Mixture([Poisson(1e8 + 3e4 * rng.normal(size=3)) for _ in range(4)])
    x = truth.sample(400, rng=0)
    assert mixture.fit(x, 4, family="poisson").loglik >= truth.logpdf(x).sum()


@pytest.mark.parametrize("family", ["t", "exponential", "gamma", "uniform", "normal"])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-50), (0, 1e50), (1e10, 1), (-1e45, 1e36)])
def test_units_and_offsets_change_only_the_jacobian(family, offset, unit):
    offset = 0 if family in ("exponential", "gamma") else offset
    rng = np.random.default_rng(1)
    x = np.append(rng.gamma(3, 1, 150), rng.gamma(30, 1, 150))
    plain, moved = (
        mixture.fit(values, 2, family=family, resolution=None) for values in (x, offset + unit * x)
    )
    assert moved.loglik + len(x) * math.log(unit) == pytest.approx(plain.loglik, abs=5e-3)


def test_long_data_with_trials():
    rng = np.random.default_rng(0)
    trials = rng.integers(100, 5000, 45_000)
    hits = rng.binomial(trials, rng.choice([0.2, 0.5], len(trials)))
    fit = mixture.fit(hits, 2, family=Binomial(trials))
    assert [c.p for c in fit.components] == pytest.approx([0.2, 0.5], abs=1e-3)
    assert mixture.lrt(hits, 1, family=Binomial(trials), n_boot=2, rng=0).pvalue == 1 / 3


@pytest.mark.parametrize("family", ["normal", "gamma"])
def test_a_few_heavy_rows_in_long_data_count_as_their_repeats(family):
    rng, n, d = np.random.default_rng(0), 41_000, 3 if family == "normal" else 1
    x, counts = rng.normal(10, 1, (n, d)), np.ones(n, int)
    x[:40], counts[:40] = rng.normal(np.repeat([[8.5], [11.5]], 20, 0), 0.3, (40, d)), 1_600
    options = {"family": family, "n_starts": 12}
    weighted = mixture.fit(x, 3, sample_weight=counts, **options)
    repeated = mixture.fit(x.repeat(counts, axis=0), 3, **options)
    assert weighted.loglik == pytest.approx(repeated.loglik, abs=0.01)


@pytest.mark.long
def test_intervals_among_more_rows_than_one_sort_takes():
    rng = np.random.default_rng(0)
    x = rng.permutation(np.append(rng.random(400_000), 3 + rng.random(110_000)))
    fit = mixture.fit(x, 2, family="uniform", n_starts=1)
    assert [c.center for c in fit.components] == pytest.approx([0.5, 3.5], abs=1e-3)


def with_gaps(x, share, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def flatness(fit):
    values = np.linalg.eigvalsh(fit.distribution.covariances)
    return (values[:, 0] / values[:, -1]).min()


@pytest.mark.parametrize(("model", "k"), [("VVV", 1), ("EEE", 2), ("VEE", 2), ("VVV", 2)])
@pytest.mark.parametrize("digits", [15, 4])
def test_a_fit_that_collapses_onto_the_few_complete_rows_is_refused(model, k, digits):
    """Four rows have all five columns, and the others lack one each."""
    x = np.random.default_rng(0).normal(size=(14, 5)).round(digits)
    x[np.arange(4, 14), np.arange(10) % 5] = np.nan
    for call in mixture.fit, mixture.lrt:
        with pytest.raises(ValueError, match="no maximum"):
            call(x, k if call is mixture.fit else 1, covariance=model, missing="ignore")
    assert mixture.select(x, [1], ["EII", model], missing="ignore").best.covariance == "EII"
    bounded = mixture.fit(x, k, covariance=model, missing="ignore", constraint=mixture.Floor(0.05))
    assert bounded.constraint_binds


def test_a_column_with_a_value_for_each_component_is_refused():
    x = naive.clusters(60, 2, 2, gap=20)
    x[np.argsort(x[:, 0])[1:-1], 1] = np.nan
    with pytest.raises(ValueError, match="no maximum"):
        mixture.fit(x, 2, covariance="EEI", missing="ignore", resolution=None)


@pytest.mark.parametrize("model", ["VVV", "VVI"])
def test_one_component_with_few_complete_rows_rests_on_a_floor(model):
    x = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([[0], [20]], 150, axis=0)
    x[1:150, 1] = np.nan
    fit = mixture.fit(x, 2, covariance=model, missing="ignore")
    assert fit.converged
    assert fit.constraint_binds
    assert flatness(fit) > 1e-4


def test_a_near_identity_that_many_rows_show_is_kept():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 4))
    x[:, 3] = x[:, :3].sum(axis=1) + 1e-4 * rng.normal(size=200)
    fit = mixture.fit(with_gaps(x, 0.1), 1, missing="ignore")
    residual = np.array([1, 1, 1, -1])
    assert math.sqrt(residual @ fit.covariances[0] @ residual) == pytest.approx(1e-4, rel=0.2)


def test_few_complete_rows_are_no_fault_in_themselves():
    x = with_gaps(np.random.default_rng(0).normal(size=(300, 12)), 0.3)
    assert 0 < np.isfinite(x).all(axis=1).sum() <= 12
    fit = mixture.fit(x, 1, missing="ignore")
    assert fit.converged
    assert flatness(fit) > 0.1


def test_a_wide_diagonal_fit_with_gaps_is_that_of_each_column():
    x = with_gaps(np.random.default_rng(0).normal(size=(400, 300)), 0.1)
    fit = mixture.fit(x, 1, covariance="VVI", missing="ignore", tol=1e-12)
    logs = stats.norm(np.nanmean(x, axis=0), np.nanstd(x, axis=0)).logpdf(x)
    assert fit.loglik == pytest.approx(np.nansum(logs), abs=1e-6)
    np.testing.assert_allclose(fit.logpdf(x), np.nansum(logs, axis=1), atol=1e-4)


def marginal_logpdf(fit, x):
    def density(row):
        seen = np.isfinite(row)
        return sum(
            weight * stats.multivariate_normal(mean[seen], covariance[seen][:, seen]).pdf(row[seen])
            for weight, mean, covariance in zip(
                fit.weights, fit.means, fit.covariances, strict=True
            )
        )

    return np.log([density(row) for row in x])


@pytest.mark.parametrize(("share", "noise"), [(0.06, 1.0), (0.2, 1.0), (0.1, 1e-3)])
@pytest.mark.parametrize("model", ["VVV", "EEE"])
def test_scattered_gaps_give_the_same_by_rows_as_by_patterns(model, share, noise, monkeypatch):
    x = naive.clusters(300, 8, 2, gap=6)
    x[:, -1] = x[:, :-1].sum(axis=1) + noise * x[:, -1]
    x = with_gaps(x, share)
    by_rows = mixture.fit(x, 2, covariance=model, missing="ignore", tol=1e-12)
    assert by_rows._sample.has_scattered_gaps
    expected = marginal_logpdf(by_rows, x)
    np.testing.assert_allclose(by_rows.logpdf(x), expected, atol=1e-6)
    monkeypatch.setattr("wilks.mixture.data._sample._FEW_PATTERNS", len(x))
    by_patterns = mixture.fit(x, 2, covariance=model, missing="ignore", tol=1e-12)
    np.testing.assert_allclose(by_rows.logpdf(x), expected, atol=1e-6)
    assert [by_rows.loglik, by_patterns.loglik] == pytest.approx([expected.sum()] * 2, abs=1e-4)
    np.testing.assert_allclose(by_rows.covariances, by_patterns.covariances, atol=1e-3)


def test_a_collapse_is_refused_among_scattered_gaps():
    """Seven rows have all eight columns, and the others lack up to three each."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(26, 8))
    x[np.arange(7, 26)[:, None], rng.integers(8, size=(19, 3))] = np.nan
    with pytest.raises(ValueError, match="no maximum"):
        mixture.fit(x, 1, missing="ignore")
