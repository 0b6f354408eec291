"""Ctrl-C reaches the inside of one long step. Looks for it are counted, not timed."""

import itertools
import math

import numpy as np
import pytest

from tests.mixture import calls
from wilks import mixture
from wilks._compiled import threads


def call_for(family, n, d, k, gaps=False, **options):
    rng = np.random.default_rng(0)
    call = calls.plain_call(rng, family, n, d, k).but(max_iter=1, n_starts=1, **options)
    return calls.with_gaps(rng, call) if gaps else call


def interrupter(looks, look):
    def check():
        if next(looks) == look:
            raise KeyboardInterrupt

    return check


# Each is a handful of iterations, so nearly all of the looks must come from within them.
SHAPES = {
    "gaps": lambda: call_for("normal", 20_000, 200, 1, gaps=True),
    "common axes": lambda: call_for("normal", 600, 180, 2, covariance="VVE"),
    "ratio": lambda: call_for("normal", 600, 180, 2, constraint=mixture.Ratio(0.5)),
    "long": lambda: call_for("gamma", 1_000_000, 1, 3),
    "custom": lambda: call_for("custom", 1_000_000, 1, 3),
}


@pytest.mark.parametrize("look", [1, 7, 20])
@pytest.mark.parametrize("shape", SHAPES)
def test_an_interrupt_comes_out_of_any_step(shape, look, monkeypatch):
    call, looks = SHAPES[shape](), itertools.count(1)
    monkeypatch.setattr(threads, "check_interrupt", interrupter(looks, look))
    with pytest.raises(KeyboardInterrupt):
        call.fit()
    assert next(looks) == look + 1


class Slow(calls.Laplace):
    @staticmethod
    def logpdf(x, loc, scale):
        delay = x
        for _ in range(20_000):
            delay = math.cos(delay)
        return -abs(x - loc) / scale - math.log(2.0 * scale) + 1e-300 * delay


@pytest.mark.parametrize("look", [1, 2])
def test_a_slow_density_of_few_rows_looks_by_the_clock(look, monkeypatch):
    call = call_for("custom", 100, 1, 2)
    monkeypatch.setattr(threads, "check_interrupt", interrupter(itertools.count(1), look))
    with pytest.raises(KeyboardInterrupt):
        mixture.fit(call.x, 2, family=Slow())
