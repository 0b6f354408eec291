"""The bootstrap of subjects by weights gives what fitting each resample afresh does."""

import numpy as np
import pandas as pd
import pytest

import wilks
from wilks import covariance
from wilks.covariance._cases import CaseResampler


def visits(subjects=24, m=4):
    rng, (ids, t) = np.random.default_rng(5), np.divmod(np.arange(subjects * m), m)
    y = rng.normal(rng.normal(size=subjects)[ids] * (1 + t / m))
    data = pd.DataFrame({"id": ids, "t": t, "y": y, "x": rng.normal(size=len(t)), "arm": ids % 2})
    data = data.assign(w=rng.uniform(0.5, 2, len(t)), rare=ids < 2, half=t // 2)
    return data[rng.random(len(t)) > 0.6 / m].sample(frac=1, random_state=0)


def compare(fit, n_boot, monkeypatch):
    """Returns the replicates, and how many of them were fitted afresh."""
    afresh, fit_afresh = [], CaseResampler._afresh
    monkeypatch.setattr(
        CaseResampler, "_afresh", lambda *given: afresh.append(0) or fit_afresh(*given)
    )
    options = {"kind": "cases", "n_boot": n_boot, "rng": 1, "n_jobs": 1}
    quick = wilks.bootstrap(fit, **options).replicates
    slow = wilks.bootstrap(fit, statistic=lambda own: own.estimates, **options).replicates
    np.testing.assert_allclose(quick, slow, rtol=1e-6, atol=1e-8)
    return quick, len(afresh)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (t | id)", {}),
        ("y ~ 0 + (1 | id/half)", {"method": "ml"}),
        ("y ~ x + (1 | id)", {"group": "arm", "weights": "w", "offset": "w"}),
        ("y ~ arm * t", {"structure": "unstructured"}),
        ("y ~ x + (1 | id)", {"structure": "ar1", "method": "ml"}),
    ],
)
def test_weights_give_the_same_replicates(formula, options, monkeypatch):
    fit = covariance.fit(formula, visits(), subject="id", time="t", **options)
    assert compare(fit, 6, monkeypatch)[1] == 0


@pytest.mark.parametrize(
    ("formula", "structure", "rows"),
    [
        ("y ~ rare", "cs", "t >= 0"),  # a level
        ("y ~ 1", "toeplitz", "id < 2 or t != 3 * (id % 2)"),  # a lag
        ("y ~ C(t)", "diagonal", "id < 3 or t < 3"),  # a visit that the mean fits exactly
        ("y ~ 1", "ar1", "id == 0 or t % 2 == 0"),  # the sign of rho
    ],
)
def test_a_resample_may_lack_something(formula, structure, rows, monkeypatch):
    fit = covariance.fit(formula, visits().query(rows), subject="id", time="t", structure=structure)
    replicates, n_afresh = compare(fit, 16, monkeypatch)
    assert 0 < np.isnan(replicates).any(axis=1).sum() <= n_afresh < 16
