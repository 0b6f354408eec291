"""Seeded, valid calls of `mixture.fit`, and their log-likelihoods by SciPy.

To cover a new family, add it to `FAMILIES` and `LAWS`; for a new option, add it to `OPTIONS`.
"""

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special, stats

import wilks
from tests.mixture import naive
from wilks import mixture as m
from wilks.mixture.blocks.gaussian.models import MODELS


class Laplace(m.Custom):
    parameters: ClassVar = {"loc": "real", "scale": "scale"}

    @staticmethod
    def logpdf(x, loc, scale):
        return -abs(x - loc) / scale - math.log(2.0 * scale)

    @staticmethod
    def sample(rng, loc, scale):
        return rng.laplace(loc, scale)


def normal_logpdf(c, x, _):
    logs, seen = np.zeros(len(x)), ~np.isnan(x)
    mean, covariance = np.atleast_1d(c.mean), np.atleast_2d(c.covariance)
    for pattern in np.unique(seen, axis=0) if not seen.all() else seen[:1]:
        rows = (seen == pattern).all(axis=1)
        if pattern.any():
            root = np.linalg.cholesky(covariance[np.ix_(pattern, pattern)])
            law = stats.multivariate_normal(mean[pattern], stats.Covariance.from_cholesky(root))
            logs[rows] = law.logpdf(x[np.ix_(rows, pattern)])
    return logs


def uniform_logpdf(c, x, _):
    error = x[:, 0] - c.center
    inside = (error == 0) | ((-c.half_width <= error) & (error < c.half_width))
    return np.where(inside, -c.log_half_width - math.log(2), -np.inf)


def categorical_logpdf(c, x, _):
    items = zip(x.T, c.levels, c.probabilities, strict=True)
    shares = [pd.Series(column).map(dict(zip(*item, strict=True))) for column, *item in items]
    return np.nansum(special.xlogy(1, np.array(shares, float)), axis=0)


def negative_binomial_logpdf(c, x, _):
    """By the product of its factors, since SciPy's loses digits near the Poisson."""
    y, size = x[:, 0].astype(int), 1 / c.dispersion
    rising = np.append(0, np.log1p(np.arange(y.max()) / size).cumsum())[y]
    return rising + stats.poisson.logpmf(y, c.mean) + c.mean - (y + size) * np.log1p(c.mean / size)


def gamma_logpdf(c, x, _):
    if c.shape < 1e7:
        return stats.gamma.logpdf(x[:, 0], c.shape, scale=c.scale)
    cube_root = stats.norm(1 - 1 / (9 * c.shape), 1 / math.sqrt(9 * c.shape))  # Wilson and Hilferty
    root = np.cbrt(x[:, 0] / (c.shape * c.scale))
    return cube_root.logpdf(root) + np.log(root / (3 * x[:, 0]))


# Each row's log-density under a component, from rows (n, d) and their trials.
LAWS = {
    m.Normal: normal_logpdf,
    m.StudentT: lambda c, x, _: stats.t.logpdf(x[:, 0], c.df, c.loc, c.scale),
    m.Uniform: uniform_logpdf,
    m.Exponential: lambda c, x, _: stats.expon.logpdf(x[:, 0], scale=1 / c.rate),
    m.Gamma: gamma_logpdf,
    m.LogNormal: lambda c, x, _: stats.lognorm.logpdf(x[:, 0], c.sigma, scale=np.exp(c.mu)),
    Laplace: lambda c, x, _: stats.laplace.logpdf(x[:, 0], c.loc, c.scale),
    m.Poisson: lambda c, x, _: stats.poisson.logpmf(x, c.rate).sum(axis=1),
    m.NegativeBinomial: negative_binomial_logpdf,
    m.Binomial: lambda c, x, trials: stats.binom.logpmf(x[:, 0], trials, c.p),
    m.Bernoulli: lambda c, x, _: np.nansum(stats.bernoulli.logpmf(x, c.p), axis=1),
    m.Categorical: categorical_logpdf,
}


@dataclass(frozen=True)
class Family:
    kind: type
    draw: Any  # rows (n, d), from a generator, d and each row's group (n, 1)
    columns: tuple[int, ...] = (1,)
    takes_gaps: bool = False
    lists: Any = None  # other kinds and fixed values that can stand for group j


def positive(rng, d, group):
    return rng.gamma(4 + 6.0 * group**2)


def real_lists(j):
    return [
        m.Normal(sd=1.5), m.Normal(mean=5 * j), m.Normal(5 * j, 2), m.StudentT(df=4),
        m.StudentT(loc=5 * j, scale=1), m.StudentT(), Laplace(loc=5 * j),
    ]  # fmt: skip


def heavy_tailed(rng, d, group):
    return rng.standard_t(5, group.shape) + 5 * group


def answers(rng, d, group, most=1):
    chances = rng.uniform(0.1, 0.9, (group.max() + 1, d))[group[:, 0]]
    return rng.binomial(most, chances)


FAMILIES = {
    "normal": Family(
        m.Normal,
        lambda rng, d, group: naive.clusters(len(group), d, group.max() + 1, rng.integers(99)),
        (1, 2, 3, 4),
        takes_gaps=True,
        lists=real_lists,
    ),
    "t": Family(m.StudentT, heavy_tailed, lists=real_lists),
    "custom": Family(Laplace, heavy_tailed),
    "uniform": Family(
        m.Uniform,
        lambda rng, d, group: rng.random(group.shape) + 0.7 * group,
        lists=lambda j: [m.Uniform(), m.Uniform(center=0.5), m.Normal()],
    ),
    "exponential": Family(m.Exponential, lambda rng, d, group: rng.exponential(8.0**group) + 0.1),
    "lognormal": Family(
        m.LogNormal, positive, lists=lambda j: [m.LogNormal(sigma=0.5), m.LogNormal(mu=1.0 + j)]
    ),
    "gamma": Family(
        m.Gamma,
        positive,
        lists=lambda j: [m.Gamma(shape=5), m.Gamma(scale=1), m.Exponential(), m.Exponential(0.2)],
    ),
    "poisson": Family(
        m.Poisson,
        lambda rng, d, group: rng.poisson(2 + 9 * group, (len(group), d)),
        (1, 3),
        lists=lambda j: [m.Poisson(), m.Poisson(0 if j else 5), m.NegativeBinomial(dispersion=0.1)],
    ),
    "negative-binomial": Family(
        m.NegativeBinomial,
        lambda rng, d, group: rng.poisson(3 * positive(rng, d, group)),
        lists=lambda j: [m.NegativeBinomial(mean=12 + 20 * j), m.NegativeBinomial(), m.Poisson()],
    ),
    "binomial": Family(m.Binomial, None),
    "bernoulli": Family(m.Bernoulli, answers, (7, 9), takes_gaps=True),
    "categorical": Family(
        m.Categorical, lambda *args: answers(*args, most=2), (5, 6), takes_gaps=True
    ),
}


@dataclass(frozen=True)
class Call:
    family: str
    x: np.ndarray
    k: int
    trials: Any = None
    listed: Any = None
    options: dict = field(default_factory=dict)

    def __repr__(self):
        shown = {name: value for name, value in self.options.items() if np.size(value) < 9}
        return f"{self.family} {self.x.shape} {self.listed or self.k} {shown} {list(self.options)}"

    @property
    def kind(self):
        kind = FAMILIES[self.family].kind
        return kind() if self.trials is None else kind(self.trials)

    @property
    def is_gaussian(self):
        """Whether it fits plain normals, for which `covariance` is an option."""
        return self.family == "normal" and not self.listed and "weights" not in self.options

    def but(self, **options):
        return replace(self, options=self.options | options)

    def without(self, *names):
        return replace(self, options={k: v for k, v in self.options.items() if k not in names})

    def fit(self):
        family = {} if self.listed else {"family": self.kind}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", wilks.ConvergenceWarning)
            return m.fit(self.x, self.listed or self.k, **family, **{"n_jobs": 1} | self.options)

    def loglik(self, distribution):
        x = np.asarray(self.x, float)
        logs = [LAWS[type(c)](c, x, self.trials) for c in distribution.components]
        rows = special.logsumexp(np.transpose(logs) + np.log(distribution.weights), axis=1)
        return rows[self.counts > 0] @ self.counts[self.counts > 0]

    @property
    def counts(self):
        """How much each row counts. Sampling weights sum to the effective number of rows."""
        given = self.options.get("sample_weight", np.ones(len(self.x)))
        counts = given * ~np.isnan(np.asarray(self.x, float)).all(axis=1)
        return counts * (counts.sum() / (counts @ counts) if (counts % 1).any() else 1)


def plain_call(rng, family, n, d, k):
    group = rng.permutation(np.arange(n) % k)[:, None]
    if family != "binomial":
        return Call(family, FAMILIES[family].draw(rng, d, group), k)
    trials = rng.integers(20, 20 + n, n)
    return Call(family, rng.binomial(trials[:, None], (group + 1) / (k + 1)), k, trials)


def with_gaps(rng, call, share=0.1):
    gaps = rng.random(call.x.shape) < share * (np.arange(call.x.shape[1]) < 4)
    return replace(call, x=np.where(gaps, np.nan, call.x)).but(missing="ignore")


def draw_list(rng, call):
    if (lists := FAMILIES[call.family].lists) and call.x.shape[1] == 1:
        # The first is left free, so that every row is possible.
        return replace(call, listed=[call.kind, *(rng.choice(lists(j)) for j in range(1, call.k))])


def draw_weights(rng, call):
    if call.family != "normal" or call.x.shape[1] == 1:
        return call.but(weights=rng.dirichlet(np.full(call.k, 8)))


def draw_covariance(rng, call):
    if call.is_gaussian:
        return call.but(covariance=str(rng.choice([*MODELS, "tied", "diag"])))


def draw_constraint(rng, call):
    choices = [m.SizeFloor(), m.Floor(rng.choice([0.01, 1.2])), m.Ratio(rng.choice([0.1, 0.8]))]
    if not call.kind.discrete and call.family != "uniform":
        return call.but(constraint=rng.choice([*choices, m.ShrinkingFloor(0.2)]))


def draw_sample_weight(rng, call):
    n = len(call.x)
    counts = rng.integers(4, size=n) if rng.random() < 0.7 else rng.uniform(0.5, 2, n)
    return call.but(sample_weight=counts)


def draw_resolution(rng, call):
    if not call.kind.discrete:
        rounded = replace(call, x=np.ceil(call.x * 8) / 8)
        return rng.choice([rounded, rounded.but(resolution=0.125), call.but(resolution=None)])


def draw_missing(rng, call):
    if FAMILIES[call.family].takes_gaps and call.x.shape[1] > 1:
        return with_gaps(rng, call)


def draw_init(rng, call):
    return call.but(init=call.without("sample_weight").but(max_iter=3, n_starts=1).fit())


# Each is given with this chance, in this order, unless it returns None: it does not apply.
OPTIONS = {
    "components": (0.4, draw_list),
    "weights": (0.2, draw_weights),
    "covariance": (0.9, draw_covariance),
    "constraint": (0.4, draw_constraint),
    "sample_weight": (0.5, draw_sample_weight),
    "resolution": (0.3, draw_resolution),
    "missing": (0.5, draw_missing),
    "init": (0.2, draw_init),
    "n_starts": (0.2, lambda rng, call: call.but(n_starts=int(rng.choice([1, 7, 130])))),
    "max_iter": (0.1, lambda rng, call: call.but(max_iter=int(rng.choice([1, 2, 30])))),
    "tol": (0.2, lambda rng, call: call.but(tol=rng.choice([1e-4, 1e-11]))),
    "rng": (0.2, lambda rng, call: call.but(rng=int(rng.integers(99)))),
    "n_jobs": (0.1, lambda rng, call: call.but(n_jobs=2)),
    "progress": (0.1, lambda rng, call: call.but(progress=False)),
}


def generate(seed):
    """Every other call is of normals, which have the most options."""
    rng = np.random.default_rng(seed)
    family = list(FAMILIES)[seed // 2 % len(FAMILIES)] if seed % 2 else "normal"
    n, d, k = rng.integers(120, 300), rng.choice(FAMILIES[family].columns), rng.choice([1, 2, 2, 3])
    call = plain_call(rng, family, n, d, int(k))
    for chance, draw in OPTIONS.values():
        call = (rng.random() < chance and draw(rng, call)) or call
    return call
