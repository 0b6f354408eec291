import pickle

import numpy as np
import pytest
from scipy import stats

import wilks
from wilks import counts

SIMPLE = {"full": "~ condition", "reduced": "~ 1"}
Y, SHEET, TRUTH = counts.simulate(2_000, rng=0)
TEST = counts.lrt(Y, SHEET, **SIMPLE)


def test_the_table():
    frame = TEST.to_frame()
    assert frame.columns.tolist() == [
        *["mean", "log2_fold_change", "se", "dispersion", "statistic", "df", "pvalue", "padj"],
        "status",
    ]
    assert (TEST.reference, TEST.comparisons) == (
        "integrated",
        ("condition: treated over control",),
    )
    np.testing.assert_allclose(frame["mean"], TEST.alternative.normalized.mean(axis=1))
    np.testing.assert_allclose(
        TEST.statistic, 2 * (TEST.alternative.loglik - TEST.null.loglik), atol=1e-6
    )
    counted = frame.dropna(subset="padj")
    np.testing.assert_allclose(counted["padj"], stats.false_discovery_control(counted["pvalue"]))
    assert (frame["status"][frame["padj"].isna()] != "ok").all()
    strong = (TRUTH["mean"] > 100) & (TRUTH["log2_fold_change"] > 0)
    assert frame["log2_fold_change"][strong].mean() == pytest.approx(1.5, abs=0.1)
    assert "baselines: condition = control" in repr(pickle.loads(pickle.dumps(TEST)))


@pytest.mark.parametrize("dispersion", ["shared", "ml", "cox-reid", 0.1])
def test_one_route_to_a_pvalue(dispersion):
    y, options = Y[:200], {"n_boot": 99, "rng": 0, "adjust": "holm"}
    direct = counts.lrt(y, SHEET, dispersion=dispersion, **SIMPLE, **options)
    fits = [
        counts.fit(y, SHEET, design, dispersion=dispersion) for design in ("~ 1", "~ condition")
    ]
    assert wilks.lrt(*fits, **options).to_frame().equals(direct.to_frame())


def test_conflicting_fits_are_refused():
    for options, message in [
        ({"dispersion": "ml"}, "dispersion"),
        ({"size_factors": "tmm"}, "size factors"),
    ]:
        with pytest.raises(ValueError, match=message):
            wilks.lrt(counts.fit(Y, SHEET, "~ 1", **options), TEST.alternative)


def test_compare_answers_by_gene():
    table = wilks.compare([counts.fit(Y, SHEET, "~ 1"), TEST.alternative])
    assert (table.best[TEST.padj < 0.01] == "~ condition").all()
    assert (TEST.padj < 0.01).sum() > 20
    np.testing.assert_allclose(table.to_frame().loc["~ condition"]["bic"], TEST.alternative.bic)
    assert "lowest BIC" in repr(table)


def test_threads_change_no_bit():
    y, sheet, _ = counts.simulate(6_000, (6, 6), rng=1)
    frames = [counts.lrt(y, sheet, n_jobs=n, **SIMPLE).to_frame() for n in (1, 2, 5)]
    assert frames[0].equals(frames[1])
    assert frames[0].equals(frames[2])


@pytest.mark.parametrize(
    "options", [{}, {"groups": (2, 10)}, {"groups": (3, 3, 3)}, {"dispersion": 0}]
)
def test_size_under_the_null(options):
    y, sheet, _ = counts.simulate(60_000, changed=0, rng=2, **options)
    test = counts.lrt(y, sheet, **SIMPLE)
    for pvalues in test.pvalue, test.alternative.wald("condition").pvalue:
        pvalues = pvalues[y.mean(axis=1) >= 10]
        assert 0.045 < (pvalues < 0.05).mean() < 0.055
        assert 0.0006 < (pvalues < 0.001).mean() < 0.0015


def test_the_chi_square_is_the_liberal_textbook_test():
    test = counts.lrt(Y, SHEET, reference="chi2", **SIMPLE)
    tested = Y.sum(axis=1) > 0
    np.testing.assert_allclose(test.pvalue[tested], stats.chi2.sf(TEST.statistic[tested], 1))


@pytest.mark.parametrize("dispersion", ["shared", "ml", "cox-reid"])
def test_bootstrap_holds_its_size_and_stops_early(dispersion):
    y, sheet, _ = counts.simulate(1_500, changed=0, mean=80, rng=3)
    test = counts.lrt(
        y, sheet, dispersion=dispersion, reference="bootstrap", n_boot=199, rng=0, **SIMPLE
    )
    assert 0.025 < (test.pvalue <= 0.05).mean() < 0.068
    assert np.median(test.n_replicates) < 100


def test_a_single_gene_is_bootstrapped():
    y = [100, 120, 90, 900, 1000, 1200]
    test = counts.lrt(y, SHEET, size_factors=1, rng=0, **SIMPLE)
    assert (test.reference, test.padj[0] < 0.005) == ("bootstrap", True)
    assert any("too few to share" in note for note in test.notes)
    with pytest.raises(ValueError, match="needs dispersions shared"):
        counts.lrt(y, SHEET, size_factors=1, reference="integrated", **SIMPLE)


@pytest.mark.parametrize("n", [3, 8, 40])
@pytest.mark.parametrize("options", [{}, {"dispersion": 0.1}])
def test_one_wild_count_is_no_discovery(n, options):
    y, sheet, truth = counts.simulate(
        3_000, (n, n), log2_fold_change=3, mean=np.geomspace(100, 1e5, 3_000), rng=4
    )
    null, real = (
        np.flatnonzero((truth["log2_fold_change"] > 0) == kind)[:60] for kind in (False, True)
    )
    null = null[truth["log2_fold_change"].iloc[null] == 0]
    assert min(len(null), len(real)) > 40
    y.iloc[[*null, *real], -1] *= 60
    frame = counts.lrt(y, sheet, **SIMPLE, **options).to_frame()
    assert not (frame["padj"].iloc[null] < 0.05).any()
    assert (frame["status"].iloc[null] == "driven by one sample").mean() > 0.9
    assert n == 3 or (frame["padj"].iloc[real] < 0.05).all()


def test_a_group_of_zeros():
    y = Y.copy()
    y.iloc[0], y.iloc[1] = [0, 0, 0, 80, 95, 70], 0
    frame = counts.lrt(y, SHEET, **SIMPLE).to_frame()
    assert frame["status"].iloc[:2].tolist() == ["on the boundary", "all zero"]
    assert 6 < frame["log2_fold_change"].iloc[0] < 12
    assert frame["padj"].iloc[0] < 0.01


def test_six_zeros_against_thousands():
    y, sheet, _ = counts.simulate(
        100, (3_000, 6), changed=0, mean=0.8, dispersion=1, size_factors=1, rng=0
    )
    y.iloc[0, -6:] = 0
    assert 0.005 < counts.lrt(y, sheet, size_factors=1, **SIMPLE).pvalue[0] < 0.025


def test_contrasts():
    y, sheet, _ = counts.simulate(300, {"wt": 3, "het": 3, "mut": 3}, rng=5)
    both = counts.lrt(y, sheet, **SIMPLE)
    assert both.df == 2
    assert "log2_fold_change[condition: mut over wt]" in both.to_frame()
    merged = counts.lrt(
        y, sheet.assign(wt=sheet["condition"] == "wt"), full="~ condition", reduced="~ wt"
    )
    for contrast in ("condition", "mut", "het"), "condition[T.mut] - condition[T.het]", [0, -1, 1]:
        test = counts.lrt(y, sheet, full="~ condition", contrast=contrast)
        np.testing.assert_allclose(test.pvalue, merged.pvalue, rtol=1e-6)
        clean = test.status == "ok"
        assert clean.sum() > 200
        np.testing.assert_allclose(
            test.log2_fold_change[clean], np.diff(both.log2_fold_change)[clean, 0], atol=1e-6
        )


def test_shrunken_fold_changes_are_closer_to_the_truth():
    frame = TEST.to_frame(shrunken=True)
    errors = frame.filter(like="fold_change").sub(TRUTH["log2_fold_change"], axis=0).pow(2).mean()
    assert errors["shrunken_log2_fold_change"] < 0.5 * errors["log2_fold_change"]


def test_simulation_from_a_fit():
    fit = counts.fit(np.full((4_000, 2), 50), None, dispersion=[0, 0.5], size_factors=1)
    np.testing.assert_allclose(fit.simulate(0).var(axis=1), [50, 1_300], rtol=0.1)


def test_size_factors_ignore_changed_genes_even_when_every_gene_has_a_zero():
    y = Y * np.where(np.arange(len(Y))[:, None] < 100, [1, 1, 1, 30, 30, 30], 1)
    y = y.where(np.arange(len(Y))[:, None] % 6 != np.arange(6), 0)
    ratio = counts.size_factors(y) / SHEET["size_factor"]
    assert ratio.max() / ratio.min() < 1.1


def test_a_formula_is_evaluated_once():
    y, sheet, _ = counts.simulate(60, (4, 4), mean=100, rng=0)
    calls = []

    def curve(x):
        calls.append(len(x))
        return x**2

    fits = [
        counts.fit(y, sheet, "~ curve(size_factor)"),
        counts.fit(y, sheet, "~ curve(size_factor) + condition"),
    ]
    before = len(calls)
    fits[1].refit(y)
    for kind in "parametric", "cases":
        assert wilks.bootstrap(fits[1], kind=kind, n_boot=5, rng=0, n_jobs=1).n_failed < 3
    assert wilks.power(*fits, n=12, n_sim=2, rng=0, n_jobs=1).n_failed == (0,)
    assert len(calls) == before > 0
