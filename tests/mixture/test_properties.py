import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.mixture import naive
from wilks import mixture
from wilks.mixture.blocks.gaussian.models import MODELS


@st.composite
def awkward_data(draw):
    n, d = draw(st.integers(16, 90)), draw(st.integers(1, 3))
    x = naive.clusters(n, d, draw(st.integers(1, 3)), draw(st.integers(0, 999)))
    kind = draw(st.sampled_from(["plain", "rounded", "heaped", "outlier", "skewed"]))
    if kind == "rounded":
        x = np.round(x * 2)
    elif kind == "heaped":
        x[: n // 3] = x[0]
    elif kind == "outlier":
        x[0, 0] = 1e4
    elif kind == "skewed":
        x = np.exp(x)
    return x * 10.0 ** draw(st.integers(-12, 12))


@given(awkward_data(), st.sampled_from(MODELS), st.integers(1, 3))
def test_fits_and_tests_are_sane(x, model, k):
    test = mixture.lrt(x, k, covariance=model, n_boot=3, rng=0, n_jobs=1)
    assert test.statistic >= 0
    assert (test.null_distribution >= 0).all()
    for fit in test.null, test.alternative:
        assert abs(fit.weights.sum() - 1) < 1e-9
        assert np.linalg.eigvalsh(fit.distribution.covariances).min() > 0
        assert 0 <= fit.entropy <= 1
        if not any("singular" in note for note in fit.notes):
            np.testing.assert_allclose(fit.logpdf(x).sum(), fit.loglik, rtol=1e-6, atol=1e-4)
