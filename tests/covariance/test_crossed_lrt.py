"""Tests between fits that are crossed, or whose subjects differ."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import wilks
from wilks import covariance
from wilks.covariance.testing._nesting import relate
from wilks.covariance.testing._sparse_pair import SparsePair

BOTH = "(1 | s) + (1 | item)"
SLOPES = "(1 + x | s) + (1 | item)"


def crossed(seed=0, n=14, m=8):
    rng = np.random.default_rng(seed)
    s, item = np.divmod(np.arange(n * m), m)
    x = rng.normal(size=n * m)
    y = rng.normal(size=n)[s] + 0.6 * rng.normal(size=n)[s] * x + 0.7 * rng.normal(size=m)[item]
    data = pd.DataFrame({"y": y + rng.normal(size=n * m), "x": x, "s": s, "item": item})
    return data.assign(site=s % 4, arm=s % 2, w=rng.uniform(0.5, 2, n * m))


DATA = crossed()


def fit(terms, data=DATA, **options):
    if not terms:
        options = {"structure": "independent"} | options
    return covariance.fit(" + ".join(filter(None, ["y ~ x", terms])), data, **options)


def by_visit(structure, terms="(1 | site)", data=DATA, **options):
    data = data[data["item"] < 3]
    return fit(terms, data, subject="s", time="item", structure=structure, **options)


@pytest.mark.parametrize(
    ("null", "alternative", "kind", "df"),
    [
        ("(1 | item)", BOTH, "boundary", 1),
        ("", BOTH, "boundary", 2),
        (BOTH, SLOPES, "boundary", 2),
        ("(1 + x || s) + (1 | item)", SLOPES, "interior", 1),
        ("(0 + x | s)", SLOPES, "boundary", 3),
    ],
)
def test_nested_fits_get_the_wild_bootstrap(null, alternative, kind, df):
    null, alternative = fit(null), fit(alternative)
    test = wilks.lrt(null, alternative, n_boot=19, rng=0)
    assert (test.kind, test.df, test.reference, test.n_failed) == (kind, df, "wild", 0)
    assert test.statistic == pytest.approx(2 * (alternative.loglik - null.loglik), abs=1e-5)


@pytest.mark.parametrize(
    ("null", "alternative"),
    [("(1 | s)", "(1 + x | item)"), (SLOPES, BOTH), (BOTH, "(0 + x | s) + (1 + x | item)")],
)
def test_fits_that_are_not_nested_are_refused(null, alternative):
    with pytest.raises(ValueError, match="not nested"):
        wilks.lrt(fit(null), fit(alternative))


@pytest.mark.parametrize(
    ("null", "alternative"),
    [
        (("cs", ""), ("unstructured", "")),
        (("ar1", ""), ("toeplitz", "")),
        (("independent", ""), ("ar1", "")),
        (("independent", "(1 | s)"), ("unstructured", "")),
        (("cs", ""), ("independent", "(1 + x | s)")),
        (("ar1", ""), ("csh", "")),
        (("independent", "(1 | s)"), ("independent", "(1 + x | s)")),
        (("independent", "(1 | s)"), ("ar1", "(1 | s)")),
    ],
)
def test_random_vectors_find_the_relation_that_whole_matrices_do(null, alternative):
    null, alternative = by_visit(*null), by_visit(*alternative)
    dense, sparse = (
        null.relation(alternative),
        relate(SparsePair(null._solution, alternative._solution)),
    )
    assert (sparse.kind, sparse.df) == (dense.kind, dense.df)
    assert sparse.statistic == pytest.approx(dense.statistic, abs=1e-5)


def test_one_variance_is_exact_against_a_fit_without_subjects():
    data = DATA.assign(y=DATA["y"] - DATA.groupby("item")["y"].transform("mean") / 5)
    fits = [
        covariance.fit(formula, data, structure="independent")
        for formula in ("y ~ 1", "y ~ (1 | item)")
    ]
    test, anova = wilks.lrt(*fits), stats.f_oneway(*(y for _, y in data.groupby("item")["y"]))
    assert (test.reference, test.pvalue) == ("exact", pytest.approx(anova.pvalue, rel=1e-4))


def test_the_asymptotic_law_counts_the_tested_levels():
    data = crossed(1, 400, 6)
    alternative = fit(BOTH, data)
    many, few = (
        wilks.lrt(fit(null, data), alternative, reference="normal", n_boot=3)
        for null in ("(1 | item)", "(1 | s)")
    )
    assert (many.reference, few.reference) == ("chi-bar", "bootstrap")
    assert many.pvalue == pytest.approx(stats.chi2.sf(many.statistic, 1) / 2)
    assert "levels of item" in few.reason


def test_replicates_depend_on_the_seed_alone(tmp_path):
    null, alternative = fit(BOTH), fit(SLOPES)

    def draws(fits=(null, alternative), n_boot=30, **options):
        return wilks.lrt(*fits, n_boot=n_boot, rng=4, **options).null_distribution

    expected = draws(n_jobs=1)
    np.testing.assert_array_equal(draws(n_jobs=3), expected)
    with ThreadPoolExecutor(2) as executor:
        np.testing.assert_array_equal(draws(executor=executor), expected)
    draws(n_boot=11, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(draws(checkpoint=tmp_path / "run"), expected)
    with pytest.raises(ValueError, match="other data, models or settings"):
        draws(checkpoint=tmp_path / "run", reference="bootstrap")
    renamed = DATA.assign(s="p" + (20 - DATA["s"]).astype(str))
    shuffled = [
        fit(terms, renamed.sample(frac=1, random_state=seed, ignore_index=True))
        for seed, terms in enumerate([BOTH, SLOPES])
    ]
    np.testing.assert_allclose(draws(shuffled), expected, atol=1e-3)


def test_chunks_share_a_workspace_but_no_values():
    null, alternative = fit(BOTH), fit(SLOPES)
    wild = null.relation(alternative).wild
    for task in null.replicator(alternative), wild, alternative.resampler("parametric"):
        backward = [task(4, index, index + 1) for index in (2, 1, 0)]
        assert len(task.workspaces._idle) == 1
        afresh = pickle.loads(pickle.dumps(task))
        np.testing.assert_array_equal(np.concatenate(backward[::-1]), afresh(4, 0, 3))


def test_wild_replicates_keep_the_noisy_rows():
    """Noise that grows with x looks like a random slope, which normal draws do not show."""
    data = crossed(2, 30, 10)
    noise = np.random.default_rng(0).normal(size=len(data)) * data["x"]
    data["y"] = noise + data["s"] % 5 + data["item"] % 3
    fits = fit(BOTH, data), fit("(1 + x || s) + (1 | item)", data)
    wild, normal = (
        wilks.lrt(*fits, reference=law, n_boot=199, rng=0).null_distribution
        for law in ("wild", "bootstrap")
    )
    assert np.quantile(wild, 0.95) > 3 * np.quantile(normal, 0.95)


def test_with_normal_errors_the_wild_law_is_the_normal_one():
    data = crossed(3, 60, 8).sample(frac=0.6, random_state=0)
    data["y"] = np.random.default_rng(0).normal(size=len(data)) + data["s"] % 3
    fits = fit("(1 | s)", data), fit(BOTH, data)
    laws = (
        wilks.lrt(*fits, reference=law, n_boot=400, rng=0).null_distribution.round(5)
        for law in ("wild", "bootstrap")
    )
    assert stats.ks_2samp(*laws).statistic < 0.1


@pytest.mark.parametrize("larger", [{"structure": "csh"}, {"structure": "cs", "group": "arm"}])
def test_a_difference_in_variance_is_found_beside_a_site(larger):
    data = crossed(4, 60, 3)
    data["y"] *= np.where(data["arm" if "group" in larger else "item"] == 1, 3, 1)
    test = wilks.lrt(by_visit("cs", data=data), by_visit(data=data, **larger), n_boot=39, rng=0)
    assert (test.reference, test.n_hits) == ("wild", 0)


def test_other_responses_weights_and_offsets_are_not_comparable():
    alternative = fit(BOTH)
    for null, field in [
        (fit("(1 | s)", DATA.assign(y=DATA["y"].to_numpy()[::-1])), "responses"),
        (fit("(1 | s)", DATA.iloc[1:]), "responses"),
        (fit("(1 | s)", weights="w"), "weights"),
        (fit("(1 | s)", offset="w"), "offset"),
    ]:
        with pytest.raises(ValueError, match=f"differ in their {field}"):
            wilks.compare([null, alternative])


def test_under_ml_an_offset_is_a_fixed_coefficient():
    null, alternative = (
        fit(terms, method="ml", weights="w") for terms in (f"offset(w) + {BOTH}", f"w + {BOTH}")
    )
    test = wilks.lrt(null, alternative, n_boot=9, rng=0)
    assert (test.df, test.reference) == (1, "bootstrap")
    assert test.statistic == pytest.approx(2 * (alternative.loglik - null.loglik), abs=1e-5)
    with pytest.raises(ValueError, match="not nested"):
        wilks.lrt(null, fit(SLOPES, method="ml", weights="w"))


def test_compare_uses_one_n():
    table = wilks.compare([fit(terms) for terms in ("(1 | s)", "(1 | item)", BOTH)]).to_frame()
    penalties = (table["bic"] + 2 * table["loglik"]) / table["n_params"]
    np.testing.assert_allclose(penalties, np.log(len(DATA)))


@pytest.mark.parametrize(("others", "law"), [(" + (1 | item)", "wild"), ("", "scaled")])
def test_each_row_of_random_tests_is_a_test_of_two_fits(others, law):
    whole = fit("(1 + x | s)" + others)
    table = whole.random_tests(n_boot=19, rng=5).loc["(1 + x | s)"]
    assert table.index.tolist() == ["whole term", "slope of x", "correlations"]
    for dropped, terms in [("slope of x", "(1 | s)"), ("correlations", "(1 + x || s)")]:
        test, row = wilks.lrt(fit(terms + others), whole, n_boot=19, rng=5), table.loc[dropped]
        assert (row["df"], row["pvalue"], row["reference"]) == (test.df, test.pvalue, law)
        assert row["statistic"] == pytest.approx(test.statistic, abs=1e-5)


def test_too_few_inferred_subjects_to_scale_get_the_wild_bootstrap():
    table = fit("(1 | site/s)").random_tests(n_boot=3, rng=0)
    assert table["reference"].tolist() == ["wild", "wild"]


def test_random_tests_need_random_effects():
    with pytest.raises(ValueError, match="no random effects"):
        by_visit("ar1", "").random_tests()


def test_power_resizes_one_grouping_of_both_fits():
    null, alternative = fit("(1 | s)", DATA.sample(frac=1, random_state=0)), fit(BOTH)
    for unit, rows in [(None, 5 * 8), ("item", 14 * 5)]:
        small, large = null.resized_with(alternative, 5, unit)
        y = large.simulate(0)
        assert len(y) == rows
        assert small.refit(y).relation(large.refit(y)).kind == "boundary"
    power = wilks.power(null, alternative, n=[2, 24], unit="item", n_sim=5, rng=0).power
    assert power[0] < power[1] == 1
    with pytest.raises(ValueError, match="split the subjects"):
        wilks.power(by_visit("ar1", ""), by_visit("ar1", "(1 | item)"), n=5, unit="item")
