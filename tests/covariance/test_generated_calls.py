"""Properties of every valid call. WILKS_TESTS=long tries many more."""

import inspect
import os

import numpy as np
import pytest

import wilks
from tests.covariance import calls
from wilks import covariance

LONG = os.environ.get("WILKS_TESTS") == "long"
SEEDS = range(300 if LONG else 16)
EDGES = [edge for edge in calls.EDGES if LONG or edge["n"] * edge["m"] < 900]
WIDE_OPTIONS = set(inspect.signature(covariance.fit_wide).parameters)


def same_fit(one, other):
    assert one.loglik == pytest.approx(other.loglik, abs=1e-5)
    assert one.n_params == other.n_params


def check_loglik(call, fit):
    assert fit.converged
    if np.isnan(fit.parameters).any():
        assert any("do not determine" in note for note in fit.notes)
    expected = calls.dense_loglik(call, fit)
    if np.isnan(expected):
        # Only products of some parameters are known, but the covariances that matter must be.
        expected = calls.dense_loglik(call, fit, from_covariance=True)
    assert fit.loglik == pytest.approx(expected, abs=1e-6)


def test_an_undetermined_scale_beside_a_bound_leaves_the_errors_alone():
    call = calls.draw_call(208)
    adjusted, plain = (
        call.fit(method="reml", errors=e).coef_table() for e in ("kenward-roger", "satterthwaite")
    )
    assert call.kinds == ("kronecker", "own", "own")
    np.testing.assert_allclose(adjusted["se"], plain["se"], rtol=0.1)
    assert adjusted["df"].min() > 30


def test_every_option_is_drawn():
    for function in covariance.fit, covariance.fit_wide:
        options = set(inspect.signature(function).parameters) - {"formula", "data", "subject", "y"}
        assert options <= set(calls.OPTIONS)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_call(seed):
    call = calls.draw_call(seed)
    fit = call.fit()
    check_loglik(call, fit)
    table = fit.coef_table()
    default = {"reml": "kenward-roger", "ml": "satterthwaite"}[fit.method]
    assert fit.errors == (call.options["errors"] or default)
    np.testing.assert_allclose(table["se"] ** 2, np.diag(fit.coef_cov))
    assert np.isfinite(table).all(axis=None)
    assert (table["df"] < 3 * fit.n_rows).all()

    shuffled = call.data.sample(frac=1, random_state=seed)
    again = call.fit(shuffled)
    same_fit(fit, again)
    np.testing.assert_allclose(
        again.fitted[call.data.index], fit.fitted, atol=1e-3 * table["se"].max()
    )
    same_fit(fit, fit.refit(shuffled["y"]))
    drawn = wilks.bootstrap(fit, n_boot=4, rng=seed, n_jobs=1).to_frame()
    assert drawn["se"].isna().equals(fit.estimates.isna())


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_each_option_changes_the_fit(seed):
    call = calls.draw_call(seed)
    fit, options = call.fit(), call.options
    other_method = {"ml": "reml", "reml": "ml"}[options["method"]]
    assert call.fit(method=other_method, errors=None).loglik != pytest.approx(fit.loglik, abs=1e-6)
    adjusted, plain = (
        call.fit(method="reml", errors=e) for e in ("kenward-roger", "satterthwaite")
    )
    assert (adjusted.signature, adjusted.fingerprint) == (plain.signature, plain.fingerprint)
    growth = np.diag(adjusted.coef_cov) / np.diag(plain.coef_cov)
    assert ((growth > 1 - 1e-9) & (growth < 1.5)).all()
    for name in "random", "group":
        if options[name] is not None:
            smaller = call.fit(**{name: None})
            assert smaller.n_params < fit.n_params
            assert smaller.loglik < fit.loglik + 1e-6
    for name in "weights", "offset":
        if options[name] is not None:
            assert call.fit(**{name: None}).loglik != pytest.approx(fit.loglik, abs=1e-6)
    if options["missing"] == "drop":
        with pytest.raises(ValueError, match="missing='drop'"):
            call.fit(missing="raise")
    if call.kinds[0] not in ("independent", "cs"):
        with pytest.raises(ValueError, match="time"):
            call.fit(time=None)
    if call.kinds[0] != "independent":
        assert call.fit(structure="independent").signature != fit.signature
    if fit._solution.n_iter > 5 and call.kinds[0] in ("toeplitz", "unstructured", "csh"):
        with pytest.warns(wilks.ConvergenceWarning):
            assert not call.fit(max_iter=1).converged


@pytest.mark.parametrize("seed", SEEDS[1::2])
def test_a_wide_call_is_the_long_one(seed):
    call = calls.draw_call(seed)
    crossed, options = len(call.kinds) > 1, call.options
    times = ["side", "step"] if crossed else "t"
    wide = call.data.pivot(index="id", columns=times, values="y").rename(index="S{}".format)
    wide = wide.sample(frac=1, random_state=seed).sample(frac=1, random_state=seed, axis=1)
    random = None if options["random"] is None else "~ 1"
    shared = {name: options[name] for name in options.keys() & WIDE_OPTIONS - {"random"}}
    fit = covariance.fit_wide(wide, random=random, **shared)
    call.bars = ""
    call.mean = "C(side) * C(step)" if crossed else "C(t)"
    long = call.fit(time=times, random=random, group=None, weights=None, offset=None)
    same_fit(fit, long)
    assert fit.errors == long.errors
    if random:
        expected = long.random_effects["id"].rename(index="S{}".format)
        found = fit.random_effects["subject"].loc[expected.index]
        np.testing.assert_allclose(found, expected, atol=1e-3 * call.data["y"].std())


@pytest.mark.parametrize("seed", range(4 if LONG else 1))
@pytest.mark.parametrize("edge", EDGES, ids=lambda edge: "-".join(map(str, edge.values())))
def test_each_side_of_a_threshold(edge, seed):
    call = calls.draw_call(seed, **edge)
    fit = call.fit()
    check_loglik(call, fit)
    assert np.isfinite(fit.coef_table()).all(axis=None)
    assert wilks.bootstrap(fit, n_boot=2, rng=seed, n_jobs=1).n_failed == 0
