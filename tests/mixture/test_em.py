import numpy as np
import pytest
from scipy import linalg, optimize, special

from tests.mixture import naive
from wilks import ConvergenceWarning, mixture
from wilks.mixture import Mixture, Normal
from wilks.mixture.blocks.gaussian.models import MODELS


def start_for(x, k):
    return Mixture([Normal(row, x.std(axis=0) * 2) for row in x[:k]])


@pytest.mark.parametrize("d", [1, 2, 5, 11, 12, 18])
@pytest.mark.parametrize("n", [203, 9_001])
@pytest.mark.parametrize("model", ["VVV", "VVI"])
@pytest.mark.parametrize("weighted", [False, True])
def test_one_iteration_matches_the_textbook(d, n, model, weighted):
    x = naive.clusters(n, d, 3, gap=1.0)
    counts = np.random.default_rng(1).integers(1, 4 if weighted else 2, n)
    init = start_for(x, 3)
    fit = mixture.fit(x, 3, covariance=model, init=init, max_iter=1, tol=0, sample_weight=counts)
    x = np.repeat(x, counts, axis=0)
    weights, means, covariances = naive.em_step(x, init.weights, init.means, init.covariances)
    covariances = covariances * (np.eye(d) if model == "VVI" else 1)
    order = np.argsort(means[:, 0])
    np.testing.assert_allclose(fit.weights, weights[order], rtol=1e-11)
    np.testing.assert_allclose(fit.means, means[order], atol=1e-11)
    np.testing.assert_allclose(fit.covariances, covariances[order], atol=1e-11)
    assert fit.loglik == pytest.approx(naive.loglik(x, weights, means, covariances), rel=1e-12)


@pytest.mark.parametrize("d", [1, 2, 12])
def test_predictions_and_summaries(d):
    x = naive.clusters(700, d, 3, gap=1.5)
    fit = mixture.fit(x, 3)
    logs = naive.joint_logs(x, fit.weights, fit.means, fit.covariances)
    shares = special.softmax(logs, axis=1)
    np.testing.assert_allclose(fit.predict_proba(x), shares, atol=1e-11)
    np.testing.assert_allclose(fit.logpdf(x), special.logsumexp(logs, axis=1), rtol=1e-11)
    assert np.array_equal(fit.predict(x), logs.argmax(axis=1))
    assert np.array_equal(fit.class_sizes, np.bincount(logs.argmax(axis=1), minlength=3))
    assert fit.icl == pytest.approx(fit.bic - 2 * np.log(shares.max(axis=1)).sum())
    assert fit.entropy == pytest.approx(1 - special.entr(shares).sum() / (700 * np.log(3)))


@pytest.mark.parametrize("model", MODELS)
def test_each_model_reaches_a_maximum_within_its_structure(model):
    x = naive.clusters(300, 3, 2, seed=3)
    fit = mixture.fit(x, 2, covariance=model, tol=1e-13)
    naive.assert_in_model(fit.covariances, model)
    assert fit.loglik == pytest.approx(naive.loglik(x, fit.weights, fit.means, fit.covariances))

    values, axes = np.linalg.eigh(fit.covariances)
    if model[2] != "V":
        axes = np.array([np.eye(3) if model[2] == "I" else axes[0]] * 2)
        values = np.einsum("kji,kjm,kmi->ki", axes, fit.covariances, axes)

    def moved(change):
        """The log-likelihood after a change of volumes, shapes and axes that the model allows."""
        volume, shape, turn = (
            {"I": 0 * part, "E": part[[0, 0]], "V": part}[letter]
            for letter, part in zip(model, change.reshape(3, 2, 3), strict=True)
        )
        scaled = values * np.exp(volume[:, :1] + shape - shape.mean(axis=1, keepdims=True))
        turned = axes @ linalg.expm(np.cross(np.eye(3), turn[:, None]))
        return naive.loglik(x, fit.weights, fit.means, turned * scaled[:, None] @ turned.mT)

    assert np.abs(optimize.approx_fprime(np.zeros(18), moved, 1e-7)).max() < 0.01


@pytest.mark.parametrize("model", ["EEV", "VVE"])
def test_wide_data_with_rotations(model):
    x = naive.clusters(600, 14, 2)
    fit = mixture.fit(x, 2, covariance=model)
    naive.assert_in_model(fit.covariances, model)
    assert fit.loglik > mixture.fit(x, 2, covariance="EEE").loglik


def test_acceleration_never_ends_below_where_it_began():
    x = naive.clusters(150, 2, 1)
    init = start_for(x, 3)
    logliks = [naive.loglik(x, init.weights, init.means, init.covariances)]
    logliks += [mixture.fit(x, 3, init=init, max_iter=i, tol=0).loglik for i in range(1, 60, 3)]
    assert (np.diff(logliks) >= 0).all()


def test_an_empty_component_does_no_harm():
    x = naive.clusters(100, 1, 1)
    fit = mixture.fit(x, 2, init=Mixture([Normal(0, 1), Normal(1e6, 1)]))
    assert fit.loglik == pytest.approx(mixture.fit(x, 1).loglik)
    assert "No row most probably belongs to component 1." in fit.notes


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not mixture.fit(naive.clusters(200, 2, 1), 3, max_iter=2).converged
