"""Labelled inputs are matched by label, and files are read as people save them."""

import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import wilks
from tests.mixture import naive
from wilks import mixture
from wilks._warnings import DataWarning
from wilks.mixture import Bernoulli, Binomial, Categorical, Mixture, Normal, Poisson

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    np.round(naive.clusters(120, 2, 2) * [1, 30] + [20, 400], 2), columns=["a", "b"]
)
FIT = mixture.fit(FRAME, 2)
LEVELS = ["never", "sometimes", "often", "très souvent"]
CODES = pd.DataFrame(RNG.binomial(3, np.repeat([0.2, 0.8], 80)[:, None], (160, 4))).add_prefix("q")
ITEMS = CODES.map(LEVELS.__getitem__)
TRIALS = pd.Series(RNG.integers(5, 40, 80))
SUCCESSES = pd.Series(RNG.binomial(TRIALS, np.repeat([0.2, 0.7], 40)))


def shuffled(labelled):
    return labelled.sample(frac=1, random_state=0)


def assert_same(fit, other):
    assert (fit.n_params, fit.n_obs) == (other.n_params, other.n_obs)
    assert fit.loglik == pytest.approx(other.loglik, abs=1e-9)
    pd.testing.assert_frame_equal(fit.to_frame(), other.to_frame())


def test_weights_and_resolution_go_by_label():
    counts = pd.Series(RNG.integers(0, 4, 120))
    expected = mixture.fit(FRAME, 2, sample_weight=counts.to_numpy(), resolution=[0.5, 10])
    for steps in {"b": 10, "a": 0.5}, pd.Series({"B ": 10, "a": 0.5}):
        fit = mixture.fit(shuffled(FRAME), 2, sample_weight=counts, resolution=steps)
        assert_same(fit, expected)
        assert fit.resolution.tolist() == [0.5, 10]
    with pytest.raises(ValueError, match="no entry for 'b'"):
        mixture.fit(FRAME, 2, resolution={"a": 1, "c": 1})
    fixed = mixture.fit(FRAME["a"], 2, weights=pd.Series({1: 0.3, 0: 0.7}))
    assert fixed.weights.tolist() == [0.7, 0.3]


def test_each_data_set_gets_its_own_resolution():
    options = {"n_boot": 3, "rng": 0}
    many = mixture.lrt_many(FRAME, 1, resolution={"b": 90, "a": 0.1}, **options)
    assert many.statistic[1] == mixture.lrt(FRAME["b"], 1, resolution=90, **options).statistic


def test_trials_go_by_label():
    expected = mixture.fit(SUCCESSES, 2, family=Binomial(TRIALS.to_numpy()))
    assert_same(mixture.fit(shuffled(SUCCESSES), 2, family=Binomial(TRIALS)), expected)
    some = shuffled(SUCCESSES)[:30]
    np.testing.assert_array_equal(expected.logpdf(some), expected.logpdf(SUCCESSES)[some.index])
    assert_same(expected.refit(shuffled(SUCCESSES)), expected)


def test_trials_with_frequencies():
    counts = RNG.integers(0, 3, 80)
    fit = mixture.fit(SUCCESSES, 2, family=Binomial(TRIALS), sample_weight=counts)
    y, trials = (np.repeat(column.to_numpy(), counts) for column in (SUCCESSES, TRIALS))
    repeated = mixture.fit(y, 2, family=Binomial(trials))
    assert_same(fit, repeated)
    np.testing.assert_allclose(fit.means, repeated.means)
    np.testing.assert_allclose(fit.refit(fit.simulate(0)).means, fit.means, rtol=0.2)


def test_columns_go_by_name():
    swapped = FRAME[["b", "a"]]
    assert_same(FIT.refit(swapped.assign(id="x")), FIT)
    assert_same(mixture.fit({"a": FRAME["a"], "b": shuffled(FRAME["b"])}, 2), FIT)
    step = mixture.fit(swapped, 2, init=FIT, max_iter=1, tol=0)
    assert step.loglik == pytest.approx(FIT.loglik, abs=1e-4)
    assert FIT.logpdf(swapped.iloc[3]) == FIT.logpdf(FRAME)[3]
    np.testing.assert_array_equal(
        FIT.predict(swapped.rename(columns=str.upper)), FIT.predict(FRAME)
    )


def test_a_refit_finds_the_new_rounding():
    for x in FRAME / 1e4, FRAME.round():
        np.testing.assert_array_equal(FIT.refit(x).resolution, mixture.fit(x, 2).resolution)


def test_a_small_replicate_keeps_the_rounding_that_it_was_given():
    fit = mixture.fit(wilks.datasets.faithful(), 2).resized(12)
    for seed in range(10):
        np.testing.assert_array_equal(fit.refit(fit.simulate(seed)).resolution, fit.resolution)


def test_parameters_go_by_label():
    rates = pd.Series([0.5, 1, 1.5, 2], CODES.columns)
    for kind, x, values in (Poisson, CODES, rates), (Bernoulli, CODES > 1, rates / 3):
        expected = mixture.fit(x, [kind(values.to_numpy()), kind()])
        assert_same(mixture.fit(x, [kind(values[::-1]), kind()]), expected)
        law = Mixture([kind(values[::-1]), kind(values)])
        np.testing.assert_allclose(law.logpdf(x), Mixture([kind(values.to_numpy())]).logpdf(x))
    law = Mixture([Normal(FRAME.mean()[::-1], covariance=FRAME.cov())])
    plain = Mixture([Normal(FRAME.mean().to_numpy(), covariance=FRAME.cov().to_numpy())])
    np.testing.assert_allclose(law.logpdf(FRAME), plain.logpdf(FRAME))


def test_levels_go_by_label():
    shares = {item: ITEMS[item].value_counts(normalize=True) for item in ITEMS.columns[::-1]}
    single = mixture.fit(ITEMS, 1, family="categorical")
    assert mixture.fit(ITEMS, [Categorical(shares)]).loglik == pytest.approx(single.loglik)
    fit = mixture.fit(ITEMS, 2, family="categorical")
    declared = ITEMS.astype(pd.CategoricalDtype(LEVELS)).iloc[:, ::-1]
    step = mixture.fit(declared, 2, family="categorical", init=fit, max_iter=1, tol=0)
    assert step.loglik == pytest.approx(fit.loglik, abs=1e-4)
    retyped = ITEMS.map(lambda level: unicodedata.normalize("NFD", f" {level.upper()}"))
    np.testing.assert_array_equal(fit.logpdf(retyped), fit.logpdf(ITEMS))
    with pytest.raises(ValueError, match="'q0' has the levels"):
        mixture.fit(pd.concat([ITEMS, ITEMS.map(str.upper)]), 2, family="categorical")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_levels_keep_their_declared_order(library):
    x = ITEMS.astype(pd.CategoricalDtype([*LEVELS, "unused"], ordered=True))
    if library == "polars":
        pl = pytest.importorskip("polars")
        x = pl.DataFrame(ITEMS.to_dict("list"), dict.fromkeys(ITEMS, pl.Enum(LEVELS)))
        plain = mixture.fit(x.cast(pl.String).cast(pl.Categorical), 2, family="categorical")
        assert_same(plain, mixture.fit(ITEMS, 2, family="categorical"))
    fit = mixture.fit(x, 2, family="categorical")
    assert fit.to_frame().columns[1:5].tolist() == [f"q0={level}" for level in LEVELS]
    assert fit.logpdf(ITEMS).sum() == pytest.approx(fit.loglik)


@pytest.mark.parametrize(
    ("x", "family", "stray"),
    [
        (ITEMS, "categorical", "unheard of"),
        (ITEMS, "categorical", "NEVER"),
        (CODES > 1, "bernoulli", 9),
        (CODES, "poisson", -1.5),
        (FRAME[["a"]], "gamma", -1),
        (FRAME, "normal", np.nan),
        (FRAME, "normal", np.inf),
        (FRAME, "normal", "n/a"),
    ],
)
def test_rows_of_zero_weight_change_nothing(x, family, stray):
    longer = pd.concat([pd.DataFrame(stray, [-1], x.columns), x.astype(object)])
    fit = mixture.fit(longer, 2, family=family, sample_weight=[0] + [1] * len(x))
    expected = mixture.fit(x, 2, family=family)
    assert (fit.loglik, fit.n_params, fit.notes) == (
        expected.loglik,
        expected.n_params,
        expected.notes,
    )
    assert fit.fingerprint == expected.fingerprint


def test_errors_count_the_callers_rows():
    with pytest.raises(ValueError, match="row 3, is outside"):
        mixture.fit([1, 2, 3, -4, 5], 1, family="poisson", sample_weight=[0, 0, 1, 1, 1])


def test_decimals_and_records_are_numbers():
    assert_same(mixture.fit(FRAME.map(lambda value: Decimal(str(value))), 2), FIT)
    assert_same(mixture.fit(FRAME.to_records(index=False), 2), FIT)


@pytest.mark.parametrize("blank", [np.nan, None, " "])
def test_empty_rows_are_left_out_and_noted(blank):
    x = pd.concat(
        [
            FRAME[:9].astype(object),
            pd.DataFrame({"a": [blank] * 2, "b": blank}, dtype=object),
            FRAME[9:],
        ]
    )
    fit = mixture.fit(x, 2)
    assert_same(fit, FIT)
    assert "no value at all: 2 rows" in fit.notes[0]
    np.testing.assert_array_equal(fit.predict_proba(x)[9], fit.weights)
    assert not np.isnan(mixture.lrt_many(x, 1, n_boot=3, rng=0).pvalue).any()


@pytest.mark.parametrize(
    ("x", "family"),
    [
        (FRAME, "normal"),
        (FRAME[["a"]], "gamma"),
        (pd.DataFrame(RNG.normal(size=(60, 1))), "normal"),
        (CODES, "categorical"),
        (1 * (CODES > 1), "bernoulli"),
    ],
)
def test_a_row_of_totals_is_left_out(x, family):
    with pytest.warns(DataWarning, match="totals"):
        fit = mixture.fit(shuffled(pd.concat([x, x.sum().to_frame("Σ").T])), 2, family=family)
    assert_same(fit, mixture.fit(x, 2, family=family))
    assert "'Σ'" in repr(fit)


def test_the_total_of_a_frequency_table_is_left_out():
    table = ITEMS.value_counts().reset_index()
    table.loc[len(table)] = ["All", None, None, None, len(ITEMS)]
    with pytest.warns(DataWarning, match="totals"):
        fit = mixture.fit(
            table[ITEMS.columns], 2, family="categorical", sample_weight=table["count"]
        )
    assert_same(fit, mixture.fit(ITEMS, 2, family="categorical"))


def test_chance_sums_are_not_totals():
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape = rng.integers(8, 40), rng.integers(1, 4)
        signed = rng.integers(-4, 5, shape)
        for x in signed, signed - signed.mean(axis=0), rng.standard_cauchy(shape):
            assert mixture.fit(x, 1, covariance="EII").n_obs == len(x)
    assert (
        mixture.fit(
            ["a", "b", "c", "d", "e", "f"],
            1,
            family="categorical",
            sample_weight=[5, 1, 1, 1, 1, 1],
        ).n_obs
        == 10
    )


def test_other_trials_are_not_nested():
    y = RNG.binomial(10, np.repeat([0.2, 0.7], 50))
    with pytest.raises(ValueError, match="different trials"):
        wilks.lrt(mixture.fit(y, 1, family=Binomial(10)), mixture.fit(y, 2, family=Binomial(40)))
