"""The random intercept for subjects."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import wilks
from wilks import counts
from wilks.counts.data._table import Table
from wilks.counts.kernels._batch import Batch
from wilks.counts.kernels._workers import GeneWorkers
from wilks.counts.subjects._flips import flipped_tail

OPTIONS = {"subject": "donor", "size_factors": np.ones(35), "dispersion_factors": 1}
FULL = "~ arm + visit"


@pytest.fixture(scope="module")
def study():
    """6 v 6 donors, of whom one misses a visit. Gene 0 is off in an arm, and 1 has a wild count."""
    rng, genes = np.random.default_rng(0), 3_000
    sheet = pd.DataFrame({"donor": np.repeat(list("abcdefghijkl"), 3), "visit": list("uvw") * 12})
    sheet = sheet.assign(arm=np.repeat(["x", "y"], 18)).drop(4).reset_index(drop=True)
    effects = np.sqrt(rng.lognormal(np.log(0.1), 1, (genes, 1))) * rng.normal(size=(genes, 12))
    means = rng.lognormal(3.5, 1.5, (genes, 1)) * np.exp(effects[:, pd.factorize(sheet.donor)[0]])
    means[:2] = 100
    dispersions = rng.lognormal(np.log(0.05), 0.6, (genes, 1))
    y = rng.poisson(means * rng.gamma(1 / dispersions, dispersions, means.shape))
    y[0, :17], y[1, 30] = 0, 20_000
    return pd.DataFrame(y), sheet


@pytest.fixture(scope="module")
def fit(study):
    return counts.fit(*study, FULL, **OPTIONS)


@pytest.fixture(scope="module")
def between(study):
    return counts.lrt(*study, full=FULL, reduced="~ visit", **OPTIONS)


def log_densities(y, logs, alpha):
    return stats.nbinom.logpmf(y, 1 / alpha, 1 / (1 + alpha * np.exp(logs)))


def slow_fit(y, design, marks, alpha, tau):
    """The penalised log-likelihood's maximum, its place, and the expected information there."""
    both = np.column_stack([design, marks])
    ridge = np.append(np.zeros(design.shape[1]), np.full(marks.shape[1], 1 / tau))

    def cost(x):
        means = np.exp(both @ x)
        value = ridge @ x**2 / 2 - log_densities(y, both @ x, alpha).sum()
        return value, ridge * x - both.T @ ((y - means) / (1 + alpha * means))

    start = np.append(np.log(y.mean()), np.zeros(len(ridge) - 1))
    best = optimize.minimize(cost, start, jac=True, options={"gtol": 1e-7})
    means = np.exp(both @ best.x)
    return -best.fun, best.x, both.T * (means / (1 + alpha * means)) @ both + np.diag(ridge)


@pytest.mark.parametrize("gene", [2, 3, 4])
def test_estimates_agree_with_a_dense_fit_and_with_quadrature(study, fit, between, gene):
    y, marks = study[0].to_numpy()[gene], pd.get_dummies(study[1].donor).to_numpy(float)
    design, given = fit.design.to_numpy(), (fit.dispersion[gene], fit.subject_variance[gene])
    top, found, information = slow_fit(y, design, marks, *given)
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    np.testing.assert_allclose(fit.coef.loc[gene] * np.log(2), found[:4], atol=1e-4)
    np.testing.assert_allclose(fit.se.loc[gene] * np.log(2), errors[:4], rtol=1e-3)
    logs = np.column_stack([design, marks]) @ found
    np.testing.assert_allclose(np.log(fit.fitted.loc[gene]), logs, atol=1e-4)
    reduced = slow_fit(y, np.delete(design, 1, axis=1), marks, *given)[0]
    assert between.statistic[gene] == pytest.approx(2 * (top - reduced), abs=1e-4)

    grid = np.linspace(-4, 4, 801)
    by_subject = marks.T @ log_densities(y[:, None], (design @ found[:4])[:, None] + grid, given[0])
    by_subject += stats.norm.logpdf(grid, 0, np.sqrt(given[1])) + np.log(0.01)
    assert fit.loglik[gene] == pytest.approx(special.logsumexp(by_subject, axis=1).sum(), abs=0.3)


def test_errors_agree_with_a_dense_fit_for_many_coefficients(study):
    y, sheet = study[0][:300], study[1].assign(age=np.sin(np.arange(35.0) ** 2))
    fit = counts.fit(y, sheet, "~ arm * visit + age", **OPTIONS)
    marks, given = (
        pd.get_dummies(sheet.donor).to_numpy(float),
        (fit.dispersion, fit.subject_variance),
    )
    information = slow_fit(y.to_numpy()[2], fit.design.to_numpy(), marks, *(x[2] for x in given))[2]
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    np.testing.assert_allclose(fit.se.loc[2] * np.log(2), errors[:7], rtol=1e-3)


def test_a_gene_without_reads_gets_the_priors_variances(fit):
    row = np.zeros(1, np.int64)
    batch = Batch(Table(np.zeros((1, 35))), np.ones((1, 35)), row, row, np.zeros(1), np.ones(35))
    found = fit._dispersions.again(batch, row, fit._groups, GeneWorkers(1))
    for variance in found, found.between:
        assert np.log(variance.values / variance.trend) == pytest.approx(0, abs=0.5)


def test_null_pvalues_are_uniform(study, fit, between):
    within = counts.lrt(*study, full=FULL, reduced="~ arm", **OPTIONS)
    for test in between, within, fit.wald(("visit", "v", "u")):
        assert 0.035 < np.mean(test.pvalue < 0.05) < 0.065
        assert 0.004 < np.mean(test.pvalue < 0.01) < 0.017
    assert fit.subject_variance.median() == pytest.approx(0.1, rel=0.2)
    assert fit.dispersion.median() == pytest.approx(0.05, rel=0.2)


def test_off_genes_are_found_and_wild_counts_are_not(between):
    table = between.to_frame()
    assert list(table.status[:2]) == ["on the boundary", "driven by one sample"]
    assert table.padj[0] < 1e-3
    assert table.log2_fold_change[0] > 5
    assert table.subject_variance.notna().all()


def test_neither_the_order_of_rows_nor_the_route_matters(study, fit, between):
    y, sheet = study
    order = np.random.default_rng(1).permutation(len(sheet))
    again = counts.lrt(y[order], sheet.iloc[order], full=FULL, reduced="~ visit", **OPTIONS)
    np.testing.assert_allclose(again.pvalue, between.pvalue, rtol=1e-3)
    two_fits = wilks.lrt(counts.fit(y, sheet, "~ visit", **OPTIONS), fit)
    np.testing.assert_allclose(two_fits.pvalue, between.pvalue, rtol=1e-6)


def test_replicates_keep_the_subjects(fit):
    rng, larger = np.random.default_rng(2), fit.resized(24)
    assert larger.n_obs == 70
    refits = [fit.bootstrap_fit(kind, rng) for kind in ("parametric", "nonparametric")]
    for refit in *refits, larger.refit(larger.simulate(rng)):
        assert refit.subject_variance.median() == pytest.approx(0.1, rel=0.35)


@pytest.mark.parametrize(
    ("genes", "options", "message"),
    [
        (200, {"dispersion": 0.1}, "Leave dispersion at 'shared'"),
        (200, {"dispersion": "cox-reid"}, "Leave dispersion at 'shared'"),
        (200, {"reference": "bootstrap"}, "does not simulate a random intercept"),
        (20, {}, "fewer than 50 genes"),
    ],
)
def test_what_cannot_be_done_is_refused(study, genes, options, message):
    with pytest.raises(ValueError, match=message):
        counts.lrt(study[0][:genes], study[1], full=FULL, reduced="~ visit", **OPTIONS, **options)


def test_one_repeated_row_is_no_replicate(study):
    sheet = study[1][(study[1].visit == "u") | (study[1].index == 1)]
    with pytest.raises(ValueError, match="no replicates within subjects"):
        counts.fit(study[0][sheet.index], sheet, FULL, subject="donor")


def test_flipped_tail_agrees_with_enumeration():
    parts = np.random.default_rng(3).normal(0.7, 1, (14, 20))
    sums = np.array(list(itertools.product([-1, 1], repeat=14))) @ parts
    exact = (np.abs(sums) >= np.abs(parts.sum(axis=0)) - 1e-9).mean(axis=0)
    np.testing.assert_allclose(flipped_tail(parts)[exact > 0.002], exact[exact > 0.002], rtol=0.3)


def test_a_gene_with_one_count_is_no_discovery(study):
    y = study[0].iloc[:500].copy()
    y.iloc[2:8] = 0
    for gene, count in enumerate([5, 9, 18, 60, 400, 5_000], 2):
        y.iloc[gene, 3 * gene] = count
    result = counts.lrt(y, study[1], full=FULL, reduced="~ visit", **OPTIONS)
    assert not (result.to_frame()["padj"].iloc[2:8] < 0.05).any()
