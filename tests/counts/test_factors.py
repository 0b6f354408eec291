"""Dispersion factors for noisier groups and samples."""

import numpy as np
import pandas as pd
import pytest

import wilks
from tests.counts import naive
from wilks import counts

SIMPLE = {"full": "~ g", "reduced": "~ 1"}


def study(sizes, dispersions, genes=3_000, seed=0):
    """Samples by genes with equal means, and their sheet."""
    rng = np.random.default_rng(seed)
    alpha = np.asarray(dispersions)[:, None] * rng.lognormal(0, 0.5, genes)
    y = rng.poisson(rng.gamma(1 / alpha, alpha * rng.lognormal(4.5, 1.3, genes)))
    sheet = pd.DataFrame({"g": np.repeat(["a", "b"], sizes), "x": rng.normal(size=len(y))})
    return y, sheet.assign(batch=np.resize(["k", "l"], len(y)))


NOISY = study((6, 24), np.repeat([0.3, 0.05], (6, 24)), 1_000)


@pytest.mark.parametrize("reduced", ["~ 1", "~ batch + x"])
@pytest.mark.parametrize("sizes", [(10, 50), (3, 30)])
def test_a_noisier_group_is_no_discovery(sizes, reduced):
    y, sheet = study(sizes, np.repeat([0.3, 0.05], sizes), 6_000)
    test = counts.lrt(y, sheet, full=f"{reduced} + g", reduced=reduced)
    factors = test.alternative.dispersion_factors.groupby(sheet["g"]).median()
    assert 4.5 < factors["a"] < 8
    assert factors["b"] == 1
    assert np.mean(test.pvalue < 0.001) < 0.002
    assert any("noisier than the rest" in note for note in test.notes)


@pytest.mark.parametrize("n", [4, 20])
def test_one_noisy_sample(n):
    y, sheet = study((n, n), [0.4] + [0.05] * (2 * n - 1))
    factors = counts.fit(y, sheet, "~ g").dispersion_factors
    assert 5 < factors.iloc[0] < 13
    assert factors.iloc[1:].max() < 1.3


@pytest.mark.parametrize("groups", [(2, 2), (3, 3), (2, 10), (3, 30), (4, 4, 4), (40, 40)])
@pytest.mark.parametrize("dispersion", [None, 0, 1.0])
def test_changed_genes_and_unequal_depths_give_no_factors(groups, dispersion):
    depths = np.repeat(np.geomspace(0.4, 2, len(groups)), groups)
    options = {"changed": 0.4, "log2_fold_change": 2, "dispersion": dispersion}
    y, sheet, _ = counts.simulate(2_000, groups, size_factors=depths, rng=1, **options)
    assert (counts.fit(y, sheet, "~ condition").dispersion_factors == 1).all()


def test_the_kernels_against_scipy():
    y, sheet = study((3, 10), np.full(13, 0.1), 60)
    factors = np.array([1, 4, 4, 1, 1, 0.5, 1, 1, 1, 1, 1, 1, 9.0])
    options = {"dispersion_factors": factors, "size_factors": 1}
    fit = counts.fit(y, sheet, "~ g", dispersion=0.1, **options)
    design = fit.design.to_numpy()
    for gene in range(6):
        means = naive.fitted(y[:, gene], design, np.ones(13), 0.1 * factors)
        np.testing.assert_allclose(fit.fitted.iloc[gene], means, rtol=1e-5)
        variances = np.linalg.inv(naive.information(design, means, 0.1 * factors)).diagonal()
        np.testing.assert_allclose(fit.se.iloc[gene] * np.log(2), np.sqrt(variances), rtol=1e-4)
        parts = map(naive.loglik, y[:, gene], means, 0.1 * factors)
        assert fit.loglik[gene] == pytest.approx(sum(parts))


def test_simulation_follows_the_factors():
    options = {"dispersion": 0.1, "dispersion_factors": [1, 5], "size_factors": 1}
    drawn = counts.fit(np.tile([[49], [51]], 8_000), **options).simulate(0)
    np.testing.assert_allclose(drawn.var(), [300, 1_300], rtol=0.1)


@pytest.mark.parametrize("reference", ["auto", "integrated", "chi2"])
def test_two_fits_give_the_same_test(reference):
    fits = [counts.fit(*NOISY, design) for design in ("~ 1", "~ g")]
    direct = counts.lrt(*NOISY, **SIMPLE, reference=reference)
    assert wilks.lrt(*fits, reference=reference).to_frame().equals(direct.to_frame())
    assert (direct.alternative.dispersion_factors.max() > 1) == (reference == "auto")


def test_factors_can_be_given_or_switched_off():
    test = counts.lrt(*NOISY, **SIMPLE)
    shuffled = test.alternative.dispersion_factors.sample(frac=1, random_state=0)
    given = counts.lrt(*NOISY, **SIMPLE, dispersion_factors=shuffled)
    assert given.to_frame().equals(test.to_frame())
    for off in 1, None, False:
        assert (counts.fit(*NOISY, "~ g", dispersion_factors=off).dispersion_factors == 1).all()
    with pytest.raises(ValueError, match="dispersion"):
        wilks.lrt(test.null, given.alternative)
    for bad in 0, np.nan, 1e3, "samples", [1, 2]:
        with pytest.raises(ValueError, match="dispersion_factors"):
            counts.fit(*NOISY, dispersion_factors=bad)


def test_a_noisier_group_wins_no_comparison():
    best = [
        wilks.compare(
            [counts.fit(*NOISY, f, dispersion_factors=given) for f in ("~ 1", "~ g")]
        ).best
        for given in ("auto", 1)
    ]
    assert best[0].equals(best[1])


def test_power_keeps_the_noisier_group():
    fits = [counts.fit(*NOISY, design) for design in ("~ 1", "~ g")]
    larger = fits[1].resized(60)
    assert larger.refit(larger.simulate(0)).dispersion_factors.max() > 4
    assert wilks.power(*fits, n=60, n_sim=2, rng=0, n_jobs=1).n_failed == (0,)
