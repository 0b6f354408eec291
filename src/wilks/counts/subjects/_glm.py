"""The likelihood of a block of genes with a random intercept for each subject.

A subject's effect u on the log scale is normal with variance tau, so it costs u^2 / (2 tau).
Newton's system for the coefficients and the effects is an arrow, and eliminating the effects leaves
one as small as a plain fit's (Breslow and Clayton, 1993).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from wilks._arrays import Integers
from wilks._compiled.jit import jit
from wilks._compiled.lanes import advance, anywhere, maximum, minimum, where
from wilks._compiled.special import exp, log
from wilks.counts.kernels._batch import Groups, allocate
from wilks.counts.kernels._block import (
    GENES,
    Block,
    clear,
    every,
    get,
    put,
    row_of,
    stopped,
    sum_logs,
)
from wilks.counts.kernels._empty import any_empty, weigh_empty
from wilks.counts.kernels._glm import (
    LARGEST_LOG,
    MOST_ITERATIONS,
    NOT_CONVERGED,
    derive,
    evaluate,
    judge,
    set_coefficients,
    set_rates,
    step_length,
    weigh_lost,
)
from wilks.counts.kernels._records import Doubles, Indices, Record, Size
from wilks.counts.kernels._solve import (
    cholesky,
    form,
    half_log_determinant,
    predict,
    project,
    solve,
)


class Subjects(Record):
    """Where each subject's rows are, in the order of a design's groups, and slots by subject."""

    size: Size
    bounds: Indices  # subject j has members[bounds[j] : bounds[j + 1]]
    members: Indices
    group: Indices  # of each row
    rows: Block  # as the likelihood reads it, with every row as a group of its own
    effect: Doubles  # u
    pull: Doubles  # Newton's step in u
    ease: Doubles  # one over the curvature in u
    cross: Doubles  # for each subject, the weighted sum of its rows of the design


def lay_out(subjects: Integers, groups: Groups) -> Callable[[Block], Subjects]:
    """A kernel's option, for `Batch.run`. `subjects` holds each row's code, from zero up."""
    n, size = len(subjects), int(subjects.max()) + 1
    by_row = dict.fromkeys(["rate", "score", "weight", "damped", "live"], n)
    by_subject = {"effect": size, "pull": size, "ease": size, "cross": size * groups.width}
    layout = {
        "bounds": np.append(0, np.cumsum(np.bincount(subjects))),
        "members": np.argsort(subjects[groups.order], kind="stable"),
        "group": np.repeat(np.arange(len(groups.design)), np.diff(groups.bounds)),
    }

    def beside(block: Block) -> Subjects:
        own = allocate(by_row) | {"groups": n, "bounds": np.arange(n + 1), "owner": block}
        return Subjects(
            size=size, rows=Block(**block.values | own), **layout, **allocate(by_subject)
        )

    return beside


@jit(shared=True)
def clear_effects(b: Any, s: Any, p: int) -> None:
    """Begin a fit, after `start` or `guess`."""
    set_coefficients(b, p)
    clear(s.effect, s.size)
    for i in range(b.n):
        put(s.rows.live, i, get(b.live, s.group[i]))


@jit(shared=True)
def _set_row_rates(b: Any, s: Any, p: int) -> Any:
    """Each row's rate at `beta` and `effect`; returns half the sum of the squared effects."""
    set_rates(b, p)
    cost = every(0.0)
    for j in range(s.size):
        u = get(s.effect, j)
        cost += 0.5 * u * u
        factor = exp(minimum(u, LARGEST_LOG))
        for k in range(s.bounds[j], s.bounds[j + 1]):
            i = s.members[k]
            put(s.rows.rate, i, get(b.rate, s.group[i]) * factor)
    return cost


@jit(inline=True)
def _gather(b: Any, by_row: Any, by_group: Any) -> None:
    for g in range(b.groups):
        total = every(0.0)
        for i in range(b.bounds[g], b.bounds[g + 1]):
            total += get(by_row, i)
        put(by_group, g, total)


@jit(shared=True)
def _eliminate(b: Any, s: Any, p: int, precision: Any) -> Any:
    """Factor the coefficients' information, with the effects free. Returns its trace."""
    _gather(b, s.rows.weight, b.weight)
    form(b, p)
    for j in range(s.size):
        cross, curvature = advance(s.cross, j * p * GENES), precision
        clear(cross, p)
        for k in range(s.bounds[j], s.bounds[j + 1]):
            weight, row = get(s.rows.weight, s.members[k]), row_of(b, s.group[s.members[k]])
            curvature += weight
            for a in range(p):
                put(cross, a, get(cross, a) + row[a] * weight)
        put(s.ease, j, 1.0 / curvature)
    entry = 0
    for a in range(p):
        for c in range(a + 1):
            left = get(b.factor, entry)
            for j in range(s.size):
                left -= get(s.cross, j * p + a) * get(s.ease, j) * get(s.cross, j * p + c)
            put(b.factor, entry, left)
            entry += 1
    return cholesky(b, p)


@jit(shared=True)
def newton_step(b: Any, s: Any, p: int, precision: Any) -> tuple[Any, Any]:
    """After `derive`: the step, in `vector` and `pull`. Returns its gain, and a trace."""
    if any_empty(b):
        weigh_empty(s.rows)
    trace = _eliminate(b, s, p, precision)
    _gather(b, s.rows.score, b.score)
    project(b, p, b.score, b.vector)
    gain = every(0.0)
    for j in range(s.size):
        slope = -get(s.effect, j) * precision
        for k in range(s.bounds[j], s.bounds[j + 1]):
            slope += get(s.rows.score, s.members[k])
        pull = slope * get(s.ease, j)
        put(s.pull, j, pull)
        gain += pull * slope
        for a in range(p):
            put(b.vector, a, get(b.vector, a) - pull * get(s.cross, j * p + a))
    gain += solve(b, p, b.vector)
    for j in range(s.size):
        taken = every(0.0)
        for a in range(p):
            taken += get(s.cross, j * p + a) * get(b.vector, a)
        put(s.pull, j, get(s.pull, j) - taken * get(s.ease, j))
    return 0.5 * gain, trace


@jit(shared=True)
def maximise(b: Any, s: Any, p: int, alpha: Any, tau: Any, enough: Any) -> tuple[Any, Any]:
    """Newton's method, and then `evaluate`. Returns half the penalised deviance, and a status."""
    status, precision = every(NOT_CONVERGED), 1.0 / tau
    cost = _set_row_rates(b, s, p)
    for _ in range(MOST_ITERATIONS):
        active = status == NOT_CONVERGED
        if stopped(b) or not anywhere(active):
            break
        derive(s.rows, alpha)
        gain, trace = newton_step(b, s, p, precision)
        for g in range(b.groups):
            put(b.spare, g, predict(b, p, g, b.vector))
        reach = every(0.0)
        for j in range(s.size):
            for k in range(s.bounds[j], s.bounds[j + 1]):
                g = s.group[s.members[k]]
                reach = maximum(get(b.live, g) * abs(get(b.spare, g) + get(s.pull, j)), reach)
        length = step_length(reach)
        for a in range(p):
            put(b.beta, a, get(b.beta, a) + where(active, length * get(b.vector, a), 0.0))
        for j in range(s.size):
            put(s.effect, j, get(s.effect, j) + where(active, length * get(s.pull, j), 0.0))
        cost, status = _set_row_rates(b, s, p), judge(status, gain, reach, trace, enough)
    return evaluate(s.rows, alpha) + cost * precision, status


@jit(shared=True)
def inform(b: Any, s: Any, p: int, tau: Any) -> tuple[Any, Any]:
    """After `evaluate`: factor the information; return what integrating takes from the likelihood.

    The first part is for the effects, by Laplace's method.
    The second is Cox and Reid's, for the coefficients.
    """
    lost = weigh_lost(s.rows, p)
    _eliminate(b, s, p, 1.0 / tau)
    effects = 0.5 * (s.size * log(tau) - sum_logs(s.ease, s.size, 1))
    return effects, half_log_determinant(b, p) - lost


@jit(shared=True)
def unexplained(b: Any, s: Any, p: int, j: int, i: int) -> None:
    """After `inform`: put in `vector` what the effect leaves of row i, in standard errors."""
    for a in range(p):
        z = row_of(b, s.group[i])[a] - get(s.cross, j * p + a) * get(s.ease, j)
        for m in range(a):
            z -= get(b.factor, (a * (a + 1) >> 1) + m) * get(b.vector, m)
        put(b.vector, a, z * get(b.factor, (a * (a + 1) >> 1) + a))
