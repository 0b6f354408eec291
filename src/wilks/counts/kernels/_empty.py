"""The groups whose mean a gene's fit sends to zero, and what the other groups determine.

A group without reads is empty if some direction in the coefficients lowers its rate, raises none,
and moves no group that has reads. That depends on neither dispersions nor exposures, so empty
groups are found before a fit and take no part in it.
"""

import math
from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import advance, anywhere, maximum, minimum, where
from wilks.counts.kernels._block import (
    NO_EXPOSURE,
    clear,
    every,
    get,
    open_block,
    put,
    slots_of,
    stopped,
)
from wilks.counts.kernels._cells import cells_of, is_one_way, sum_cells
from wilks.counts.kernels._edges import count_signs, find_edges
from wilks.counts.kernels._solve import (
    factorise,
    half_log_determinant,
    predict,
    project,
    solve,
    subtract_from,
)

# The slots of `Block.census`: the samples outside empty groups, the design's rank on them, the
# total count, and a number that is positive if some count is between zero and one.
SAMPLES, RANK, READS, FRACTION = range(4)
FINITE, INFINITE, UNDETERMINED = 0.0, 1.0, 2.0  # The number of ways that a contrast can run off.

# Beside a weight of one, a group with this weight moves freely, and yet survives rounding.
_LOOSE = 1e-10
_MOVED = 1e-3
_MOST_ROUNDS = 40
_MOST_REFLECTIONS = 1_000
# A group's state during the search. In the end `Block.live` holds only the first two.
_EMPTY, _LIVE, _CANDIDATE, _PINNED = 0.0, 1.0, 2.0, 3.0


@jit(inline=True)
def any_empty(b: Any) -> Any:
    return anywhere(get(b.census, SAMPLES) < b.n)


@jit(shared=True)
def find_empty(b: Any, p: int) -> None:
    """Fill `live` and `census` for the first `p` columns."""
    searching, reads, fraction = False, every(0.0), every(0.0)
    for g in range(b.groups):
        count, exposure = every(0.0), every(0.0)
        for i in range(b.bounds[g], b.bounds[g + 1]):
            y = get(b.y, i)
            count, fraction = count + y, maximum(y - y * y, fraction)
            exposure = maximum(get(b.exposure, i), exposure)
        state = where(count > 0.0, _LIVE, where(exposure > NO_EXPOSURE, _CANDIDATE, _EMPTY))
        put(b.live, g, state)
        put(b.score, g, count)
        reads += count
        searching = searching or anywhere(state == _CANDIDATE)
    if searching and is_one_way(b, p):
        sum_cells(b, p, b.score, b.vector)
        for g in range(b.groups):
            put(b.live, g, where(get(b.vector, cells_of(b, p)[g]) > 0.0, get(b.live, g), _EMPTY))
    elif searching and p:
        _search(b, p)
    samples = every(0.0)
    for g in range(b.groups):
        put(b.live, g, minimum(get(b.live, g), _LIVE))
        samples += get(b.live, g) * (b.bounds[g + 1] - b.bounds[g])
    put(b.census, SAMPLES, samples)
    put(b.census, READS, reads)
    put(b.census, FRACTION, fraction)
    put(b.census, RANK, live_rank(b, p))


@jit(shared=True)
def _search(b: Any, p: int) -> None:
    """Move every candidate by one, as nearly as least squares can with the live groups held.

    If none goes the other way, those that moved are empty. Otherwise the worst is held too. This
    can miss groups that several covariates separate, which Newton's method then drives to zero.
    """
    active = every(1.0)
    for _ in range(_MOST_ROUNDS):
        for g in range(b.groups):
            state = get(b.live, g)
            put(b.weight, g, where((state == _LIVE) | (state == _PINNED), 1.0, _LOOSE))
            put(b.score, g, where(state == _CANDIDATE, _LOOSE, 0.0))
        factorise(b, p)
        project(b, p, b.score, b.vector)
        solve(b, p, b.vector)
        least, most = every(0.0), every(0.0)
        for g in range(b.groups):
            move = where(get(b.live, g) == _CANDIDATE, active * predict(b, p, g, b.vector), 0.0)
            put(b.spare, g, move)
            least, most = minimum(move, least), maximum(move, most)
        if stopped(b) or not anywhere(most > _MOVED):
            return
        active = where(most > _MOVED, 1.0, 0.0)
        blocked = (least < -_MOVED) & (most > _MOVED)
        for g in range(b.groups):
            state, move = get(b.live, g), get(b.spare, g)
            released = where(move > _MOVED, _EMPTY, where(state == _PINNED, _CANDIDATE, state))
            put(b.live, g, where(blocked, where(move == least, _PINNED, state), released))


@jit(shared=True)
def _factorise_live(b: Any, p: int, empty_weight: float) -> None:
    for g in range(b.groups):
        put(b.weight, g, maximum(get(b.live, g), empty_weight))
    factorise(b, p)


@jit(shared=True)
def live_rank(b: Any, p: int) -> Any:
    """The rank of the first `p` columns on the groups that are not empty."""
    rank = every(0.0)
    if not (p and any_empty(b)):
        return rank + p
    if is_one_way(b, p):
        sum_cells(b, p, b.live, b.vector)
        for cell in range(p):
            rank += minimum(get(b.vector, cell), 1.0)
        return rank
    # The determinant has one factor of the empty groups' weight for each dimension lost.
    _factorise_live(b, p, 10.0 * _LOOSE)
    lost = half_log_determinant(b, p)
    _factorise_live(b, p, _LOOSE)
    lost = (lost - half_log_determinant(b, p)) * (2.0 / math.log(10.0))
    for dimension in range(p):
        rank += where(lost < dimension + 0.5, 1.0, 0.0)
    return rank


@jit(shared=True)
def weigh_empty(b: Any) -> Any:
    """Give empty groups a weight too small to matter, so that `factorise` works; return it."""
    lowest, highest = every(1e30), every(0.0)
    for g in range(b.groups):
        weight = get(b.weight, g) * (1.0 / (b.bounds[g + 1] - b.bounds[g]))
        lowest = where(get(b.live, g) > 0.0, minimum(weight, lowest), lowest)
        highest = maximum(weight, highest)
    faint = where(highest > 0.0, maximum(1e-6 * lowest, _LOOSE * highest), _LOOSE)
    for g in range(b.groups):
        size = b.bounds[g + 1] - b.bounds[g]
        put(b.weight, g, where(get(b.live, g) > 0.0, get(b.weight, g), faint * size))
    return faint


@jit(shared=True)
def _express(b: Any, p: int, contrast: Any) -> Any:
    """Change the weights in `score` least, so that the groups' log rates sum to the contrast.

    Only empty groups' weights are kept. It returns the share of the change that fell on them.
    """
    project(b, p, b.score, b.vector)
    subtract_from(b, p, contrast)
    variance, squares = solve(b, p, b.vector), every(0.0)
    for g in range(b.groups):
        change = (1.0 - get(b.live, g)) * _LOOSE * predict(b, p, g, b.vector)
        put(b.score, g, get(b.score, g) + change)
        squares += change * change
    return squares / (_LOOSE * variance)


@jit(shared=True)
def _classify(b: Any, p: int, contrast: Any) -> Any:
    """A contrast is finite if it needs no empty group, and undetermined if it needs both signs.

    For each sign, the wrong weights are reflected and the sum restored while that shrinks them.
    """
    kind = every(UNDETERMINED)
    for sign in (1.0, -1.0):
        clear(b.score, b.groups)
        kind = where(_express(b, p, contrast) > 0.5, kind, FINITE)
        before = where(kind == UNDETERMINED, math.inf, 0.0)  # Zero once a lane has its answer.
        for _ in range(_MOST_REFLECTIONS):
            wrong, whole = every(0.0), every(0.0)
            for g in range(b.groups):
                weight = get(b.score, g)
                wrong += where(sign * weight < 0.0, weight * weight, 0.0)
                whole += weight * weight
                put(b.score, g, sign * abs(weight))
            found = (before > 0.0) & (wrong < _MOVED * _MOVED * whole)
            kind = where(found, INFINITE, kind)
            before = where(~found & (wrong < (1.0 - _MOVED) * before), wrong, 0.0)
            if stopped(b) or not anywhere(before > 0.0):
                break
            _express(b, p, contrast)
    return kind


@jit()
def describe_empty(b: Any, contrasts: Any, live: Any, kinds: Any) -> None:
    """Whether each group is `live`, if that has slots, and what kind each contrast is."""
    for index in range(len(kinds)):
        open_block(b, index)
        find_empty(b, b.width)
        for g in range(live.shape[1]):
            put(slots_of(live, index), g, get(b.live, g))
        _factorise_live(b, b.width, _LOOSE)
        known = find_edges(b, b.levels, get(b.census, RANK))
        for row in range(len(contrasts)):
            contrast = advance(contrasts, row * contrasts.shape[1])
            kind = count_signs(b, b.levels, contrast)
            unsettled = (known == 0.0) & (kind < UNDETERMINED)
            if anywhere(unsettled):
                kind = where(unsettled, _classify(b, b.width, contrast), kind)
            put(slots_of(kinds, index), row, kind)
            if stopped(b):
                return
