"""The short front end against Python itself."""

import importlib.util
import sys

import numpy as np
import pytest
from numba.core.errors import TypingError

from wilks._compiled import _pipeline, _source
from wilks._compiled.jit import jit

KERNELS = """
import math
import numpy as np

LIMIT, TABLE = 7, np.arange(6.0).reshape(2, 3)

@jit(inline=True)
def split(x, cut):
    if cut is None:
        return x, 0.0
    if x < cut:
        return 0.0, x
    x -= cut
    return x, cut

@jit(shared=True)
def first_above(values, level):
    for i in range(len(values)):
        if values[i] > level:
            return i
    return -1

@jit(cache=False)
def everything(values, n, out):
    total, count = 0, 0  # The first becomes a float.
    for i in range(n - 1, -1, -2):
        if i % 3 == 0 and not i // 3 % 2:
            continue
        elif i > LIMIT or values[i] < -1.5:
            count += 1
        total += values[i] * TABLE[i % 2, min(i, 2)]
        i = 100  # The loop goes on all the same.
    a = b = 1.0
    while True:
        a, b = b, a + b
        if b > max(n, 3):
            break
    for sign in (1.0, -total):
        above, below = split(sign * a, 0.5)
        out[0] += above - 2 * below + split(b, None)[0]
    is_odd = n > 0 and (n & 1) == 1
    out[1], out[2] = total / (LIMIT - 2), count if is_odd else -math.inf
    out[3] = first_above(values, total) + (n >> 1) + abs(-a) ** 2 + values.shape[0]

@jit(cache=False)
def listing(x):
    return [x][0]

@jit(cache=False)
def changing(x):
    y = x
    y = x, x
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(_pipeline, "_FROM_SOURCE", ("plain",))
    (path := tmp_path / "plain.py").write_text(KERNELS)

    def load(compiled=True):
        spec = importlib.util.spec_from_file_location("plain", path)
        module = importlib.util.module_from_spec(spec)
        module.jit = jit if compiled else lambda **_: lambda function: function
        monkeypatch.setitem(sys.modules, "plain", module)
        spec.loader.exec_module(module)
        return vars(module)

    load.path = path
    return load


def agrees_with_python(compiled, plain):
    values = np.random.default_rng(0).normal(0, 2, 20)
    for n in range(21):
        found, expected = np.zeros((2, 4))
        compiled["everything"](values, n, found)
        plain["everything"](values, n, expected)
        np.testing.assert_allclose(found, expected, rtol=1e-14)
    return True


def test_every_construct(load):
    kernels = load()
    assert agrees_with_python(kernels, load(compiled=False))
    assert not kernels["split"].overloads  # It was copied in, and never compiled on its own.


def test_a_file_that_changed_after_its_import_is_left_to_numba(load):
    kernels, plain = load(), load(compiled=False)
    load.path.write_text(KERNELS.replace("x -= cut", "x += cut"))
    _source._functions_in.cache_clear()
    assert agrees_with_python(kernels, plain)
    assert kernels["split"].overloads


@pytest.mark.parametrize(("name", "message"), [("listing", "not plain"), ("changing", "is both")])
def test_other_code_is_refused(load, name, message):
    with pytest.raises(TypingError, match=message):
        load()[name](1.0)
