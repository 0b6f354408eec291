"""The kernels against one-gene-at-a-time references."""

import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.interpolate import CubicSpline

from tests.counts import naive
from wilks import counts
from wilks._compiled.threads import Workers
from wilks.counts.dispersion._prior import natural_spline, weigh
from wilks.counts.kernels import _profile
from wilks.counts.kernels._batch import from_blocks

RNG = np.random.default_rng(0)
Y, SHEET, TRUTH = counts.simulate(300, (5, 4), changed=0.3, rng=0)
SHEET = SHEET.assign(age=RNG.normal(50, 9, 9), batch=list("xyxyxyxyx"))
DEPTH = SHEET["size_factor"].to_numpy()
DESIGNS = {"full": "~ batch + age + condition", "reduced": "~ batch + age"}
GENES = np.flatnonzero(Y.min(axis=1) > 0)[np.arange(25)]


@pytest.mark.parametrize("alpha", [0, 1e-4, 0.2, 30])
def test_fit_at_a_given_dispersion(alpha):
    offset = RNG.normal(0, 0.3, Y.shape)
    fit = counts.fit(Y, SHEET, DESIGNS["full"], dispersion=alpha, size_factors=DEPTH, offset=offset)
    x, wald, cooks = fit.design.to_numpy(), fit.wald("condition"), fit.cooks_distance.to_numpy()
    for g in GENES:
        y, exposure = Y.to_numpy()[g], DEPTH * np.exp(offset[g])
        mean = naive.fitted(y, x, exposure, alpha)
        coef = np.linalg.lstsq(x, np.log2(mean / exposure))[0]
        se = np.sqrt(np.diag(np.linalg.inv(naive.information(x, mean, alpha)))) / np.log(2)
        h = naive.leverages(x, mean, alpha)
        assert fit.loglik[g] == pytest.approx(naive.loglik(y, mean, alpha), abs=1e-7)
        np.testing.assert_allclose(fit.fitted.iloc[g], mean, rtol=1e-4)
        np.testing.assert_allclose(fit.coef.iloc[g], coef, atol=1e-3)
        np.testing.assert_allclose(fit.se.iloc[g], se, rtol=1e-4)
        assert wald.statistic[g] == pytest.approx((coef[3] / se[3]) ** 2, rel=1e-3, abs=1e-5)
        expected = (y - mean) ** 2 / (mean + alpha * mean**2) * h / (4 * (1 - h) ** 2)
        np.testing.assert_allclose(cooks[g], expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("method", ["ml", "cox-reid"])
def test_likeliest_dispersions(method):
    fit = counts.fit(Y, SHEET, "~ condition", dispersion=method, size_factors=DEPTH)
    for g in GENES[:12]:
        problem = Y.to_numpy()[g], fit.design.to_numpy(), DEPTH
        best = naive.best_dispersion(*problem, method == "cox-reid")
        assert fit.dispersion.iloc[g] == pytest.approx(best, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize(("groups", "step"), [((3, 3), 0.2), ((2, 2, 3), 0.2), ((60, 90), 0.08)])
def test_integrated_pvalues(groups, step):
    y, sheet, _ = counts.simulate(
        400, groups, changed=0.3, log2_fold_change=4 / sum(groups) ** 0.5, rng=1
    )
    test = counts.lrt(y, sheet, full="~ condition", reduced="~ 1")
    fit = test.alternative
    active = fit._experiment.active
    priors = from_blocks(fit._dispersions.posterior.priors, len(active))
    designs = fit.design.to_numpy(), test.null.design.to_numpy(), fit.size_factors.to_numpy()
    for rank in range(30, 400, 90):
        gene, grid = active[rank], np.arange(-12, 4, step)
        expected = naive.integrated_pvalue(y.to_numpy()[gene], *designs, *priors[:, rank], grid)
        assert test.unguarded_pvalue[gene] == pytest.approx(expected, rel=0.05)


def exact_statistic(a, b, alpha):
    """Two groups at equal depth, whose fitted means are their averages, to 60 digits."""
    with decimal.localcontext(prec=60):
        alpha = decimal.Decimal(alpha)

        def kernel(group):
            total = sum(map(decimal.Decimal, group))
            mean = total / len(group)
            return total * mean.ln() - (total + len(group) / alpha) * (1 + alpha * mean).ln()

        return float(2 * (kernel(a) + kernel(b) - kernel(a + b)))


@given(st.integers(0, 14), st.integers(-24, 5), st.integers(0, 99))
def test_accuracy_from_poisson_to_huge_dispersions_and_counts(digits, power, seed):
    level, alpha = 10.0**digits, 10.0**power
    spread = min((1 / level + alpha) ** 0.5, 2)
    y = np.ceil(level * np.random.default_rng(seed).lognormal(0, spread, 6)).tolist()
    sheet = pd.DataFrame({"g": list("aaabbb")})
    test = counts.lrt(y, sheet, full="~ g", reduced="~ 1", dispersion=alpha, size_factors=1)
    assert test.statistic[0] == pytest.approx(
        exact_statistic(y[:3], y[3:], alpha), rel=1e-6, abs=1e-6
    )
    assert test.pvalue[0] == pytest.approx(stats.chi2.sf(test.statistic[0], 1))


@given(st.integers(0, 9_999), st.sampled_from(["shared", "ml", "cox-reid", 0.0, 5.0]))
def test_awkward_counts_converge(seed, dispersion):
    rng = np.random.default_rng(seed)
    y = np.floor(rng.lognormal(rng.normal(2, 3, 80), rng.uniform(0, 4, 80), (9, 80)))
    y[rng.random(y.shape) < rng.uniform(0, 0.6)] = 0
    test = counts.lrt(
        y, SHEET, dispersion=dispersion, size_factors=DEPTH, n_boot=3, rng=0, **DESIGNS
    )
    frame = test.to_frame().query("status not in ['all zero', 'undetermined']")
    assert len(frame) > 20
    assert np.isfinite(frame.drop(columns=["padj", "status"])).all(axis=None)
    assert frame["pvalue"].between(0, 1).all()
    assert "not converged" not in set(frame["status"])


@pytest.mark.parametrize("count", [3, 4, 6])
def test_the_trend_is_a_natural_spline(count):
    places = np.linspace(0, 1, 41)
    spline = CubicSpline(np.linspace(0, 1, count), np.eye(count), axis=1, bc_type="natural")
    np.testing.assert_allclose(natural_spline(count, places), spline(places), atol=1e-12)


def test_the_priors_derivatives_match_differences():
    y, sheet, _ = counts.simulate(200, (3, 3), rng=0)
    posterior = counts.fit(y, sheet, "~ condition")._dispersions.posterior

    def at(centre, log_scale):
        priors = posterior.priors * [[1], [np.exp(log_scale)]] + [[centre], [0]]
        return weigh(posterior.profiles, priors, 190, Workers(1))

    exact, h = at(0, 0), 1e-5
    by_centre, by_scale = (at(h, 0) - at(-h, 0)) / (2 * h), (at(0, h) - at(0, -h)) / (2 * h)
    slots = [_profile.LOGLIK, _profile.D_C, _profile.D_S]
    expected = exact[[_profile.D_C, _profile.D_CC, _profile.D_CS]]
    np.testing.assert_allclose(by_centre[slots], expected, atol=1e-5)
    expected = exact[[_profile.D_S, _profile.D_CS, _profile.D_SS]]
    np.testing.assert_allclose(by_scale[slots], expected, atol=1e-5)
