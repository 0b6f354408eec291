import numpy as np
import pytest

from wilks import covariance
from wilks.covariance.dense._layout import LINKS


def walks(n, m, dropout, missing):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(n, m)).cumsum(axis=1) + rng.normal(size=(n, m))
    y[:, 1:][(rng.random((n, m - 1)) < dropout).cumsum(axis=1) > 0] = np.nan
    y[:, 1:][rng.random((n, m - 1)) < missing] = np.nan
    return y


@pytest.mark.parametrize(("dropout", "missing"), [(0, 0), (0.15, 0), (0.1, 0.1)])
@pytest.mark.parametrize(
    "structure", ["diagonal", "csh", "arh1", "toeplitzh", "antedependence", "unstructured"]
)
def test_the_information_matches_its_definition(structure, dropout, missing):
    y = walks(60, 5, dropout, missing)
    solution = covariance.fit_wide(y, structure=structure, method="ml")._solution
    form, theta = solution.model.form, solution.theta
    expected = 0
    for row in y:
        seen = np.flatnonzero(~np.isnan(row))

        def matrix(at, seen=seen):
            return form.entries().matrix(at, seen, form.values[seen])

        steps = 1e-6 * np.eye(len(theta))
        slopes = [(matrix(theta + step) - matrix(theta - step)) / 2e-6 for step in steps]
        relative = np.linalg.solve(matrix(theta), slopes)
        expected += np.einsum("aij,bji->ab", relative, relative)
    np.testing.assert_allclose(solution.information, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("n", "m"), [(40, 6), (12, 150)])
def test_dropout_shares_one_factorisation(n, m):
    y = walks(n, m, 1 / m, 0)
    lengths = np.isfinite(y).sum(axis=1)
    rows = np.indices(y.shape)
    data = {"y": y.ravel(), "id": rows[0].ravel(), "t": rows[1].ravel()}
    fit = covariance.fit("y ~ 1", data, subject="id", time="t", structure="ar1", method="ml")
    assert fit._solution.layout.patterns[0, LINKS] == len(set(lengths))
    deviance, matrix = 0.0, fit.covariance.to_numpy()
    for row, k in zip(y - fit.coef.iloc[0], lengths, strict=True):
        block = matrix[:k, :k]
        deviance += np.linalg.slogdet(2 * np.pi * block)[1]
        deviance += row[:k] @ np.linalg.solve(block, row[:k])
    assert fit.converged
    assert fit.loglik == pytest.approx(-deviance / 2, abs=1e-7)
    likelihood, theta = fit._solution.layout.likelihood(0, 1, False), 0.9 * fit._solution.theta
    differences = [
        (likelihood.evaluate(theta + step)[0] - likelihood.evaluate(theta - step)[0]) / 2e-6
        for step in 1e-6 * np.eye(2)
    ]
    np.testing.assert_allclose(likelihood.evaluate(theta, True)[3], differences, rtol=1e-4)
