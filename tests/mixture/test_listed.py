"""Components of every kind, against SciPy's densities and optimisers."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import wilks
from benchmarks.peers.components import OwnNormal
from tests.mixture import naive
from tests.mixture.calls import Laplace
from wilks import mixture
from wilks.mixture import (
    Bernoulli,
    Binomial,
    Categorical,
    Exponential,
    Gamma,
    Mixture,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
    Uniform,
)


class Logistic(Laplace):
    @staticmethod
    def logpdf(x, loc, scale):
        z = abs(x - loc) / scale
        return -z - 2 * math.log1p(math.exp(-z)) - math.log(scale)

    @staticmethod
    def sample(rng, loc, scale):
        return rng.logistic(loc, scale)


# kind: (SciPy's law, two sets of parameters)
LAWS = {
    StudentT: (stats.t, [(4, 1, 1), (6, 9, 2)]),
    Exponential: (lambda rate: stats.expon(scale=1 / rate), [(3,), (0.2,)]),
    Gamma: (lambda shape, scale: stats.gamma(shape, scale=scale), [(2, 1), (30, 0.4)]),
    Poisson: (stats.poisson, [(2,), (9,)]),
    NegativeBinomial: (lambda m, a: stats.nbinom(1 / a, 1 / (1 + a * m)), [(4, 0.4), (50, 0.05)]),
    Logistic: (stats.logistic, [(1, 1), (9, 0.6)]),
    OwnNormal: (stats.norm, [(1, 1), (5, 0.6)]),
}


def log_density(law, x):
    return law.logpmf(x) if hasattr(law, "pmf") else law.logpdf(x)


@pytest.mark.parametrize("kind", LAWS)
def test_density_sampling_and_maximum(kind):
    law, truths = LAWS[kind]
    truth = Mixture([kind(*values) for values in truths], [0.4, 0.6])
    x, labels = truth.sample(1_500, rng=0, return_labels=True)
    for j, values in enumerate(truths):
        assert (
            stats.ks_2samp(x[labels == j], law(*values).rvs(5_000, random_state=0)).pvalue > 0.001
        )

    def loglik(weight, values):
        logs = [log_density(law(*own), x) for own in np.reshape(values, (2, -1))]
        return special.logsumexp(logs, b=[[weight], [1 - weight]], axis=0).sum()

    assert truth.logpdf(x).sum() == pytest.approx(loglik(0.4, truths))
    fit = pickle.loads(pickle.dumps(mixture.fit(x, 2, family=kind())))
    found = [getattr(c, name) for c in fit.components for name in kind.parameters]
    assert fit.loglik == pytest.approx(loglik(fit.weights[0], found), abs=1e-6)
    best = optimize.minimize(
        lambda t: -loglik(special.expit(t[0]), np.exp(t[1:])), [0, *np.log(np.ravel(truths))]
    )
    assert fit.loglik > -best.fun - 0.003
    assert (fit.n_params, fit.to_frame().shape) == (1 + len(found), (2, 1 + len(kind.parameters)))
    test = mixture.lrt(x[:150], 1, family=kind(), n_boot=19, rng=0)
    assert (test.pvalue, test.n_failed) == (0.05, 0)


def test_a_users_component_with_a_kink():
    x = Mixture([Laplace(0, 1), Laplace(8, 0.5)]).sample(2_000, rng=0)
    np.testing.assert_allclose(
        mixture.fit(x, 2, family=Laplace).to_frame(), [[0.5, 0, 1], [0.5, 8, 0.5]], atol=0.1
    )


def test_fixed_parameters_and_weights_stay_fixed():
    x = Mixture([Normal(0, 1), Normal(3, 1)], [0.3, 0.7]).sample(300, rng=0)
    fit = mixture.fit(x, [Normal(sd=1), Normal(0, 1)], weights=[0.7, 0.3])
    best = optimize.minimize_scalar(lambda m: -naive.loglik(x, [0.7, 0.3], [m, 0], [1, 1]), (2, 4))
    assert (fit.n_params, fit.weights.tolist(), fit.components[1].mean) == (1, [0.7, 0.3], 0)
    assert (fit.components[0].mean, fit.loglik) == pytest.approx((best.x, -best.fun), abs=1e-4)


def test_listed_normals_agree_with_the_gaussian_engine():
    x = naive.clusters(300, 1, 2)
    for constraint in None, mixture.Floor(1.5), mixture.Ratio(0.95):
        own = mixture.fit(x, 2, family=OwnNormal(), constraint=constraint)
        assert own.loglik == pytest.approx(
            mixture.fit(x, 2, constraint=constraint).loglik, abs=1e-4
        )


def test_noise_and_point_masses():
    x = Mixture([Normal(2, 0.5), Uniform(0, 10)], [0.8, 0.2]).sample(500, rng=0)
    noisy = mixture.fit(x, [Uniform(0, 10), Normal()])
    assert noisy.weights[0] == pytest.approx(0.2, abs=0.04)
    test = wilks.lrt(mixture.fit(x, 1), noisy, n_boot=19, rng=0)
    assert (test.kind, test.pvalue, test.n_failed) == ("boundary", 0.05, 0)
    assert test.statistic == pytest.approx(test.plain_statistic, abs=1e-4)
    y = Mixture([Poisson(0), Poisson(4)], [0.3, 0.7]).sample(2_000, rng=0)
    inflated = mixture.fit(y, [Poisson(0), Poisson()])
    rate = inflated.components[1].rate
    assert rate / -math.expm1(-rate) == pytest.approx(y[y > 0].mean(), rel=1e-4)


def test_binomials_keep_each_rows_trials():
    trials = np.random.default_rng(0).integers(5, 400, 60)
    x = Mixture([Binomial(trials, 0.1), Binomial(trials, 0.3)]).sample(60, rng=0)
    fit = mixture.fit(x, 2, family=Binomial(trials=trials))
    logs = [
        np.log(w) + stats.binom.logpmf(x, trials, c.p)
        for w, c in zip(fit.weights, fit.components, strict=True)
    ]
    assert fit.loglik == pytest.approx(special.logsumexp(logs, axis=0).sum())
    assert np.corrcoef(fit.simulate(0), trials)[0, 1] > 0.5
    assert mixture.lrt(x, 1, family=Binomial(trials=trials), n_boot=19, rng=0).pvalue == 0.05


def test_latent_classes_with_missing_answers():
    answers = [["no", "yes"], ["a", "b", "c"]] * 3
    classes = [
        Categorical([[0.85, 0.15], [0.7, 0.2, 0.1]] * 3, answers),
        Categorical([[0.2, 0.8], [0.1, 0.3, 0.6]] * 3, answers),
    ]
    data = pd.DataFrame(Mixture(classes, [0.65, 0.35]).sample(3_000, rng=0)).add_prefix("q")
    data = data.mask(np.random.default_rng(0).random(data.shape) < 0.1)
    table = mixture.select(data, range(1, 4), family="categorical", missing="ignore")
    fit = table.best
    assert (fit.k, fit.n_params, table.fits["categorical", 2]) == (2, 19, fit)
    frame = fit.to_frame()
    np.testing.assert_allclose(
        frame[["weight", "q0=yes", "q1=c"]], [[0.65, 0.15, 0.1], [0.35, 0.8, 0.6]], atol=0.04
    )
    by_hand = [
        np.log(frame["weight"] @ frame[[f"{q}={a}" for q, a in row.dropna().items()]].prod(axis=1))
        for _, row in data[:20].iterrows()
    ]
    np.testing.assert_allclose(fit.logpdf(data)[:20], by_hand)
    assert fit.logpdf(data).sum() == pytest.approx(fit.loglik)
    assert pd.isna(fit.simulate(0)).sum(axis=0).tolist() == data.isna().sum().tolist()


@pytest.mark.parametrize("model", ["VVV", "VVI", "EEE"])
def test_gaussians_with_missing_values(model):
    x = naive.clusters(200, 3, 2)
    x[np.random.default_rng(0).random(x.shape) < 0.15] = np.nan
    x = x[~np.isnan(x).all(axis=1)]
    fit = mixture.fit(x, 2, covariance=model, missing="ignore", tol=1e-13)

    def loglik(means=fit.means, covariances=fit.covariances):
        patterns = np.unique(~np.isnan(x), axis=0)
        return sum(
            naive.loglik(
                x[(~np.isnan(x) == seen).all(axis=1)][:, seen],
                fit.weights,
                means[:, seen],
                covariances[:, seen][:, :, seen],
            )
            for seen in patterns
        )

    assert (fit.loglik, fit.logpdf(x).sum()) == pytest.approx((loglik(), loglik()))
    assert (
        np.abs(optimize.approx_fprime(fit.means.ravel(), lambda m: loglik(m.reshape(2, 3)))).max()
        < 1e-3
    )
    stretched = optimize.approx_fprime(
        np.ones(3), lambda s: loglik(covariances=fit.covariances * np.outer(s, s))
    )
    assert np.abs(stretched).max() < 1e-3
    assert np.isnan(fit.simulate(0)).sum(axis=0).tolist() == np.isnan(x).sum(axis=0).tolist()
    assert mixture.lrt(x, 1, covariance=model, missing="ignore", n_boot=19, rng=0).pvalue == 0.05


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("weights", [[0.6, 0.4], None])
@pytest.mark.parametrize("background", [Uniform(0.5, 0.5), Normal(0.5, 0.3)])
def test_one_free_uniform_equals_an_exhaustive_search(background, weights, seed):
    x = np.sort(
        Mixture(
            [background, Uniform(0.6, 0.2)], [0.9 - 0.1 * (seed % 4), 0.1 + 0.1 * (seed % 4)]
        ).sample(60, rng=seed)
    )
    fit = mixture.fit(x, [background, Uniform()], weights=weights, constraint=mixture.Floor(0.01))
    first, last = np.triu_indices(60)
    inside = (np.arange(60) >= first[:, None]) & (np.arange(60) <= last[:, None])
    ours, theirs = (
        inside / np.maximum(x[last] - x[first], 0.02)[:, None],
        np.exp(Mixture([background]).logpdf(x)),
    )
    share = np.full((len(first), 1), 0.4)
    for _ in range(0 if weights else 400):
        share = (share * ours / (share * ours + (1 - share) * theirs)).mean(axis=1, keepdims=True)
    assert fit.loglik == pytest.approx(
        np.log(share * ours + (1 - share) * theirs).sum(axis=1).max(), abs=1e-4
    )
    assert fit.logpdf(x).sum() == pytest.approx(fit.loglik)


def test_which_law_applies():
    x = np.random.default_rng(0).normal(size=3_000)
    null = mixture.fit(x, [Normal(0, 1)])
    fixed = mixture.fit(x, [Normal(0, 1), Normal(0.5, 1), Normal(-0.5, 1)])
    test, simulated = (
        wilks.lrt(null, fixed, reference=law, n_boot=3_000, rng=0) for law in ("auto", "bootstrap")
    )
    assert test.reference == "chi-bar"
    assert null.relation(fixed).chi_bar[0] == pytest.approx(
        (simulated.null_distribution < 1e-4).mean(), abs=0.02
    )
    assert wilks.lrt(null, mixture.fit(x, [Normal(sd=1)])).reference == "chi2"
    with pytest.raises(ValueError, match="unidentified"):
        wilks.lrt(null, mixture.fit(x, [Normal(0, 1), Normal(sd=1)]), reference="chi2")
    with pytest.raises(ValueError, match="do not contain"):
        wilks.lrt(null, mixture.fit(x, [Normal(1, 1), Normal(sd=2)]))


def test_em_test():
    rng = np.random.default_rng(0)
    pvalues = np.array([mixture.em_test(rng.normal(size=200)).pvalue for _ in range(600)])
    assert 0.025 < (pvalues < 0.05).mean() < 0.08
    x = naive.clusters(300, 1, 3, gap=7)
    assert mixture.em_test(x, 2).pvalue < 1e-6 < mixture.em_test(x, 3).pvalue


def test_singular_bic_solves_its_fixed_point_equation():
    x = Mixture([Poisson(2), Poisson(5)]).sample(150, rng=0)
    frame = mixture.select(x, range(1, 5), family="poisson", by="sbic").to_frame()
    marginal = np.exp(-0.5 * frame["sbic"].to_numpy())
    for i in range(1, 5):
        given = np.exp(frame["loglik"][i - 1]) * 150.0 ** (-0.5 * (i + np.arange(i)))
        assert marginal[i - 1] / np.average(given, weights=marginal[:i]) == pytest.approx(1)
    assert (frame["sbic"] <= frame["bic"] + 1e-9).all()


@pytest.mark.parametrize("family", ["poisson", "negative-binomial"])
def test_one_huge_count(family):
    fit = mixture.fit([0, 1, 3, 2, 1, 0, 2, 4, 1, 10**9], 2, family=family)
    assert fit.means.ravel() == pytest.approx([14 / 9, 1e9])
    assert -40 < fit.loglik < 0


@pytest.mark.parametrize(
    ("x", "components", "options", "message"),
    [
        ([1, 2, -1], 1, {"family": "poisson"}, "-1 in x, row 2, is outside the support of Poisson"),
        ([1, 2.5, 3], 1, {"family": "poisson"}, "2.5.*whole numbers"),
        ([1, 0.0, 3], 1, {"family": "gamma"}, "positive numbers"),
        ([1, 0, 2], 1, {"family": "bernoulli"}, "0 and 1"),
        ([1, 7, 2], 1, {"family": Binomial(5)}, "Row 1 has 7 successes in 5 trials"),
        ([1, 2], 1, {"family": "binomial"}, "needs its trials"),
        ([1.0, 2, 3], [Normal(), Normal()], {"weights": [0.5, 0.6]}, "sum to one"),
        ([0.5, 0.2, 7], [Uniform(0, 1), Uniform(1, 2)], {}, "No component can have produced.*7"),
        ([0, 1, 1, 0], 2, {"family": "bernoulli"}, "cannot identify"),
        ([0, 1, 4, 2, 3], 3, {"family": Binomial(4)}, "cannot identify.*2k - 1"),
        ([0, 1, 2], [Poisson(), Normal()], {}, "do not share a support"),
        (np.eye(3), [Normal(0, 1), Normal()], {}, "one column"),
        (["a", "b", None], 1, {"family": "categorical"}, "missing='ignore'"),
        ([0, 1, 2], [Categorical([0.5, 0.5])], {}, "outside its levels"),
        ([0, 1], [Bernoulli(0), Bernoulli(0)], {"weights": [0.5, 0.5]}, "No component"),
    ],
)
def test_refusals_name_their_cause(x, components, options, message):
    with pytest.raises(ValueError, match=message):
        mixture.fit(x, components, **options)
