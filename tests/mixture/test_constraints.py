import numpy as np
import pytest
from scipy import linalg, optimize

from tests.mixture import naive
from wilks import mixture
from wilks.mixture import Floor, Ratio
from wilks.mixture.blocks.gaussian.models import MODELS


def with_tight_cluster(rows, d, place, seed):
    rng = np.random.default_rng(seed)
    tight = rng.normal(place, 0.01, (rows, d))
    return np.vstack([rng.normal(size=(200 - rows, d)), tight]), tight


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("rows", "d", "place"),
    [(5, 1, 6), (5, 1, 3.5), (15, 1, 4), (5, 2, 4), (15, 2, 4), (15, 2, 0), (15, 4, 0.5)],
)
def test_a_real_tight_cluster_keeps_its_width(rows, d, place, seed):
    x, tight = with_tight_cluster(rows, d, place, seed)
    fit = mixture.fit(x, 2)
    width = np.sqrt(np.trace(fit.covariances[fit.weights.argmin()]) / d)
    assert width == pytest.approx(np.sqrt(tight.var(axis=0).mean()), rel=0.1 if place > 1 else 0.5)


@pytest.mark.parametrize("d", [1, 3])
def test_one_row_rests_on_the_size_floor(d):
    x = np.vstack([naive.clusters(100, d, 1), np.full(d, 50.0)])
    fit = mixture.fit(x, 2)
    pooled = np.tensordot(fit.weights, fit.covariances, 1)
    assert linalg.eigh(fit.covariances[1], pooled)[0] == pytest.approx(np.exp(-1), rel=1e-3)
    assert fit.constraint_binds
    assert any("component 1 would be narrower but for the size floor" in n for n in fit.notes)
    assert any("Component 1 rests on one row" in note for note in fit.notes)


@pytest.mark.parametrize("copies", [10, 60, 2000])
def test_repeated_values_never_go_under_the_floor(copies):
    x = np.append(np.random.default_rng(0).normal(size=10 * copies), np.full(copies, 6.0))
    fit = mixture.fit(x, 2)
    floor = max(np.exp(-(copies ** (2 / 3))), 1e-12) * fit.weights @ fit.covariances.ravel()
    assert fit.covariances[1, 0, 0] == pytest.approx(floor, rel=0.01)
    assert any("rests on one repeated value: 6" in note for note in fit.notes)
    assert any("not normal at all" in note for note in fit.notes)


@pytest.mark.parametrize("model", MODELS)
def test_floor_and_ratio_hold_in_every_model(model):
    x, _ = with_tight_cluster(30, 3, 4, seed=0)
    x *= [1, 0.4, 2]
    floored = mixture.fit(x, 2, covariance=model, constraint=Floor(1.5))
    naive.assert_in_model(floored.covariances, model)
    assert np.linalg.eigvalsh(floored.covariances).min() >= 1.5**2 * (1 - 1e-8)
    assert floored.constraint_binds
    bounded = mixture.fit(x, 2, covariance=model, constraint=Ratio(0.5))
    naive.assert_in_model(bounded.covariances, model)
    values = np.linalg.eigvalsh(bounded.covariances)
    assert values.min() / values.max() >= 0.25 * (1 - 1e-8)
    assert bounded.constraint_binds == (model != "EII")


def test_ratio_gives_the_constrained_maximum():
    x, _ = with_tight_cluster(30, 1, 4, seed=0)

    def deviance(p):
        return -naive.loglik(x, [p[0], 1 - p[0]], p[1:3], [p[3], 0.04 * p[3]])

    best = optimize.minimize(deviance, [0.8, 0, 4, 1], method="Nelder-Mead", tol=1e-9)
    assert mixture.fit(x, 2, constraint=Ratio(0.2)).loglik == pytest.approx(-best.fun, abs=1e-5)


@pytest.mark.parametrize("make", [lambda: Floor(0), lambda: Floor(np.nan), lambda: Ratio(2)])
def test_impossible_constraints(make):
    with pytest.raises(ValueError, match="must be a finite number"):
        make()
