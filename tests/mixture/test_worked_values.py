"""The values that docs/theory.md explains."""

import math

import numpy as np
import pytest

import wilks
from wilks import mixture
from wilks.mixture import Bernoulli, Mixture, Normal, ShrinkingFloor, Uniform

TRUTH = Mixture([Uniform(0.5, 0.5), Uniform(0.6, 0.2)], [0.6, 0.4])


def test_bernoulli():
    x = [1] * 4 + [0] * 6
    fits = mixture.fit(x, [Bernoulli(0.2)]), mixture.fit(x, [Bernoulli(0.2), Bernoulli(0.8)])
    assert fits[1].weights[1] == pytest.approx(1 / 3, abs=1e-4)
    exact, asymptotic = wilks.lrt(*fits), wilks.lrt(*fits, reference="chi-bar")
    assert exact.statistic == pytest.approx(8 * math.log(2) + 12 * math.log(0.75))
    assert (exact.reference, round(exact.pvalue, 3), round(asymptotic.pvalue, 3)) == (
        "exact",
        0.121,
        0.074,
    )


def test_normal_ratios():
    null = Mixture([Normal(0, 1)])
    assert math.exp(
        Mixture([Normal(0, 1), Normal(2, 1)]).logpdf(2) - null.logpdf(2)
    ) == pytest.approx(4.195, abs=5e-4)
    x = [-2, 2]
    assert 2 * (
        Mixture([Normal(-1, 1), Normal(1, 1)]).logpdf(x) - null.logpdf(x)
    ).sum() == pytest.approx(3.30, abs=5e-3)
    test = wilks.lrt(
        mixture.fit(x, [Normal(0, 1)]), mixture.fit(x, [Normal(sd=1)] * 2), n_boot=99, rng=0
    )
    assert test.statistic == pytest.approx(8 - 4 * math.log(2), abs=0.01)


@pytest.mark.parametrize("d", [1, 3])
def test_a_spike_is_unbounded_until_constrained(d):
    x = np.vstack([np.random.default_rng(0).normal(size=(50, d)), np.full((4, d), 30.0)])

    def loglik(sd):
        return Mixture([Normal([0] * d, 1), Normal([30] * d, sd)], [0.9, 0.1]).logpdf(x).sum()

    assert loglik(1e-6) - loglik(1e-3) == pytest.approx(-4 * d * math.log(1e-3))
    for constraint in None, mixture.Floor(0.1), mixture.Ratio(0.1), ShrinkingFloor(0.2):
        fit = mixture.fit(x, 2, constraint=constraint)
        assert fit.constraint_binds
        assert np.linalg.eigvalsh(fit.covariances).min() > 0.05**2


def test_uniform_mixtures_identify_only_their_density():
    nested = Mixture([Uniform(0, 1), Uniform(0, 2)], [1 / 3, 2 / 3])
    grid = np.array([-1.5, -0.5, 0.5, 1.5])
    np.testing.assert_allclose(
        nested.logpdf(grid), Mixture([Uniform(-0.5, 1.5), Uniform(0.5, 1.5)]).logpdf(grid)
    )
    fit = mixture.fit(nested.sample(3_000, rng=0), 2, family="uniform")
    np.testing.assert_allclose(fit.logpdf(grid), nested.logpdf(grid), atol=0.08)
    assert nested.logpdf([-2, 2]).tolist() == [pytest.approx(math.log(1 / 6)), -np.inf]


def shrinking_fit(n):
    options = {"weights": [0.6, 0.4], "constraint": ShrinkingFloor(0.93)}
    return mixture.fit(TRUTH.sample(n, rng=0), [Uniform(0.5, 0.5), Uniform()], **options)


def test_a_shrinking_floor_gives_a_spike_and_then_the_truth():
    spike = math.log(0.6 + 0.4 / (2 * math.exp(-(100**0.93)))) + 99 * math.log(0.6)
    assert shrinking_fit(100).loglik == pytest.approx(spike)
    found = shrinking_fit(5_000).components[1]
    assert (found.center, found.half_width) == pytest.approx((0.6, 0.2), abs=0.003)


@pytest.mark.parametrize(("family", "height"), [("normal", math.sqrt(2 * math.pi)), ("uniform", 2)])
def test_the_floor_works_below_the_smallest_double(family, height):
    x = np.random.default_rng(0).random(2_000)
    fit = mixture.fit(x, 2, family=family, constraint=ShrinkingFloor(0.93))
    rest = mixture.fit(x, 1, family=family).loglik
    assert fit.loglik - rest == pytest.approx(2_000**0.93 - math.log(2_000 * height) - 1, abs=4)
    assert fit.logpdf(x).sum() == pytest.approx(fit.loglik)
