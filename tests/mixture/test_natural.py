"""The E-step in natural parameters, against the one that works about each component's mean."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from tests.mixture import naive
from wilks import mixture
from wilks.mixture.blocks.gaussian.models import MODELS
from wilks.mixture.blocks.natural._kernels import feature_sweep
from wilks.mixture.core._family import Constant
from wilks.mixture.testing._bootstrap import ComponentTest


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 1e-5)])
@pytest.mark.parametrize(
    ("n", "p", "m", "weighted", "size"),
    [(32, 2, 1, False, 1), (608, 7, 2, True, 1), (320, 30, 5, False, 3), (96, 3, 3, True, 60)],
)
def test_a_sweep_gives_the_textbook_sums(n, p, m, weighted, size, dtype, error):
    rng = np.random.default_rng(n)
    features = rng.normal(size=(32, n)).astype(dtype)
    slopes = (size * rng.normal(size=(m, 32))).astype(dtype)
    frequency = (rng.integers(0, 5, n) if weighted else np.ones(n)).astype(dtype)
    sums, scratch = np.full((m, 32), np.nan), np.zeros((m + 1) * Constant.TILE)
    arguments = features, n, frequency, n, p, m, slopes, 32, sums, scratch, weighted
    address = feature_sweep(dtype is np.float32).address
    sweep = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_ssize_t] * len(arguments))(address)
    loglik = sweep(*(a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments))

    used = features[:p].astype(float)
    logs = np.vstack([slopes[:, :p].astype(float) @ used * np.log(2), np.zeros(n)])
    shares = frequency * np.exp(logs - logsumexp(logs, axis=0))
    assert loglik == pytest.approx(frequency @ logsumexp(logs, axis=0), rel=error)
    np.testing.assert_allclose(sums[:, :p], shares[:m] @ used.T, atol=error * n * size)


def recorded(x, kind):
    """Data and options with ties, gaps or limits."""
    rng, x = np.random.default_rng(1), x.copy()
    if kind == "weights":
        return x, {"sample_weight": rng.integers(1, 4, len(x))}
    if "gaps" in kind:
        x[1:, 1:][rng.random((len(x) - 1, x.shape[1] - 1)) < 0.1] = np.nan
    ends = np.nanquantile(x, [0.1, 0.95]) if "limits" in kind else None
    return (x if ends is None else x.clip(*ends)), {
        "missing": "ignore",
        "bounds": None if ends is None else tuple(ends),
    }


def assert_same_steps(x, model, k=3, **options):
    smaller = mixture.fit(x, k - 1, covariance=model, n_starts=2, **options)
    settings = replace(smaller._settings, max_iter=5)
    results = []
    for is_natural in True, False:
        family, search = settings.search(smaller._sample, k, 6)
        assert family.shortcut is not None
        family.shortcut = family.shortcut if is_natural else None
        base = family.pack(*smaller._solution.parameters)
        theta, record = search.fit(smaller._sample.rows(), base, None, 6)
        results.append((record["loglik"], *family.unpack(theta)[:2]))
    for ours, exact in zip(*results, strict=True):
        np.testing.assert_allclose(ours, exact, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_takes_the_same_steps(model):
    assert_same_steps(naive.clusters(203, 5, 3, gap=3), model)


@pytest.mark.parametrize("model", ["EEI", "VII", "VVI", "EEE", "VVV"])
@pytest.mark.parametrize("kind", ["weights", "gaps", "limits", "gaps and limits"])
def test_hidden_values_take_the_same_steps(kind, model):
    x, options = recorded(naive.clusters(300, 2, 3, gap=3), kind)
    assert_same_steps(x, model, **options)


def test_equal_covariances_need_no_room_for_products():
    assert_same_steps(naive.clusters(9_000, 14, 2, gap=3), "EEE", k=2)


@pytest.mark.parametrize("model", ["VVV", "VVI", "EEE"])
def test_tight_and_distant_groups_lose_no_digits(model):
    x = np.random.default_rng(0).normal(size=(120, 2))
    groups = x[:70], x[70:] + 1e7
    fit = mixture.fit(np.vstack(groups), 2, covariance=model)
    variances = np.array([group.var(axis=0) for group in groups])
    expected = np.tile([70, 50] @ variances / 120, (2, 1)) if model == "EEE" else variances
    np.testing.assert_allclose(np.diagonal(fit.covariances, axis1=1, axis2=2), expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("n", "d", "model", "kind", "unit"),
    [
        (1_500, 1, "V", "plain", 1.0),
        (1_500, 1, "E", "limits", 1e-3),
        (200, 2, "VVV", "plain", 1e20),
        (200, 2, "VEI", "limits", 1.0),
        (200, 5, "EEE", "plain", 1e4),
    ],
)
def test_replicates_screened_roughly_end_where_exact_ones_do(monkeypatch, n, d, model, kind, unit):
    x, options = recorded(unit * naive.clusters(n, d, 2, gap=3), kind)
    null = mixture.fit(x, 2, covariance=model, **options)
    settings = null._settings
    test = ComponentTest(
        sample=null._sample,
        null=null._solution,
        null_settings=settings,
        settings=settings,
        k=3,
        penalty=settings.block.default_penalty,
    )
    rough, search = test(0, 0, 40), type(settings).search

    def without_shortcut(*arguments, **keywords):
        family, exact = search(*arguments, **keywords)
        family.shortcut = None
        return family, exact

    monkeypatch.setattr(type(settings), "search", without_shortcut)
    assert np.quantile(abs(rough - test(0, 0, 40)), 0.9) < 0.02
