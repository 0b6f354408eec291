import numba
import numpy as np
import pytest
from scipy.special import chdtrc, gammaln

from wilks._compiled import singles, special
from wilks._compiled.jit import jit
from wilks._compiled.lanes import WIDTH, load, store


def evaluate(function, x):
    @jit(inline=True)
    def apply(x, out):
        for first in range(0, len(x), WIDTH * 8 // x.itemsize):
            store(out, first, function(load(x, first)))

    out = np.empty_like(x)
    numba.njit(lambda x, out: apply(x, out))(x, out)
    return out


def test_exp2():
    x = np.random.default_rng(0).uniform(-500, 1000, 8000)
    np.testing.assert_allclose(evaluate(special.exp2, x), np.exp2(x), rtol=1.5e-15)


def test_exp2_flushes_to_zero():
    x = np.array([-501, -1e4, -1e17, -1e300, -np.inf, 0, 1, -1])
    assert evaluate(special.exp2, x).tolist() == [0, 0, 0, 0, 0, 1, 2, 0.5]


def test_single_precision():
    x = np.random.default_rng(0).uniform(-40, 120, 8000).astype(np.float32)
    powers = np.exp2(x.astype(float))
    np.testing.assert_allclose(evaluate(singles.exp2_single, x), powers, rtol=4e-7)
    x = (1 + powers).astype(np.float32)
    np.testing.assert_allclose(evaluate(singles.log_single, x), np.log(x.astype(float)), rtol=4e-7)


def test_log():
    rng = np.random.default_rng(0)
    x = np.concatenate([np.exp(rng.uniform(-700, 700, 8000)), 1 + rng.normal(size=8000) * 1e-6])
    np.testing.assert_allclose(evaluate(special.log, x), np.log(x), rtol=1e-15)


def test_log1p():
    x = np.geomspace(1e-30, 1e10, 800)
    np.testing.assert_allclose(evaluate(special.log1p, x), np.log1p(x), rtol=1e-15)


def test_stirling_error():
    x = np.geomspace(1e-20, 50, 800)
    expected = gammaln(x + 1) - (x + 0.5) * np.log(x) + x - 0.5 * np.log(2 * np.pi)
    np.testing.assert_allclose(evaluate(special.stirling_error, x), expected, rtol=0, atol=2e-12)


@pytest.mark.parametrize("df", [1, 2, 3, 8, 41])
def test_chi_square_tail(df):
    tail = special.chi_square_tail
    x = np.append(0, np.geomspace(1e-8, 1350, 799))
    ours = evaluate(jit(inline=True)(lambda x: tail(x, df)), x)
    np.testing.assert_allclose(ours, chdtrc(df, x), rtol=1e-9)
