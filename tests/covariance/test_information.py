import numpy as np
import pytest

from wilks import covariance


@pytest.mark.parametrize("structure", ["csh", "arh1", "toeplitz", "antedependence", "unstructured"])
def test_the_information_matches_its_definition(structure):
    y = np.random.default_rng(0).normal(size=(30, 5)).cumsum(axis=1)
    solution = covariance.fit_wide(y, structure=structure, method="ml")._solution
    form, theta = solution.model.form, solution.theta

    def matrix(at):
        return form.entries().matrix(at, np.arange(5), form.values)

    steps = 1e-6 * np.eye(len(theta))
    slopes = [(matrix(theta + step) - matrix(theta - step)) / 2e-6 for step in steps]
    relative = np.linalg.solve(matrix(theta), slopes)
    expected = len(y) * np.einsum("aij,bji->ab", relative, relative)
    np.testing.assert_allclose(solution.information, expected, rtol=1e-5, atol=1e-5)
