"""Numbers that the data do not determine are NaN, named, and not counted."""

import itertools

import numpy as np
import pandas as pd
import pytest

import wilks
from wilks import mixture
from wilks.mixture import Bernoulli, Binomial, Normal, Poisson
from wilks.mixture.blocks.gaussian.models import MODELS, count_parameters
from wilks.mixture.identification._covariances import open_covariances
from wilks.mixture.identification._jacobian import deficiency


def answers(n, d, seed=0, sharpness=0.85):
    rng = np.random.default_rng(seed)
    second = rng.random(n) < 0.4
    chance = np.where(second[:, None], sharpness, 1 - sharpness)
    return pd.DataFrame(1.0 * (rng.random((n, d)) < chance)).add_prefix("q"), second


def lost_by_enumeration(n_levels, patterns, k):
    """From the derivative of every cell's probability, by complex steps."""
    rng = np.random.default_rng(1)
    ends = np.cumsum([k - 1, *(k * (n - 1) for n in n_levels)])

    def cells(theta):
        weights, *items = np.split(theta, ends[:-1])
        items = [np.column_stack([p := t.reshape(k, -1), 1 - p.sum(axis=1)]) for t in items]
        found = []
        for pattern in patterns:
            table = np.append(weights, 1 - weights.sum())[:, None]
            for c in np.flatnonzero(pattern):
                table = (table[:, :, None] * items[c][:, None]).reshape(k, -1)
            found.append(table.sum(axis=0))
        return np.concatenate(found)

    theta = rng.uniform(-1, 1, ends[-1])
    jacobian = [cells(theta + 1e-30j * step).imag * 1e30 for step in np.eye(len(theta))]
    return len(theta) - np.linalg.matrix_rank(jacobian)


def lost(n_levels, patterns, k):
    held = np.zeros((k, len(n_levels)), bool)
    return deficiency(np.array(n_levels), np.array(patterns, bool), [None] * k, True, held).n_lost


def test_the_rank_is_that_of_the_whole_jacobian():
    rng, found = np.random.default_rng(0), []
    for _ in range(120):
        d, k = rng.integers(2, 7), rng.integers(2, 7)
        n_levels = rng.integers(2, 5, d)
        patterns = rng.random((rng.integers(1, 6), d)) < rng.choice([0.5, 0.8, 1])
        patterns[0] |= ~patterns.any(axis=0)
        found.append(lost(n_levels, patterns, k))
        assert found[-1] == lost_by_enumeration(n_levels, patterns, k), (n_levels, patterns, k)
    assert 20 < np.count_nonzero(found) < 100


@pytest.mark.parametrize(
    ("n_levels", "k", "expected"),
    [([2] * 4, 3, 1), ([2] * 5, 5, 0), ([6, 6], 3, 6), ([3, 4, 4], 5, 1), ([5] * 900, 30, 0)],
)
def test_known_ranks(n_levels, k, expected):
    assert lost(n_levels, [[True] * len(n_levels)], k) == expected


def test_three_classes_on_four_items():
    x, _ = answers(400, 4)
    fit = mixture.fit(x, 3, family="categorical")
    assert fit.n_params == 13
    assert fit.to_frame().isna().all(axis=None)
    assert np.isnan([*fit.weights, fit.entropy, *fit.class_sizes, *fit.estimates.values()]).all()
    assert "not identified" in repr(fit)
    assert fit.logpdf(x).sum() == pytest.approx(fit.loglik)
    assert fit.refit(fit.simulate(0)).n_params == 13
    assert mixture.lrt(x, 2, family="bernoulli", n_boot=3, rng=0).df == 4
    for by in "bic", "icl":
        table = mixture.select(x, range(1, 5), family="bernoulli", by=by)
        assert table.best.k == 2
        assert table.to_frame()["n_params"].tolist()[:3] == [4, 9, 13]


def test_items_that_are_only_answered_in_pairs():
    x, _ = answers(600, 3)
    x = x.mask(np.arange(600)[:, None] % 3 == np.arange(3))
    fit = mixture.fit(x, 2, family="bernoulli", missing="ignore")
    assert fit.n_params == 6
    assert np.isnan(fit.weights).all()


def test_a_constant_item_identifies_nothing():
    x, _ = answers(300, 2)
    assert np.isnan(mixture.fit(x.assign(c=0), 2, family="bernoulli").weights).all()


@pytest.mark.parametrize("family", ["bernoulli", "categorical"])
def test_an_item_that_one_class_is_never_asked(family):
    x, second = answers(600, 8, sharpness=0.95)
    x.loc[second, "q7"] = np.nan
    fit = mixture.fit(x, 2, family=family, missing="ignore")
    skipper = fit.predict([1] * 7 + [np.nan])[0]
    blank = fit.to_frame().isna()
    assert blank.loc[skipper].tolist() == ["q7" in name for name in blank]
    assert not blank.loc[1 - skipper].any()
    assert fit.n_params == 16
    assert "'q7'" in fit.notes[0]
    assert fit.predict([[1] * 7 + [0], [1] * 8]).tolist() == [skipper] * 2
    assert np.isfinite(fit.sample(20, 0)).all()
    boot = wilks.bootstrap(fit, n_boot=5, rng=0).to_frame()
    assert boot["se"].isna().tolist() == boot["estimate"].isna().tolist()


def test_gaps_at_random_leave_nothing_open():
    x, _ = answers(300, 6)
    x = x.mask(np.random.default_rng(0).random(x.shape) < [0.3] * 5 + [0.95])
    fit = mixture.fit(x, 2, family="bernoulli", missing="ignore")
    assert fit.n_params == 13
    assert fit.to_frame().notna().all(axis=None)


@pytest.mark.parametrize(("model", "n_lost"), [("VVV", 2), ("EEE", 1), ("EVV", 1), ("VVI", 0)])
def test_columns_that_are_never_seen_together(model, n_lost):
    y = np.random.default_rng(0).multivariate_normal([0, 0, 0], 0.3 * np.eye(3) + 0.7, 400)
    y[::2] += 8
    y[:200, 0] = y[200:, 1] = np.nan
    fit = mixture.fit(pd.DataFrame(y, columns=list("abc")), 2, covariance=model, missing="ignore")
    assert fit.n_params == count_parameters(model, 3, 2) - n_lost
    assert np.isnan(fit.covariances).sum() == (4 if n_lost else 0)
    assert np.isnan(fit.components[0].covariance[0, 1]) == bool(n_lost)
    assert np.isnan(fit.estimates["correlation(a, b)[1]"]) == bool(n_lost)
    assert any("(a, b)" in note for note in fit.notes) == bool(n_lost)
    assert np.isfinite(fit.predict_proba(fit.sample(5, 0))).all()


@pytest.mark.parametrize(("model", "n_lost"), [("VVV", 4), ("EEE", 1), ("VVI", 2), ("VII", 1)])
def test_a_column_that_one_normal_never_has(model, n_lost):
    y = np.random.default_rng(0).normal(size=(300, 3))
    y[:120] += [9, 9, np.nan]
    fit = mixture.fit(y, 2, covariance=model, missing="ignore")
    assert fit.n_params == count_parameters(model, 3, 2) - n_lost
    assert np.argwhere(np.isnan(fit.means)).tolist() == [[1, 2]]


@pytest.mark.parametrize(("model", "d"), list(itertools.product(MODELS, [2, 4])))
def test_with_no_rows_every_covariance_parameter_is_lost(model, d):
    n_lost, _ = open_covariances(model, np.ones((3, d, d), bool))
    assert n_lost == count_parameters(model, d, 3) - 2 - 3 * d


def test_twin_fixed_components_share_a_weight():
    x = np.random.default_rng(0).normal(np.repeat([0, 4], 50))
    fit = mixture.fit(x, [Normal(0, 1), Normal(), Normal(0, 1)])
    assert (fit.n_params, np.isnan(fit.weights).tolist()) == (3, [True, False, True])


def test_too_few_trials_are_refused_whatever_rows_of_no_weight_have():
    y, trials = [0, 1, 2, 5], [2, 2, 2, 9]
    with pytest.raises(ValueError, match="cannot identify"):
        mixture.fit(y, 2, family=Binomial(trials), sample_weight=[30, 10, 30, 0])
    with pytest.raises(ValueError, match="cannot identify"):
        mixture.fit([0, 1] * 20, [Poisson(0), Bernoulli()])


def test_components_that_coincide_are_named():
    assert any(
        "0 and 1 coincide" in n for n in mixture.fit([3, 4, 5] * 30, 2, family="poisson").notes
    )
    assert not mixture.fit([3, 4, 5, 20] * 30, 2, family="poisson").notes
