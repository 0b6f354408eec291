"""The estimator, beside scikit-learn's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import exceptions
from sklearn.mixture import GaussianMixture as Theirs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.mixture import naive
from wilks.sklearn import GaussianMixture

X = naive.clusters(300, 2, 2)
KINDS = ["full", "tied", "diag", "spherical"]
PARAMETERS = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]


def assert_alike(ours, other, names, atol):
    for name in names:
        np.testing.assert_allclose(getattr(ours, name), getattr(other, name), atol=atol)


@parametrize_with_checks([GaussianMixture(), GaussianMixture(2, covariance_type="diag")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_the_estimator_matches_scikit_learns(kind):
    ours = GaussianMixture(2, covariance_type=kind).fit(X)
    other = Theirs(2, covariance_type=kind, means_init=ours.means_, tol=1e-10).fit(X)
    assert_alike(ours, other, [*PARAMETERS, "lower_bound_"], 2e-3)
    assert (ours.aic(X), ours.bic(X)) == pytest.approx((other.aic(X), other.bic(X)))
    assert all(hasattr(ours, name) for name in vars(other))
    assert ours.lower_bounds_[ours.n_iter_ - 1 :] == [ours.lower_bound_]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("max_iter", [1, 15])
@pytest.mark.parametrize("kind", KINDS)
def test_each_step_from_a_given_start_is_scikit_learns(kind, max_iter):
    rough = Theirs(2, covariance_type=kind, random_state=0).fit(X)
    options = {
        "covariance_type": kind,
        "weights_init": [0.7, 0.3],
        "means_init": rough.means_[np.argsort(-rough.means_[:, 0])] + 0.5,
        "precisions_init": 0.5 * rough.precisions_,
        "max_iter": max_iter,
        "reg_covar": 0,
        "tol": 0,
    }
    ours, other = (estimator(2, **options).fit(X) for estimator in (GaussianMixture, Theirs))
    names = ["weights_", "means_", "precisions_", "lower_bounds_", "lower_bound_", "n_iter_"]
    assert_alike(ours, other, [*names, "converged_"], 1e-6)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_the_order_of_the_given_means_is_kept():
    centres = np.array([[9.0, 0], [0, 0], [4, 9]])
    x = np.repeat(centres, 50, axis=0) + np.random.default_rng(0).normal(size=(150, 2))
    for order in [0, 1, 2], [2, 0, 1], [1, 2, 0]:
        estimator = GaussianMixture(3, means_init=centres[order] + 1, warm_start=True).fit(x)
        assert (np.diff(estimator.lower_bounds_) > -1e-9).all()
        assert estimator.lower_bound_ == pytest.approx(estimator.score(x))
        for fitted in estimator.means_, estimator.fit_.means, estimator.fit(x).means_:
            np.testing.assert_allclose(fitted, centres[order], atol=0.4)
    labelled = pd.DataFrame(centres, columns=["a", "b"])[["b", "a"]]
    estimator = GaussianMixture(3, means_init=labelled).fit(pd.DataFrame(x, columns=["a", "b"]))
    np.testing.assert_allclose(estimator.means_, centres, atol=0.4)


def test_part_of_a_start_is_enough():
    best = GaussianMixture(2).fit(X)
    for name, value in ("weights_", [0.8, 0.2]), ("precisions_", [np.eye(2), 2 * np.eye(2)]):
        given = {f"{name}init": value}
        assert GaussianMixture(2, **given).fit(X).score(X) == pytest.approx(best.score(X))
        unmoved = GaussianMixture(2, max_iter=0, **given).fit(X)
        np.testing.assert_allclose(getattr(unmoved, name), value)
    idle = GaussianMixture(2, max_iter=0).fit(X)
    assert (idle.n_iter_, idle.converged_, idle.lower_bounds_) == (0, False, [])


@pytest.mark.parametrize("kind", KINDS)
def test_assigned_attributes_take_effect(kind):
    other = Theirs(3, covariance_type=kind, random_state=0).fit(3 * X + 1)
    for form in PARAMETERS[2:]:
        fresh = GaussianMixture(3, covariance_type=kind, random_state=0)
        fitted = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
        for ours in fresh, fitted:
            for name in "weights_", "means_", form:
                setattr(ours, name, getattr(other, name))
            np.testing.assert_allclose(ours.predict_proba(X), other.predict_proba(X), atol=1e-8)
            assert ours.bic(X) == pytest.approx(other.bic(X))
            drawn, expected = ours.sample(4_000), other.sample(4_000)
            np.testing.assert_allclose(drawn[0].std(axis=0), expected[0].std(axis=0), rtol=0.06)
            assert (np.diff(drawn[1]) >= 0).all()


def test_an_attribute_edited_in_place_takes_effect():
    estimator = GaussianMixture(2).fit(X)
    before = estimator.score_samples(X)
    estimator.means_ += 3
    np.testing.assert_allclose(estimator.score_samples(X + 3), before)
    estimator.weights_[:] = 0, 1
    assert estimator.predict(X + 3).all()


def test_a_pickle_holds_no_training_data():
    x = naive.clusters(5_000, 2, 2)
    estimator = GaussianMixture(2).fit(x)
    saved = pickle.dumps(estimator)
    assert len(saved) < 4_000
    assert estimator.fit_.n_obs == 5_000
    np.testing.assert_array_equal(pickle.loads(saved).score_samples(x), estimator.score_samples(x))
    with pytest.raises(AttributeError, match="training data"):
        _ = pickle.loads(saved).fit_


@pytest.mark.parametrize(
    "options",
    [
        {"n_init": 0},
        {"max_iter": -1},
        {"init_params": "best"},
        {"weights_init": [0.5, 0.6]},
        {"means_init": [[0, 0]]},
        {"precisions_init": [np.eye(2), -np.eye(2)]},
    ],
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        GaussianMixture(2, **options).fit(X)


def test_scikit_learns_filter_catches_our_warning():
    with pytest.warns(exceptions.ConvergenceWarning):
        GaussianMixture(2, means_init=X[:2], max_iter=1).fit(X)


def test_pipeline_and_grid_search():
    grid = {"gaussianmixture__n_components": [1, 2]}
    search = GridSearchCV(make_pipeline(StandardScaler(), GaussianMixture()), grid).fit(X)
    assert search.best_params_ == {"gaussianmixture__n_components": 2}
