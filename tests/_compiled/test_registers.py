"""The kernels' shape follows Numba's target, and does not change their answers."""

import ctypes
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import logsumexp

from wilks._arrays import padded_zeros
from wilks._compiled.registers import WIDTH
from wilks.mixture.blocks.gaussian._kernels import DIAGONAL, sweep_for
from wilks.mixture.core._family import Constant


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 CPUs")
def test_the_shape_follows_the_named_cpu():
    cpu, width = ("generic", 4) if WIDTH == 8 else ("skylake-avx512", 8)
    code = "from wilks._compiled.registers import WIDTH; print(WIDTH)"
    target = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=target)) == width


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("d", [2, 11, 12, 13, 14, 29])  # every remainder of a strip
@pytest.mark.parametrize(("n", "k", "weighted"), [(1, 1, False), (37, 2, True), (301, 3, False)])
def test_a_sweep_gives_the_textbook_sums(n, k, weighted, d, diagonal):
    rng = np.random.default_rng(d)
    x, frequency = padded_zeros(d, n), padded_zeros(1, n)[0]
    x[:, :n], frequency[:n] = rng.normal(size=(d, n)), rng.integers(1, 5, n) if weighted else 1
    means, constants = rng.normal(size=(k, d)), rng.normal(size=k)
    whiteners = np.tril(rng.normal(size=(k, d, d))) * (np.eye(d) if diagonal else 1) / d
    theta = np.column_stack([means, constants, whiteners.reshape(k, -1)])
    address, extra = sweep_for(d)
    sums = np.full((k, (d + 1) * (d + 2) // 2), np.nan)
    scratch = np.zeros((k + 1) * Constant.TILE + extra)
    options = DIAGONAL * diagonal + Constant.WEIGHTED * weighted
    arguments = x, x.shape[1], frequency, n, d, k, theta, theta.shape[1], sums, scratch, options
    sweep = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_ssize_t] * len(arguments))(address)
    loglik = sweep(*(a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments))

    errors = x[:, :n] - means[:, :, None]
    logs = constants[:, None] - 0.5 * ((whiteners @ errors) ** 2).sum(axis=1)
    shares = frequency[:n] * np.exp(logs - logsumexp(logs, axis=0))
    products = np.einsum("jn,jan,jbn->jab", shares, errors, errors)
    rows, columns = np.diag_indices(d) if diagonal else np.tril_indices(d)
    linear = np.einsum("jn,jan->ja", shares, errors)
    expected = np.column_stack([shares.sum(axis=1), linear, products[:, rows, columns]])
    assert loglik == pytest.approx(frequency[:n] @ logsumexp(logs, axis=0), rel=1e-12)
    np.testing.assert_allclose(sums[:, : expected.shape[1]], expected, rtol=1e-10, atol=1e-10)


@pytest.mark.skipif(WIDTH != 8, reason="the other tests run in the narrow shape")
def test_limits_in_correlated_columns_fit_alike_in_the_narrow_shape():
    code = (
        "from wilks import datasets, mixture;"
        "x = datasets.faithful().clip(lower=2, upper=85);"
        "loglik = mixture.fit(x, 2, bounds=(2, 85)).loglik"
    )
    target = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
    narrow = subprocess.check_output([sys.executable, "-c", f"{code}; print(loglik)"], env=target)
    exec(code, here := {})
    assert float(narrow) == pytest.approx(here["loglik"], abs=1e-4)
