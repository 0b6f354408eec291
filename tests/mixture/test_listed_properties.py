"""Whatever the data, every family gives a finite fit or a ValueError."""

import warnings

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import wilks
from wilks import mixture

CONTINUOUS = ["t", "uniform", "exponential", "gamma"]
DISCRETE = ["poisson", "negative-binomial", mixture.Binomial(9), "bernoulli", "categorical"]


@st.composite
def problems(draw):
    family, n = draw(st.sampled_from(CONTINUOUS + DISCRETE)), draw(st.integers(1, 50))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    if family in ("bernoulli", "categorical"):
        x = rng.random((n, draw(st.integers(1, 6)))) < draw(st.floats(0, 1))
    elif family in CONTINUOUS:
        x = rng.gamma(draw(st.sampled_from([0.1, 1, 1e4])), 10.0 ** draw(st.integers(-20, 20)), n)
    else:
        x = rng.binomial(9, draw(st.floats(0, 1)), n)
        x[0] *= draw(st.sampled_from([1, 1, 10**9]))
    x[: draw(st.sampled_from([0, 0, 3, n - 1]))] = x[0]
    return family, x.astype(draw(st.sampled_from([x.dtype, np.float32]))), draw(st.integers(1, 3))


@given(problems())
def test_a_fit_is_finite_or_refused(problem):
    family, x, k = problem
    with warnings.catch_warnings(action="ignore", category=wilks.WilksWarning):
        try:
            fits = [mixture.fit(x, size, family=family) for size in (k, k + 1)]
        except ValueError:
            return
        test = wilks.lrt(*fits, n_boot=3, rng=0, n_jobs=1)
    for fit in fits:
        assert np.isfinite(fit.loglik)
        np.testing.assert_allclose(fit.predict_proba(x).sum(axis=1), 1)
    assert test.statistic >= 0
    assert 0 < test.pvalue <= 1
