"""The kernels against one-gene-at-a-time references."""

import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from scipy.interpolate import CubicSpline

import wilks
from tests.counts import naive
from wilks import counts
from wilks._compiled.threads import Workers
from wilks.counts.data._tally import tally
from wilks.counts.dispersion._prior import Prior, _sum_derivatives, natural_spline, weigh
from wilks.counts.kernels import _batch, _profile, _twins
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


@pytest.mark.parametrize("reduced", ["~ 1", "~ batch", "~ age"])
@pytest.mark.parametrize("full", ["~ batch * condition", "~ batch + age + condition"])
def test_one_way_and_other_designs_at_uneven_depths(full, reduced):
    """Counts below one take their own way through the saturated likelihood."""
    y, depth = Y * 0.37, DEPTH * np.exp(np.linspace(-3, 3, 9))
    fits = [counts.fit(y, SHEET, d, dispersion=2.0, size_factors=depth) for d in (full, reduced)]
    for g in GENES[:6]:
        logliks, row = [], y.to_numpy()[g]
        for fit in fits:
            mean = naive.fitted(row, fit.design.to_numpy(), depth, 2.0)
            terms = special.gammaln(row + 0.5) - special.gammaln(0.5) - special.gammaln(row + 1)
            logliks.append(
                (terms + row * np.log(2 * mean) - (row + 0.5) * np.log1p(2 * mean)).sum()
            )
            assert fit.loglik[g] == pytest.approx(logliks[-1], abs=1e-7)
        if "age" in full or "age" not in reduced:
            statistic = wilks.lrt(*fits[::-1]).statistic[g]
            assert statistic == pytest.approx(2 * (logliks[0] - logliks[1]), abs=1e-6)


def test_a_zero_count_with_a_vast_mean():
    offset = np.array([-45.6, 9.7, 19.1, -32.2, 16.4, -58.6, -18.7, 8.2, -15.4])
    sheet = pd.DataFrame({"b": list("xxyyzzxxy"), "c": list("ababababa")})
    y = [422, 0, 0, 0, 0, 266, 0, 0, 87]
    options = {"dispersion": 5.0, "size_factors": 1, "offset": offset}
    assert np.isfinite(counts.lrt(y, sheet, full="~ b + c", reduced="~ b", **options).statistic[0])


@pytest.mark.parametrize(
    "options",
    [{}, {"threshold": 0.5}, {"dispersion": "ml", "reference": "chi2"}, {"dispersion": "given"}],
)
def test_genes_with_equal_counts_are_fitted_once(monkeypatch, options):
    rng = np.random.default_rng(0)
    y = np.column_stack([rng.poisson(0.2, (9, 2_400)), Y.to_numpy().T])
    if options.get("dispersion") == "given":
        options = {"dispersion": rng.random(y.shape[1])}

    def table():
        test = counts.lrt(y, SHEET, size_factors=DEPTH, **DESIGNS, **options)
        fit = test.alternative
        return test.to_frame().join(fit.cooks_distance), fit._experiment.batch.twins.exist

    found, has_twins = table()
    monkeypatch.setattr(_twins, "_MOST_READS", 0)
    expected, still_has = table()
    assert (has_twins, still_has) == (True, False)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7)


def test_a_design_too_large_for_its_table_of_products(monkeypatch):
    expected = counts.lrt(Y, SHEET, **DESIGNS).pvalue
    monkeypatch.setattr(_batch, "_MOST_PRODUCTS", 0)
    np.testing.assert_allclose(counts.lrt(Y, SHEET, **DESIGNS).pvalue, expected, rtol=1e-6)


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


@pytest.mark.parametrize(("n_centres", "n_scales"), [(3, 1), (4, 2), (6, 3)])
def test_the_priors_pieces_against_its_dense_bases(n_centres, n_scales):
    rng, size = np.random.default_rng(0), n_centres + n_scales
    places = np.concatenate([np.linspace(0, 1, 41), rng.random(9)])
    centres = natural_spline(n_centres, places)
    scales = [np.interp(places, np.linspace(0, 1, n_scales), knot) for knot in np.eye(n_scales)]
    c, s = np.vstack([centres, 0 * np.array(scales)]), np.vstack([0 * centres, scales])
    root = rng.normal(0, 0.1, (size, size))
    prior = Prior(0.0, 1.0, n_centres, rng.normal(size=size), root @ root.T)
    errors = [np.sum((root.T @ basis) ** 2, axis=0) for basis in (c, s)]
    scale = np.hypot(np.exp(prior.values @ s + errors[1].clip(0, 0.25)), np.sqrt(errors[0]))
    np.testing.assert_allclose(from_blocks(prior.blocks(places), 50), [prior.values @ c, scale])

    _, d_c, d_s, d_cc, d_cs, d_ss = weighed = rng.normal(size=(_profile.DERIVED_ROWS, 50))
    gradient, hessian = _sum_derivatives(prior, weighed, places)
    np.testing.assert_allclose(gradient, c @ d_c + s @ d_s, atol=1e-9)
    expected = c * d_cc @ c.T + c * d_cs @ s.T + s * d_cs @ c.T + s * d_ss @ s.T
    np.testing.assert_allclose(hessian, expected, atol=1e-9)


def test_the_tally_against_numpy():
    y = np.floor(np.random.default_rng(0).lognormal(3, 9, (20, 60))).clip(0, 1e18)
    for fractional in False, True:
        y[0, :3] = [1e-300, 1e-90, 0.5] if fractional else 0
        by_gene, by_sample, *rest = tally(y)
        logs = np.log(np.where(y > 0, y, 1)).sum(axis=1)
        np.testing.assert_allclose(by_gene, [y.sum(axis=1), (y > 0).sum(axis=1), logs], rtol=1e-13)
        np.testing.assert_allclose(by_sample, y.sum(axis=0), rtol=1e-13)
        assert rest == [y.max(), fractional]
    for bad in -1.0, np.nan:
        y[3, 4] = bad
        assert np.isnan(tally(y)[2])


def test_the_priors_derivatives_match_differences():
    y, sheet, _ = counts.simulate(200, (3, 3), rng=0)
    posterior = counts.fit(y, sheet, "~ condition")._dispersions.posterior

    def at(centre, log_scale):
        priors = posterior.priors * [[1], [np.exp(log_scale)]] + [[centre], [0]]
        return weigh(posterior.profiles, priors, 190, Workers(1), derive=True)

    exact, h = at(0, 0), 1e-5
    by_centre, by_scale = (at(h, 0) - at(-h, 0)) / (2 * h), (at(0, h) - at(0, -h)) / (2 * h)
    slots = [_profile.LOGLIK, _profile.D_C, _profile.D_S]
    expected = exact[[_profile.D_C, _profile.D_CC, _profile.D_CS]]
    np.testing.assert_allclose(by_centre[slots], expected, atol=1e-5)
    expected = exact[[_profile.D_S, _profile.D_CS, _profile.D_SS]]
    np.testing.assert_allclose(by_scale[slots], expected, atol=1e-5)
