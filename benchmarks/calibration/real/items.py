"""Tests for classes on real rating scales, shuffled so that the null is true.

python -m benchmarks.calibration.real.items [runs]
"""

import functools
import sys

import numpy as np

from benchmarks.calibration.real.sources import from_r
from wilks import mixture

# name: an R expression for five items with five or six levels
SCALES = {
    "bfi A": "psych::bfi[, 1:5]",
    "bfi N": "psych::bfi[, 16:20]",
    "bfi mixed": "psych::bfi[, c(2, 6, 13, 19, 24)]",
    "bfi O": "psych::bfi[, 21:25]",
    "InstEval": "t(sapply(with(lme4::InstEval, split(y, s)), function(ratings) ratings[1:5]))",
}
MODELS = [None, "EEI", "VVI", "EEE", "VVV"]
ROWS = 300


@functools.cache
def answers(name):
    return from_r(SCALES[name]).dropna().to_numpy(int)


@functools.cache
def classes(name):
    """The two latent classes of all respondents."""
    return mixture.fit(answers(name), 2).predict(answers(name))


def shuffled(rng, name, k):
    """Rows from k classes, within which each item is shuffled by itself."""
    rows = rng.choice(len(answers(name)), ROWS, replace=False)
    x, labels = answers(name)[rows], classes(name)[rows] * (k - 1)
    return np.vstack([rng.permuted(x[labels == j], axis=0) for j in range(k)])


def five_point(z):
    return np.digitize(z, [-1.7, -1.1, -0.6, 0.4]) + 1


def correlated(rng, name, k):
    """The scale's margins and correlations, on k normal groups that are 2 sd apart in each."""
    x = answers(name)
    z = rng.multivariate_normal(np.zeros(x.shape[1]), np.corrcoef(x.T), ROWS)
    z += 2.0 * rng.integers(k, size=(ROWS, 1)) * np.sign(np.corrcoef(x.T)[-1])
    ranks = z.argsort(axis=0).argsort(axis=0)
    return np.take_along_axis(np.sort(x[rng.choice(len(x), ROWS)], axis=0), ranks, axis=0)


def two_classes(rng, gap):
    """Four skewed items that are independent within two classes."""
    return five_point(rng.normal(size=(ROWS, 4)) + gap * (rng.integers(2, size=(ROWS, 1)) - 0.5))


def rejected(draw, k, covariance, runs):
    """The share of runs with a p-value of at most 5%."""
    options = {
        "covariance": covariance,
        "n_boot": 39,
        "stop_early": 2,
        "n_jobs": 1,
        "progress": False,
    }
    tests = (
        mixture.lrt(draw(np.random.default_rng(run), run), k, rng=run, **options)
        for run in range(runs)
    )
    return np.mean([test.pvalue <= 0.05 for test in tests])


def in_turn(design, k):
    """Runs take the scales in turn."""
    return lambda rng, run: design(rng, list(SCALES)[run % len(SCALES)], k)


def main(runs=200):
    rows = [
        (f"{design.__name__}, {k} v {k + 1}", in_turn(design, k), k, models)
        for design, models in [(shuffled, MODELS), (correlated, MODELS[3:])]
        for k in (1, 2)
    ]
    rows += [
        (f"power, {gap} sd apart", lambda rng, _, gap=gap: two_classes(rng, gap), 1, MODELS)
        for gap in (0.7, 1.0)
    ]
    print("| Rejected at 5% |", " | ".join(model or "default" for model in MODELS), "|")
    for label, draw, k, models in rows:
        cells = (f"{rejected(draw, k, m, runs):.1%}" if m in models else "" for m in MODELS)
        print(f"| {label} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
