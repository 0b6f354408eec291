"""Long series with scattered gaps: the quick likelihoods agree with that by pattern."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import wilks
from wilks import covariance
from wilks.covariance import _rows
from wilks.covariance.dense import _grid, _series
from wilks.covariance.dense._gapped import Gapped
from wilks.covariance.dense._likelihood import Likelihood
from wilks.covariance.dense._markov import Markov
from wilks.covariance.report import _series as _predictions
from wilks.covariance.testing._dense_pair import DensePair


def series(subjects=12, visits=80):
    rng, (ids, t) = np.random.default_rng(3), np.divmod(np.arange(subjects * visits), visits)
    noise = rng.normal(size=(subjects, visits))
    for visit in range(1, visits):
        noise[:, visit] += 0.6 * noise[:, visit - 1]
    y = noise.ravel() + rng.normal(size=subjects)[ids] * (1 + t / 40)
    data = pd.DataFrame({"id": ids, "t": t, "x": rng.normal(size=len(t)), "y": y})
    data["arm"] = ids % 2
    data["w"] = rng.uniform(0.5, 2, len(t))
    # One subject is complete, and nobody came to one visit.
    return data[((rng.random(len(t)) > 0.04) | (ids == 0)) & (t != 7)].sample(
        frac=1, random_state=0
    )


def go_by_pattern(monkeypatch):
    for module in _grid, _series:
        monkeypatch.setattr(module, "_LEAST_WORK", np.inf)


def use_recursions(monkeypatch):
    monkeypatch.setattr(_series, "_markov_saves", lambda *_: np.isfinite(_series._LEAST_WORK))


@pytest.fixture
def short_series(monkeypatch):
    """Small enough to be quick by pattern, and put on a grid all the same."""
    monkeypatch.setattr(_grid, "_LEAST_WORK", 0)
    monkeypatch.setattr(_grid, "_LEAST_SAVING", 0)
    return partial(covariance.fit, data=series(40, 9), subject="id", time="t")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + t", {"structure": "ar1"}),
        ("y ~ 0", {"structure": "ar1", "method": "ml"}),
        ("y ~ x", {"structure": "ar1", "group": "arm"}),
        pytest.param(
            "y ~ 0 + (1 | id)", {"structure": "exponential", "method": "ml"}, marks=pytest.mark.long
        ),
        ("y ~ x", {"structure": "exponential", "weights": "w"}),
        ("y ~ x + (t | id)", {"structure": "ar1"}),
    ],
)
def test_it_agrees_with_the_likelihood_by_pattern(formula, options, monkeypatch):
    fit = covariance.fit(formula, series(), subject="id", time="t", **options)
    solution = fit._solution
    quick = solution.likelihood()
    assert type(quick) is not Likelihood
    slow = solution.layout.likelihood(0, fit.n_mean_params, solution.restricted)
    theta = solution.model.start(0.3)
    for ours, theirs in zip(*(own.evaluate(theta, True)[:4] for own in (quick, slow)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)
    ours, theirs = (own.evaluate(solution.theta, information=True)[-1] for own in (quick, slow))
    np.testing.assert_allclose(np.diag(ours), np.diag(theirs), rtol=0.2)
    table = fit.coef_table()
    go_by_pattern(monkeypatch)
    plain = covariance.fit(formula, series(), subject="id", time="t", **options)
    np.testing.assert_allclose(fit.estimates, plain.estimates, rtol=1e-4)
    np.testing.assert_allclose(fit.loglik, plain.loglik, atol=1e-7)
    np.testing.assert_allclose(table, plain.coef_table(), rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + t", {"structure": "unstructured"}),
        ("y ~ 0", {"structure": "csh", "method": "ml"}),
        ("y ~ x", {"structure": "toeplitz", "group": "arm"}),
        ("y ~ arm", {"structure": "antedependence"}),
        ("y ~ x + (t | id)", {"structure": "diagonal"}),
    ],
)
def test_a_grid_serves_any_structure(short_series, formula, options, monkeypatch):
    fit = short_series(formula, **options)
    solution = fit._solution
    quick = solution.likelihood()
    assert type(quick) is Gapped
    assert quick.serves(solution.theta)
    slow = solution.layout.likelihood(0, fit.n_mean_params, solution.restricted)
    theta = solution.model.start(0.3)
    for ours, theirs in zip(
        *(own.evaluate(theta, True, True) for own in (quick, slow)), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)
    table = fit.coef_table()
    go_by_pattern(monkeypatch)
    np.testing.assert_allclose(table, short_series(formula, **options).coef_table(), rtol=1e-6)


@pytest.mark.parametrize("terms", ["", "+ (x | id)", "+ (t + w || id)"])
def test_recursions_give_the_expected_information(short_series, terms, monkeypatch):
    # One subject has fewer rows than effects.
    data = series(40, 9).query("id != 3 or t == 0")
    fit = short_series(f"y ~ x {terms}", data=data, structure="ar1", group="arm")
    use_recursions(monkeypatch)
    solution = fit._solution
    quick, slow = solution.likelihood(), solution.layout.likelihood(0, 2, True)
    assert type(quick) is Markov
    for theta in solution.theta, solution.model.start(-0.6), solution.model.start(0.0):
        found = (own.evaluate(theta, information=True) for own in (quick, slow))
        for ours, theirs in zip(*found, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-9)


def test_a_long_grid_gives_the_average_information():
    fit = covariance.fit("y ~ x + (1 | id)", series(), subject="id", time="t", structure="ar1")
    layout, theta = fit._solution.layout, fit._solution.theta
    grid, slow = _grid.grid_of(layout), layout.likelihood(0, 2, True)
    assert grid.averaged
    found = (own.evaluate(theta, information=True)[-1] for own in (grid.likelihood(0, slow), slow))
    np.testing.assert_allclose(*found, rtol=1e-8)


def test_a_covariance_need_hold_only_for_each_subject(short_series):
    data = series(40, 9).query("t != id % 7")
    solution = short_series("y ~ x", data=data, structure="csh")._solution
    quick, slow = solution.likelihood(), solution.layout.likelihood(0, 2, True)
    theta = np.append(solution.theta[:-1], -1 / 6.5)  # Seven visits can have it, but not eight.
    assert not quick.serves(theta)
    assert quick.evaluate(theta)[0] < np.inf
    for ours, theirs in zip(
        *(own.evaluate(theta, True, True) for own in (quick, slow)), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_a_pair_of_visits_that_nobody_has_stays_undetermined(short_series):
    data = series(40, 9).query("t != id % 2")
    fit = short_series("y ~ 1", data=data, structure="unstructured")
    assert np.isnan(fit.covariance.loc[0, 1])


@pytest.mark.parametrize(
    ("null", "alternative"),
    [
        ({"structure": "independent"}, {"structure": "ar1"}),
        ({"structure": "ar1"}, {"structure": "ar1", "group": "arm"}),
        ({"random": "~ 1"}, {"structure": "ar1", "random": "~ t"}),
        ({"structure": "exponential"}, {"structure": "exponential", "random": "~ 1"}),
        ({"structure": "cs"}, {"structure": "toeplitz"}),
    ],
)
@pytest.mark.parametrize("recursive", [False, True])
def test_the_scaled_test_is_the_same(short_series, null, alternative, recursive, monkeypatch):
    if recursive:
        use_recursions(monkeypatch)
    fits = [short_series("y ~ x", **options) for options in (null, alternative)]
    assert _grid.grid_of(fits[0].relation(fits[1]).scaling.layout) is not None
    quick = wilks.lrt(*fits, n_boot=3, rng=0)
    go_by_pattern(monkeypatch)
    slow = wilks.lrt(*fits, n_boot=3, rng=0)
    assert (quick.reference, quick.reason) == ("scaled", slow.reason)
    for name in "scaled_statistics", "scaled_distribution":
        np.testing.assert_allclose(getattr(quick, name), getattr(slow, name), 1e-4, 1e-7)


@pytest.mark.parametrize(
    ("null", "alternative", "nested"),
    [
        ({"structure": "independent"}, {"structure": "ar1"}, True),
        ({"structure": "ar1", "random": "~ 1"}, {"structure": "ar1", "random": "~ t"}, True),
        ({"structure": "ar1"}, {"structure": "ar1", "group": "arm"}, True),
        ({"structure": "ar1", "group": "arm"}, {"structure": "ar1", "random": "~ t"}, False),
        ({"structure": "ar1"}, {"structure": "exponential", "random": "~ 1"}, False),
    ],
)
def test_recursions_find_the_same_image(short_series, null, alternative, nested, monkeypatch):
    use_recursions(monkeypatch)
    small, large = (short_series("y ~ x", **own)._solution for own in (null, alternative))
    pair = DensePair(small, large)
    assert _series.divergence_of(pair.layout, small.theta) is not None
    quick = pair.image
    go_by_pattern(monkeypatch)
    slow = DensePair(small, large).image
    assert quick[2] == slow[2] == nested
    for ours, theirs in zip(quick[:2], slow[:2], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * abs(theirs).max())


def test_subjects_may_have_their_own_times():
    data = series().assign(t=lambda own: own["t"] + own["w"] / 3)
    fit = covariance.fit("y ~ x", data, subject="id", time="t", structure="exponential")
    solution = fit._solution
    quick, slow = solution.likelihood(), solution.layout.likelihood(0, 2, True)
    for theta in solution.model.start(0.5), np.array([2.0, 0.0]):
        for ours, theirs in zip(
            quick.evaluate(theta, True), slow.evaluate(theta, True), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


def test_replicates_are_the_same(monkeypatch):
    # Many subjects share the complete pattern, so they are compressed.
    data = series()
    whole = series(100).query("id >= 12 and t < 5").assign(x=0.0)
    fit = partial(
        covariance.fit,
        data=pd.concat([data, whole], ignore_index=True),
        subject="id",
        time="t",
        structure="ar1",
        method="ml",
    )
    null, larger = fit("y ~ 1"), fit("y ~ x", group="arm")

    def run():
        test = wilks.lrt(null, larger, reference="bootstrap", n_boot=2, rng=0)
        return test.null_distribution, wilks.bootstrap(larger, n_boot=2, rng=0).replicates

    quick = run()
    go_by_pattern(monkeypatch)
    for ours, theirs in zip(quick, run(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("+ (t | id)", {"structure": "ar1", "group": "arm"}),
        ("+ (1 | id)", {"structure": "exponential", "weights": "w"}),
    ],
)
def test_recursions_draw_what_a_factorisation_does(short_series, terms, options, monkeypatch):
    use_recursions(monkeypatch)
    fit = short_series(f"y ~ x {terms}", **options)
    assert type(fit._solution.likelihood()) is Markov
    quick = wilks.bootstrap(fit, n_boot=5, rng=0).replicates
    go_by_pattern(monkeypatch)
    slow = wilks.bootstrap(fit, n_boot=5, rng=0).replicates
    np.testing.assert_allclose(quick, slow, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("power", [1, 0.5, -0.5, -1])
@pytest.mark.parametrize(
    ("structure", "rho"), [("ar1", -0.7), ("ar1", 0.0), ("exponential", 0.4), ("ar1", 0.998)]
)
def test_powers_of_the_covariance_need_no_matrix(short_series, structure, rho, power, monkeypatch):
    model = short_series("y ~ x", structure=structure, group="arm")._solution.model
    theta = np.array([2.0, rho, 0.3, rho / 2])
    values = np.random.default_rng(0).normal(size=(len(model.study.y), 2))
    quick = _rows.times_markov_power(model, theta.reshape(2, 2), values, power)
    monkeypatch.setattr(_rows, "_bands_are_quicker", lambda *_: False)
    slow = _rows.times_residual_root(model, theta, values, power)
    np.testing.assert_allclose(quick, slow, atol=1e-10 * abs(slow).max())


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("(t | id)", {"structure": "ar1", "group": "arm"}),
        ("(t + x || id)", {"structure": "exponential", "weights": "w"}),
        ("(0 + x | id)", {"structure": "ar1", "method": "ml"}),
    ],
)
def test_effects_are_predicted_as_by_the_sparse_system(terms, options, monkeypatch):
    """Each fit is singular, where the intervals' df rest on steps that leave the boundary."""
    data = series()
    new = data[:30].assign(id=lambda own: own["id"].where(own["id"] > 1, 99), t=90)

    def report():
        fit = covariance.fit(f"y ~ x + {terms}", data, subject="id", time="t", **options)
        with pytest.warns(UserWarning, match="never saw"):
            table = fit.predict(new, interval="prediction").astype(float)
        kind = type(_predictions.conditional_of(fit._solution))
        return kind, [fit.random_effects["id"], fit.random_effects_sd["id"], table]

    quick_kind, quick = report()
    monkeypatch.setattr(_predictions, "_SHORTEST", np.inf)
    slow_kind, slow = report()
    assert quick_kind is not slow_kind
    for ours, theirs in zip(quick, slow, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-5, atol=1e-6)


def test_effects_that_differ_at_a_visit_go_by_pattern(short_series):
    fit = short_series("y ~ x + (x | id)", structure="diagonal")
    assert type(fit._solution.likelihood()) is Likelihood
