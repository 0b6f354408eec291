import numpy as np
import pytest
from scipy import stats

from wilks import mixture
from wilks.mixture import Mixture, Normal

PLANE = Mixture(
    [Normal([0, 0], covariance=[[1, 0.8], [0.8, 2]]), Normal([6, 1], sd=[0.5, 2])], [0.3, 0.7]
)


def test_density():
    expected = np.log(0.5 * stats.norm.pdf(2) + 0.5 * stats.norm.pdf(0))
    assert Mixture([Normal(0, 1), Normal(2, 1)]).logpdf(2) == pytest.approx(expected)
    assert Mixture([Normal(0, 1), Normal(2, 1)]).logpdf(-1e4) == pytest.approx(-5e7, rel=1e-7)


def test_sampling_and_simulation_recover_the_parameters():
    fit = mixture.fit(PLANE.sample(60_000, rng=0), 2)
    for found in fit, fit.refit(fit.simulate(1)):
        np.testing.assert_allclose(found.weights, PLANE.weights, atol=0.01)
        np.testing.assert_allclose(found.means, PLANE.means, atol=0.05)
        np.testing.assert_allclose(found.covariances, PLANE.covariances, atol=0.1)


@pytest.mark.parametrize(("gap", "modes"), [(1.7, 1), (2.4, 2)])
def test_modes_and_separation(gap, modes):
    half = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    fit = mixture.fit(np.append(half, half + gap), 2, covariance="E")
    assert fit.n_modes == modes
    assert fit.separation == pytest.approx([gap], abs=0.03)
    assert any("fewer than its 2 components" in note for note in fit.notes) == (modes == 1)


def test_skewed_data_reject_one_normal_with_one_mode():
    test = mixture.lrt(np.random.default_rng(0).gamma(6, size=1000), 1, n_boot=99, rng=0)
    assert test.pvalue == 0.01
    assert any("1 mode" in note for note in test.notes)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Normal(0, -1),
        lambda: Normal(np.nan, 1),
        lambda: Normal([0, 0], covariance=[[1, 2], [2, 1]]),
        lambda: Mixture([Normal(0, 1), Normal(1, 1)], [0.5, 0.6]),
        lambda: Mixture([]),
    ],
)
def test_invalid_parameters(make):
    with pytest.raises(ValueError, match="must be"):
        make()


@pytest.mark.parametrize("dispersion", [1e-15, 1e-100])
def test_a_negative_binomial_reaches_the_poisson(dispersion):
    y, law = np.arange(30), mixture.Mixture([mixture.NegativeBinomial(4, dispersion)])
    np.testing.assert_allclose(law.logpdf(y), stats.poisson.logpmf(y, 4), rtol=1e-10)
