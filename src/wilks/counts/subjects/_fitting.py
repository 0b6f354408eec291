"""Kernels that fit each gene tightly, at a given dispersion and subject variance."""

from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import advance, maximum, where
from wilks.counts.kernels._block import columns_of, every, get, open_block, put, slots_of
from wilks.counts.kernels._empty import RANK, SAMPLES, live_rank
from wilks.counts.kernels._fitting import (
    DEVIANCE,
    INFLUENCE,
    INFLUENTIAL,
    LIVE_RANK,
    LIVE_SAMPLES,
    SATURATED,
    SPARE_RANK,
    STATUS,
    SUMMARY_ROWS,
    TOLERANCE,
    WALD,
    add_counts,
)
from wilks.counts.kernels._glm import derive, evaluate, poisson_saturated, saturated, start, wald
from wilks.counts.kernels._solve import invert, predict, variance_of
from wilks.counts.subjects._glm import (
    clear_effects,
    inform,
    maximise,
    newton_step,
    unexplained,
)


@jit()
def estimate(
    b: Any,
    s: Any,
    p: int,
    reduced: int,
    added: float,
    saturate: bool,
    contrasts: Any,
    out: Any,
    given: Any,
    cooks: Any,
    effects: Any,
) -> None:
    """As `kernels._fitting.estimate`, where `given` holds its two dispersions, and then tau.

    The deviance is penalised, and SATURATED includes Laplace's term for the effects.
    With a slot for each subject, `effects` gets them.
    """
    for index in range(len(cooks)):
        open_block(b, index)
        own, pitch = columns_of(b, out, index)
        alpha, tau = get(slots_of(given, index), 0), get(slots_of(given, index), 2)
        if added:
            add_counts(b, reduced, added)
        start(b, p)
        clear_effects(b, s, p)
        put(own, LIVE_SAMPLES * pitch, get(b.census, SAMPLES))
        put(own, LIVE_RANK * pitch, get(b.census, RANK))
        if p < b.width:
            put(own, SPARE_RANK * pitch, live_rank(b, b.width) - get(b.census, RANK))
        deviance, status = maximise(b, s, p, alpha, tau, every(TOLERANCE))
        put(own, DEVIANCE * pitch, deviance)
        put(own, STATUS * pitch, status)
        for a in range(p):
            put(own, (SUMMARY_ROWS + a) * pitch, get(b.beta, a))
        for j in range(effects.shape[1]):
            put(slots_of(effects, index), j, get(s.effect, j))
        if not len(contrasts):
            continue
        integrated = inform(b, s, p, tau)[0]
        if saturate:
            put(own, SATURATED * pitch, saturated(b, alpha) + poisson_saturated(b) - integrated)
        put(own, WALD * pitch, wald(b, reduced, p, status))
        invert(b, p)
        for row in range(len(contrasts)):
            put(
                own,
                (SUMMARY_ROWS + p + row) * pitch,
                variance_of(b, advance(contrasts, row * p), 0, p),
            )
        alpha = get(slots_of(given, index), 1)
        evaluate(s.rows, alpha)
        inform(b, s, p, tau)
        most, influential = _measure_influence(
            b, s, p, alpha, slots_of(cooks, index), cooks.shape[1] > 0
        )
        put(own, INFLUENCE * pitch, most)
        put(own, INFLUENTIAL * pitch, influential)


@jit(shared=True)
def _measure_influence(
    b: Any, s: Any, p: int, alpha: Any, cooks: Any, keep: bool
) -> tuple[Any, Any]:
    """Cook's distance for the coefficients, where a row's leverage includes that on its effect."""
    most, influential = every(0.0), every(-1.0)
    for j in range(s.size):
        for k in range(s.bounds[j], s.bounds[j + 1]):
            i = s.members[k]
            unexplained(b, s, p, j, i)
            variance = every(0.0)
            for a in range(p):
                variance += get(b.vector, a) * get(b.vector, a)
            mean = get(b.exposure, i) * get(s.rows.rate, i)
            error, damping = get(b.y, i) - mean, 1.0 / (1.0 + alpha * b.factors[i] * mean)
            free = 1.0 - (variance + get(s.ease, j)) * mean * damping
            shift = error * damping / free
            distance = where(free > 1e-6, shift * shift * variance, 0.0)
            if keep:
                put(cooks, i, distance / maximum(get(b.census, RANK), 1.0))
            distance = where(error > 0.0, distance, 0.0)
            influential = where(distance > most, i, influential)
            most = maximum(distance, most)
    return most, influential


@jit()
def score_subjects(b: Any, s: Any, reduced: int, given: Any, out: Any) -> None:
    """Each subject's part of the score statistic, and then the worst squared residual among them.

    Both are in the direction in which the full model would leave the reduced fit. It needs an extra
    slot for each group.
    """
    for index in range(len(out)):
        open_block(b, index)
        parts = slots_of(out, index)
        alpha, tau = get(slots_of(given, index), 0), get(slots_of(given, index), 1)
        direction = b.extra
        start(b, reduced)
        clear_effects(b, s, reduced)
        maximise(b, s, reduced, alpha, tau, every(TOLERANCE))
        derive(s.rows, alpha)
        newton_step(b, s, b.width, 1.0 / tau)
        for g in range(b.groups):
            put(direction, g, predict(b, b.width, g, b.vector))
        for j in range(s.size):
            put(parts, j, _along(s, j, direction)[0])
        start(b, b.width)
        clear_effects(b, s, b.width)
        maximise(b, s, b.width, alpha, tau, every(TOLERANCE))
        derive(s.rows, alpha)
        evaluate(s.rows, alpha)
        inform(b, s, b.width, tau)
        worst = every(0.0)
        for j in range(s.size):
            score, variance = _along(s, j, direction)
            worst = maximum(score * score / (variance + 1e-9), worst)
        put(parts, s.size, worst)


@jit(shared=True)
def _along(s: Any, j: int, direction: Any) -> tuple[Any, Any]:
    """Subject j's score in this direction of the log rates, and its variance."""
    score, first, second = every(0.0), every(0.0), every(0.0)
    for k in range(s.bounds[j], s.bounds[j + 1]):
        i = s.members[k]
        x = get(direction, s.group[i])
        score += x * get(s.rows.score, i)
        first, second = first + x * get(s.rows.weight, i), second + x * x * get(s.rows.weight, i)
    return score, maximum(second - first * first * get(s.ease, j), 0.0)
