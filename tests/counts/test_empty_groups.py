"""Samples that a gene's fit sends to a mean of zero."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import wilks
from wilks import counts

PAIRS = pd.DataFrame({"pair": np.repeat([f"p{i}" for i in range(16)], 2), "g": ["a", "b"] * 16})
PAIRED = {"full": "~ pair + g", "reduced": "~ pair", "size_factors": 1}
CELLS = pd.DataFrame({"site": np.repeat(list("xyz"), 6), "g": list("aaabbb") * 3})


def draw(sheet, genes, seed=0):
    rng = np.random.default_rng(seed)
    return rng.negative_binomial(3, 3 / (3 + rng.lognormal(4, 0.5, genes)), (len(sheet), genes))


@pytest.mark.parametrize("reference", ["auto", "chi2"])
@pytest.mark.parametrize("dispersion", ["shared", "cox-reid", "ml", 0.3])
@pytest.mark.parametrize(
    ("sheet", "kept", "full", "reduced"),
    [
        (PAIRS, 10, "~ pair + g", "~ pair"),
        (PAIRS.assign(x=np.sin(np.arange(32))), 14, "~ x + g + pair", "~ x + pair"),
        (CELLS, 12, "~ site * g", "~ site + g"),
    ],
)
def test_empty_samples_drop_out(sheet, kept, full, reduced, dispersion, reference):
    y = draw(sheet, 60)
    y[kept:] = 0
    whole, part = (
        counts.lrt(
            y[:n], sheet[:n], full=full, reduced=reduced, dispersion=dispersion,
            reference=reference, size_factors=1, n_boot=19, rng=0,
        ).to_frame()
        for n in (len(sheet), kept)
    )  # fmt: skip
    assert whole["df"].tolist() == part["df"].tolist()
    columns = ["dispersion", "statistic"]
    np.testing.assert_allclose(whole[columns], part[columns], rtol=0.03, atol=1e-3)
    # Near a dispersion of zero, rounding decides how many random numbers a simulated count takes.
    differing = ~np.isclose(whole["pvalue"], part["pvalue"], rtol=0.03)
    assert differing.sum() <= (reference == "auto" and dispersion in ("cox-reid", "ml"))


def test_wald_tests_and_fold_changes_ignore_empty_pairs():
    y = draw(PAIRS, 20)
    y[10:], y[::2, 0] = 0, 0
    whole, part = (
        counts.fit(y[:n], PAIRS[:n], "~ pair + g", dispersion=0.3, size_factors=1).wald("g")
        for n in (32, 10)
    )
    for name in "statistic", "log2_fold_change", "se":
        np.testing.assert_allclose(getattr(whole, name), getattr(part, name), rtol=1e-3)


def test_size_when_each_gene_lacks_other_pairs():
    y = draw(PAIRS, 3_000)
    y *= np.repeat(np.random.default_rng(1).random((16, 3_000)) < 0.4, 2, axis=0)
    test = counts.lrt(y, PAIRS, **PAIRED)
    assert 0.035 < np.mean(test.pvalue < 0.05) < 0.065
    assert np.nanmin(test.pvalue) > 1e-5
    assert test.alternative.dispersion.median() == pytest.approx(1 / 3, rel=0.1)


def test_a_large_design_with_few_live_samples_does_not_use_the_chi_square():
    sheet = pd.DataFrame({"site": ["x"] * 6 + ["y"] * 300, "g": ["a", "b"] * 153})
    y = draw(sheet, 2_000)
    y[6:] = 0
    test = counts.lrt(
        y, sheet, full="~ site + g", reduced="~ site", dispersion="cox-reid", size_factors=1
    )
    assert 0.03 < np.mean(test.pvalue < 0.05) < 0.065
    assert any("F law" in note for note in test.notes)


def vanishing(x, y):
    """By linear programming: the samples whose rate can fall while those with reads stay put."""
    zero, p = y == 0, x.shape[1]
    m = zero.sum()
    solution = linprog(
        np.r_[np.zeros(p), -np.ones(m)],
        A_ub=np.c_[x[zero], np.eye(m)], b_ub=np.zeros(m),
        A_eq=np.c_[x[~zero], np.zeros((len(y) - m, m))], b_eq=np.zeros(len(y) - m),
        bounds=[(None, None)] * p + [(0, 1)] * m,
    )  # fmt: skip
    gone = np.zeros(len(y), bool)
    gone[zero] = solution.x[p:] > 0.5
    return gone


def sign_is_free(x, gone, column):
    """Whether directions that keep the maximum move this coefficient both up and down."""
    moves = [
        linprog(
            sign * np.eye(x.shape[1])[column], A_ub=x[gone], b_ub=np.zeros(gone.sum()),
            A_eq=x[~gone], b_eq=np.zeros((~gone).sum()), bounds=(-1, 1),
        ).fun
        for sign in (1, -1)
    ]  # fmt: skip
    return max(moves) < -1e-7


@pytest.mark.parametrize(
    ("sheet", "design"),
    [
        (PAIRS[:10], "~ pair + g"),
        (PAIRS[:10].assign(x=np.sin(np.arange(10))), "~ pair + g + x"),
        (CELLS, "~ site * g"),
        (CELLS.assign(x=np.cos(np.arange(18))), "~ site + g * x"),
    ],
)
def test_empty_groups_and_free_coefficients_match_linear_programs(sheet, design):
    y = draw(sheet, 40) * (np.random.default_rng(2).random((len(sheet), 40)) < 0.3)
    y = y[:, y.any(axis=0)]
    fit = counts.fit(y, sheet, design, dispersion=0.2, size_factors=1)
    x = fit.design.to_numpy()
    gone = np.array([vanishing(x, gene) for gene in y.T])
    assert gone.any(axis=1).sum() > 5
    np.testing.assert_array_equal(fit.fitted == 0, gone)
    free = [[g.any() and sign_is_free(x, g, a) for a in range(x.shape[1])] for g in gone[:15]]
    missing = fit.coef.isna().to_numpy()[:15]
    assert missing[np.array(free)].all()
    # Beside a covariate, a barely determined sign of an infinite coefficient can be missed.
    assert (missing != free).sum() <= (4 if "x" in design else 0)
    assert fit.se.isna().equals(fit.coef.isna())


def test_two_empty_levels_cannot_be_compared():
    y = draw(CELLS, 3)
    y[6:, 0] = 0
    fit = counts.fit(y, CELLS, "~ site", dispersion=0.2, size_factors=1)
    row = fit.wald(("site", "z", "y")).to_frame().iloc[0]
    assert (row["status"], row["df"]) == ("undetermined", 0)
    assert row[["log2_fold_change", "se", "statistic", "pvalue", "padj"]].isna().all()
    assert (fit.coef.iloc[0, 1:] < -5).all()


def test_what_is_undetermined_stays_so_in_a_bootstrap():
    y = draw(CELLS, 2)
    y[:12, 0] = 0
    fit = counts.fit(y, CELLS, "~ site", dispersion=0.2, size_factors=1)
    assert "undetermined, and NaN, for 1 gene: 0" in fit.notes[0]
    for kind in "parametric", "cases":
        errors = wilks.bootstrap(fit, kind=kind, n_boot=5, rng=0, n_jobs=1).to_frame()["se"]
        assert errors.index[errors.isna()].tolist() == [(0, "site[T.y]")]


@pytest.mark.parametrize("dispersion", ["cox-reid", "ml"])
def test_one_live_pair_has_no_dispersion_of_its_own(dispersion):
    y = draw(PAIRS, 2)
    y[2:, 0] = 0
    frame = counts.lrt(y, PAIRS, dispersion=dispersion, reference="chi2", **PAIRED).to_frame()
    assert frame["status"].tolist() == ["undetermined", "ok"]
    assert frame.iloc[0][["se", "dispersion", "pvalue"]].isna().all()


def test_a_gene_beyond_double_precision_has_no_pvalue():
    y = np.array([[1e18, 1e18, 1e18, 3, 1, 2], [5, 6, 7, 8, 9, 10]]).T
    options = {"full": "~ g", "reduced": "~ 1", "dispersion": 0, "size_factors": 1}
    test = counts.lrt(y, CELLS[:6], **options)
    assert list(test.status) == ["not converged", "ok"]
    assert np.isnan([test.pvalue[0], test.log2_fold_change[0], test.alternative.loglik[0]]).all()


@pytest.mark.parametrize("groups", [(3, 3), (3, 3, 3)])
def test_a_gene_that_is_off_is_shrunk_no_more_than_one_with_a_stray_read(groups):
    y, sheet, _ = counts.simulate(1_000, groups, size_factors=1, rng=0)
    on = [12, 20, 15] * (len(groups) - 1)
    y.iloc[0], y.iloc[1] = [0, 0, 0, *on], [0, 1, 0, *on]
    off, stray = counts.lrt(y, sheet, full="~ condition", reduced="~ 1").shrunken_log2_fold_change[
        :2
    ]
    assert np.all(off > stray)
    assert np.all(stray > 3)
