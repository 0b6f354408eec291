import numba
import numpy as np

from wilks._compiled import special
from wilks._compiled.jit import jit
from wilks._compiled.lanes import WIDTH, load, store


def evaluate(function, x):
    @jit(inline=True)
    def apply(x, out):
        for first in range(0, len(x), WIDTH):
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


def test_log():
    rng = np.random.default_rng(0)
    x = np.concatenate([np.exp(rng.uniform(-700, 700, 8000)), 1 + rng.normal(size=8000) * 1e-6])
    np.testing.assert_allclose(evaluate(special.log, x), np.log(x), rtol=1e-15)
