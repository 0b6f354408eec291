"""Slow, obvious mixture arithmetic that shares nothing with the kernels."""

import numpy as np
from scipy import special, stats


def joint_logs(x, weights, means, covariances):
    x = np.reshape(x, (len(x), -1))
    parts = zip(weights, means, covariances, strict=True)
    return np.column_stack(
        [np.log(w) + stats.multivariate_normal(m, c).logpdf(x) for w, m, c in parts]
    )


def loglik(x, weights, means, covariances):
    return special.logsumexp(joint_logs(x, weights, means, covariances), axis=1).sum()


def em_step(x, weights, means, covariances):
    shares = special.softmax(joint_logs(x, weights, means, covariances), axis=1).T
    means = np.array([np.average(x, axis=0, weights=r) for r in shares])
    scatters = np.array([np.atleast_2d(np.cov(x.T, aweights=r, bias=True)) for r in shares])
    return shares.mean(axis=1), means, scatters


def clusters(n, d, k, seed=0, gap=4.0):
    """Groups with their own shapes."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=n)
    maps = np.eye(d) + rng.normal(size=(k, d, d)) * 0.4 / np.sqrt(d)
    x = np.einsum("nij,nj->ni", maps[labels], rng.normal(size=(n, d)))
    return x + gap * labels[:, None] * rng.uniform(0.5, 1, d)


def assert_in_model(covariances, model):
    volume, shape, axes = model.ljust(3, "I")
    d = covariances.shape[1]
    values = np.linalg.eigvalsh(covariances)
    volumes = np.exp(np.log(values).mean(axis=1))
    unit = covariances / volumes[:, None, None]
    if volume == "E":
        np.testing.assert_allclose(volumes, volumes[0], rtol=1e-6)
    if shape == "I":
        np.testing.assert_allclose(unit, np.broadcast_to(np.eye(d), unit.shape), atol=1e-7)
    if shape == "E":
        same = values / volumes[:, None] if axes == "V" else unit
        np.testing.assert_allclose(same, np.broadcast_to(same[0], same.shape), 1e-6, 1e-7)
    if axes == "I":
        assert not (covariances * (1 - np.eye(d))).any()
    if axes == "E":
        np.testing.assert_allclose(unit @ unit[0], unit[0] @ unit, atol=1e-6 * (unit**2).max())
