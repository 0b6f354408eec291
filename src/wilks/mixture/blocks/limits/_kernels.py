"""The Gaussian E-step for rows that have values at limits, and perhaps gaps.

Such values are hidden: given the rest of the row they are normal, and truncated at the cuts. That
is exact for diagonal models and for one limit in a row; otherwise see `_orthant`.

A kernel takes one tile, and adds to the sums of `IncompleteGaussian`, or with PER_ROW writes shares
and log-densities to `out`. Column a has its two ends and then its two cuts at limits[4 a].
"""

import functools
from typing import Any

from numba import types

from wilks._compiled.jit import jit
from wilks._compiled.lanes import (
    WIDTH,
    advance,
    anywhere,
    full,
    load_rows,
    maximum,
    minimum,
    store,
    total,
    where,
)
from wilks._compiled.special import LOG2_E, log
from wilks.mixture.blocks.limits._orthant import (
    BATCH,
    DEPTH,
    EVERYTHING,
    LOG_ROOT_2_PI,
    add,
    get,
    log_orthant,
    put,
    tail_under,
)
from wilks.mixture.core._family import Constant
from wilks.mixture.core._posterior import PER_ROW, STEP, TILE, normalise
from wilks.mixture.core._rows import MISSING

_WEIGHTED = int(Constant.WEIGHTED)
_LARGEST = 1e-5 * MISSING
# Keeps the tail of an open end finite, though no row is in it.
_FURTHEST = 1e100
_MEMORY, _SIZE = types.CPointer(types.float64), types.intp
_TILE_SWEEP = types.float64(
    _MEMORY, _SIZE, _MEMORY, _SIZE, _SIZE, _SIZE, _MEMORY, _SIZE, _MEMORY, _SIZE, _MEMORY, _SIZE,
    _MEMORY, types.CPointer(_SIZE), _MEMORY, _MEMORY, types.CPointer(_SIZE),
)  # fmt: skip


def kernel_for(d: int, k: int, diagonal: bool) -> tuple[int, int, int]:
    """The address of a kernel for up to k components, and the doubles and integers it works in."""
    if diagonal:
        return _diagonal_sweep().address, 3 * (3 * k * d + BATCH), d
    entries = k * (1 + d + d * d + (d + 1) * (d + 2) // 2) + 2 * d * d + 11 * d + 1
    return _correlated_sweep().address, BATCH * entries + STEP * (k + 2), 2 * TILE + BATCH * (d + 2)


@jit(inline=True)
def _by_place(values: Any, limits: Any, a: int, inside: Any, hidden: Any, at: int) -> Any:
    """`inside`, or from hidden[at] on, the entries for the floor, the ceiling and a gap."""
    above = where(values > _LARGEST, hidden[at + 2], hidden[at + 1])
    above = where(values < min(limits[4 * a + 1], _LARGEST), inside, above)
    return where(values > limits[4 * a], above, hidden[at])


@jit(inline=True)
def _write_tails(logs: Any, shifts: Any, variances: Any, n: int) -> None:
    """Turn n pairs of z and signed sd into a hidden value's log-density, mean and variance."""
    for at in range(n, n + BATCH):
        logs[at], shifts[at] = 0.0, 1.0
    for entry in range((n + BATCH - 1) // BATCH):
        z, sd = maximum(minimum(get(logs, entry), EVERYTHING), -_FURTHEST), get(shifts, entry)
        log_share, pull, depth = tail_under(z)
        # It takes the place of the density's peak, which the component's constant holds.
        put(logs, entry, log_share + LOG_ROOT_2_PI + log(abs(sd)))
        put(shifts, entry, sd * pull)
        put(variances, entry, sd * sd * maximum(1.0 - pull * depth, 0.0))


@functools.cache
def tails_kernel() -> Any:
    """`_write_tails`, for Cython."""

    @jit(types.void(_MEMORY, _MEMORY, _MEMORY, _SIZE), callback=True)
    def tails(logs: Any, shifts: Any, variances: Any, n: int) -> None:
        _write_tails(logs, shifts, variances, n)

    return tails


@functools.cache
def _diagonal_sweep() -> Any:
    """A hidden value brings the same to every row, so each tail is found once."""

    @jit(_TILE_SWEEP, callback=True)
    def diagonal_sweep(
        x: Any, stride: int, frequency: Any, n: int, d: int, k: int, theta: Any, record: int,
        sums: Any, n_sums: int, out: Any, options: int, limits: Any, _: Any, __: Any, work: Any,
        plain: Any,
    ) -> float:  # fmt: skip
        # Most columns hide nothing, and need no choice by place.
        for a in range(d):
            least = most = load_rows(x, a * stride, WIDTH, DEPTH)
            for row in range(BATCH, n - BATCH + 1, BATCH):
                values = load_rows(x, a * stride + row, WIDTH, DEPTH)
                least, most = minimum(values, least), maximum(values, most)
            # The last batch overlaps the one before, so as not to see the padding.
            values = load_rows(x, a * stride + max(n - BATCH, 0), WIDTH, DEPTH)
            inside = (minimum(values, least) > limits[4 * a]) & (
                maximum(values, most) < min(limits[4 * a + 1], _LARGEST)
            )
            plain[a] = not anywhere(~inside)
        # Each has three places for a component's column. They begin as z and the signed sd.
        room = 3 * k * d + BATCH
        logs, shifts, variances = work, advance(work, room), advance(work, 2 * room)
        for j in range(k):
            for a in range(d):
                at, mean = 3 * (j * d + a), theta[j * record + a]
                precision = theta[j * record + d + 1 + a * (d + 1)]
                logs[at] = (limits[4 * a + 2] - mean) * precision
                logs[at + 1], logs[at + 2] = (mean - limits[4 * a + 3]) * precision, EVERYTHING
                shifts[at] = -1.0 / precision
                shifts[at + 1] = shifts[at + 2] = 1.0 / precision
        _write_tails(logs, shifts, variances, 3 * k * d)
        for j in range(k):
            own = advance(theta, j * record)
            for row in range(0, n, BATCH):
                density = full(own[d], DEPTH)
                for a in range(d):
                    values = load_rows(x, a * stride + row, WIDTH, DEPTH)
                    z = (values - own[a]) * own[d + 1 + a * (d + 1)]
                    term = -0.5 * z * z
                    if not plain[a]:
                        term = _by_place(values, limits, a, term, logs, 3 * (j * d + a))
                    density += term
                store(out, j * TILE + row, density * LOG2_E)
        loglik: float = normalise(out, TILE, k, n, frequency, options)
        for j in range(0 if options & PER_ROW else k):
            own = advance(sums, j * n_sums)
            for a in range(d):
                at, mean = 3 * (j * d + a), theta[j * record + a]
                count = linear = squares = imputed = full(0.0, DEPTH)
                for row in range(0, n, BATCH):
                    share = load_rows(out, j * TILE + row, WIDTH, DEPTH)
                    values = load_rows(x, a * stride + row, WIDTH, DEPTH)
                    error = values - mean
                    if not plain[a]:
                        error = _by_place(values, limits, a, error, shifts, at)
                        imputed += share * _by_place(values, limits, a, 0.0, variances, at)
                    count += share
                    linear += share * error
                    squares += share * error * error
                own[0] += total(count) if a == 0 else 0.0
                own[1 + a] += total(linear)
                own[1 + d + a] += total(squares + imputed)
                own[(d + 1) * (d + 2) // 2 + a] += total(imputed)
        return loglik

    return diagonal_sweep


@jit(inline=True)
def _sort_by_hidden(x: Any, stride: int, n: int, d: int, limits: Any, out: Any, work: Any) -> None:
    """Put in `work` the rows, from those that hide fewest values, and then their keys.

    The key is 1 + a for a row that hides only column a, and d + h - 1 for one that hides h > 1.
    """
    keys, starts = advance(work, TILE), advance(work, 2 * TILE)
    for row in range(0, n, BATCH):
        hidden = last = full(0.0, DEPTH)
        for a in range(d):
            values = load_rows(x, a * stride + row, WIDTH, DEPTH)
            inside = (values > limits[4 * a]) & (values < min(limits[4 * a + 1], _LARGEST))
            hidden += where(inside, 0.0, 1.0)
            last = where(inside, last, 1.0 + a)
        store(out, row, where(hidden > 1.0, hidden + (d - 1.0), last))
    for key in range(2 * d + 1):
        starts[key] = 0
    for row in range(n):
        starts[int(out[row]) + 1] += 1
    for key in range(2 * d):
        starts[key + 1] += starts[key]
    for row in range(n):
        key = int(out[row])
        work[starts[key]], keys[starts[key]] = row, key
        starts[key] += 1


@jit(inline=True)
def _cut(values: Any, limits: Any, a: int) -> tuple[Any, Any]:
    """Move column a's values that are at a limit to its cut. Returns which are inside, and signs.

    A sign is 1 at a floor, -1 at a ceiling and 0 at a gap.
    """
    low, high, column = limits[4 * a], min(limits[4 * a + 1], _LARGEST), get(values, a)
    sign = where(column > low, where(column > _LARGEST, 0.0, -1.0), 1.0)
    inside = (column > low) & (column < high)
    cut = where(sign == 0.0, column, where(sign > 0.0, limits[4 * a + 2], limits[4 * a + 3]))
    put(values, a, where(inside, column, cut))
    return inside, sign


@jit(inline=True)
def _fill_slots(
    d: int, most: int, limits: Any, order: Any, values: Any, signs: Any, hidden: Any, kinds: Any
) -> None:
    """Put each row's `hidden` columns in its first slots. Idle ones have no `kinds` or `signs`."""
    counts = advance(hidden, (d + 1) * BATCH)
    for lane in range(BATCH):
        counts[lane] = lane
    for place in range(d):
        a = order[place]
        inside, sign = _cut(values, limits, a)
        if not anywhere(~inside):
            continue
        put(kinds, 0, sign)
        put(kinds, 1, where(inside, 0.0, float(BATCH)))
        for lane in range(BATCH):  # A value that is inside is written over by the next.
            hidden[counts[lane]], signs[counts[lane]] = a, kinds[lane]
            counts[lane] += int(kinds[BATCH + lane])
    for slot in range(most):
        for lane in range(BATCH):
            at = slot * BATCH + lane
            kinds[at] = 1.0 if at < counts[lane] else 0.0
            hidden[at] = hidden[at] if at < counts[lane] else 0
        put(signs, slot, where(get(kinds, slot) == 0.0, 0.0, get(signs, slot)))


@jit(inline=True)
def _invert(matrix: Any, h: int) -> Any:
    """Invert in place by sweeping (Goodnight, 1979); return the log of the determinant."""
    logs = full(0.0, DEPTH)
    for a in range(h):
        pivot = maximum(get(matrix, a * h + a), 1e-300)
        inverse = 1.0 / pivot
        logs += log(pivot)
        put(matrix, a * h + a, full(1.0, DEPTH))
        for c in range(h):
            put(matrix, a * h + c, get(matrix, a * h + c) * inverse)
        for b in range(h):
            if b != a:
                factor = get(matrix, b * h + a)
                put(matrix, b * h + a, full(0.0, DEPTH))
                for c in range(h):
                    add(matrix, b * h + c, -factor * get(matrix, a * h + c))
    return logs


@jit(inline=True)
def _distance(component: Any, d: int, errors: Any, whitened: Any) -> Any:
    """The squared distance of the batch from a component."""
    whitener, distance = advance(component, d + 1), full(0.0, DEPTH)
    for a in range(d):
        z = full(0.0, DEPTH)
        for b in range(a + 1):
            z += whitener[a * d + b] * get(errors, b)
        distance += z * z
        put(whitened, a, z)
    return distance


@jit(inline=True)
def _write_slopes(component: Any, d: int, first: int, stop: int, whitened: Any) -> None:
    """For some columns, turn the whitened errors into the precision times the errors."""
    whitener = advance(component, d + 1)
    for b in range(first, stop):
        slope = full(0.0, DEPTH)
        for a in range(b, d):
            slope += whitener[a * d + b] * get(whitened, a)
        put(whitened, b, slope)


@jit(inline=True)
def _shift(errors: Any, h: int, lone: int, hidden: Any, shifts: Any) -> None:
    """Move `shifts` into the hidden columns of `errors`."""
    for a in range(h):
        if lone >= 0:
            add(errors, lone, get(shifts, a))
        for lane in range(BATCH if lone < 0 else 0):
            errors[hidden[a * BATCH + lane] * BATCH + lane] += shifts[a * BATCH + lane]
        put(shifts, a, full(0.0, DEPTH))


@jit(inline=True)
def _hide(
    component: Any, precision: Any, d: int, h: int, lone: int, hidden: Any, signs: Any, kinds: Any,
    slopes: Any, errors: Any, imputed: Any, work: Any,
) -> Any:  # fmt: skip
    """The log-density of `errors` with h values hidden, less the component's constant.

    The errors become expected ones, and `imputed` (h, h) the covariance that is left. With S the
    covariance given the other columns, and g and G the derivatives of the orthant's log-probability
    by the mean and by S, truncation adds S g to the mean and S (2 G - g g') S to S.
    Unless it is negative, `lone` is the one column that every row hides.
    """
    matrix, vector, room = work, advance(work, h * h * BATCH), advance(work, h * (h + 1) * BATCH)
    shifts, rest = advance(room, h * BATCH), advance(room, 2 * h * BATCH)
    result, distance = full(0.0, DEPTH), _distance(component, d, errors, slopes)
    _write_slopes(component, d, max(lone, 0), d if lone < 0 else lone + 1, slopes)
    if lone >= 0:
        put(vector, 0, get(slopes, lone))
        put(matrix, 0, full(precision[lone * (d + 1)], DEPTH))
    for a in range(h if lone < 0 else 0):
        for lane in range(BATCH):
            vector[a * BATCH + lane] = slopes[hidden[a * BATCH + lane] * BATCH + lane]
        for b in range(a + 1):
            for lane in range(BATCH):
                at = hidden[a * BATCH + lane] * d + hidden[b * BATCH + lane]
                matrix[(a * h + b) * BATCH + lane] = precision[at]
    conditional = advance(rest, 4 * h * BATCH)
    for a in range(h):
        put(vector, a, get(vector, a) * get(kinds, a))
        result += LOG_ROOT_2_PI * get(kinds, a)
        for b in range(a + 1):
            entry = where(get(kinds, a) == 0.0, 1.0 if a == b else 0.0, get(matrix, a * h + b))
            put(conditional, a * h + b, entry)
            put(conditional, b * h + a, entry)
    result -= 0.5 * _invert(conditional, h)
    for a in range(h):
        above_mean = full(0.0, DEPTH)
        for b in range(h):
            above_mean += get(conditional, a * h + b) * get(vector, b)
            put(matrix, a * h + b, get(conditional, a * h + b))
        distance -= above_mean * get(vector, a)
        put(room, a, above_mean)
        put(shifts, a, -above_mean)
    if h > 1:  # The error of that difference grows as the square of the condition number.
        _shift(errors, h, lone, hidden, shifts)
        distance = _distance(component, d, errors, slopes)
    is_truncated = False
    for a in range(h):
        is_truncated |= anywhere(~(get(signs, a) == 0.0))
    if is_truncated:
        result += log_orthant(room, matrix, signs, h, rest)
    n_terms = h if is_truncated else 0
    for a in range(h):
        for b in range(n_terms):
            add(shifts, a, get(conditional, a * h + b) * get(room, b))
            entry = full(0.0, DEPTH)
            for c in range(h):
                curvature = 2.0 * get(matrix, c * h + b) - get(room, c) * get(room, b)
                entry += get(conditional, a * h + c) * curvature
            put(vector, b, entry)
        for b in range(a + 1):
            entry = get(conditional, a * h + b)
            for c in range(n_terms):
                entry += get(vector, c) * get(conditional, b * h + c)
            put(imputed, a * h + b, entry * get(kinds, a))
    if h == 1 or is_truncated:
        _shift(errors, h, lone, hidden, shifts)
    return result - 0.5 * distance


@jit(inline=True)
def _add_moments(share: Any, errors: Any, d: int, moments: Any) -> None:
    add(moments, 0, share)
    for a in range(d):
        weighted = share * get(errors, a)
        add(moments, 1 + a, weighted)
        for b in range(a + 1):
            add(moments, 1 + d + a * (a + 1) // 2 + b, weighted * get(errors, b))


@jit(inline=True)
def _add_imputed(
    share: Any, imputed: Any, d: int, h: int, lone: int, hidden: Any, sums: Any
) -> None:
    """Each pair of columns goes on either side of the diagonal of `sums`, but not on both."""
    for a in range(h):
        for b in range(a + 1):
            put(imputed, a * h + b, where(share > 0.0, share * get(imputed, a * h + b), 0.0))
            if lone >= 0:
                sums[lone * (d + 1)] += total(get(imputed, 0))
            for lane in range(BATCH if lone < 0 else 0):
                at = hidden[a * BATCH + lane] * d + hidden[b * BATCH + lane]
                sums[at] += imputed[(a * h + b) * BATCH + lane]


@functools.cache
def _correlated_sweep() -> Any:
    """Rows that hide as many values go in a batch, whichever their columns are."""

    @jit(_TILE_SWEEP, callback=True)
    def correlated_sweep(
        x: Any, stride: int, frequency: Any, n: int, d: int, k: int, theta: Any, record: int,
        sums: Any, n_sums: int, out: Any, options: int, limits: Any, order: Any, precisions: Any,
        work: Any, rows: Any,
    ) -> float:  # fmt: skip
        n_moments, hidden = (d + 1) * (d + 2) // 2, advance(rows, 2 * TILE)
        # `normalise` works on `STEP` rows, which may be more than a batch.
        counts, shares = work, advance(work, STEP)
        values = advance(shares, (k + 1) * STEP)
        signs = advance(values, d * BATCH)
        kinds, slopes = advance(signs, (d + 1) * BATCH), advance(signs, (2 * d + 1) * BATCH)
        errors = advance(slopes, d * BATCH)
        moments = advance(errors, k * d * BATCH)
        imputed = advance(moments, k * n_moments * BATCH)
        _sort_by_hidden(x, stride, n, d, limits, out, rows)
        for entry in range(k * n_moments):
            put(moments, entry, full(0.0, DEPTH))
        loglik = 0.0
        for first in range(0, n, BATCH):
            size, own = min(BATCH, n - first), advance(rows, first)
            for a in range(d):
                for lane in range(BATCH):
                    values[a * BATCH + lane] = x[a * stride + own[min(lane, size - 1)]]
            key = own[TILE + size - 1]
            h = key - d + 1 if key > d else min(key, 1)
            lone = key - 1 if h == 1 and own[TILE] == key else -1
            if lone >= 0:
                put(signs, 0, _cut(values, limits, lone)[1])
                put(kinds, 0, full(1.0, DEPTH))
            elif h:
                _fill_slots(d, h, limits, order, values, signs, hidden, kinds)
            for j in range(k):
                component, error = advance(theta, j * record), advance(errors, j * d * BATCH)
                for a in range(d):  # Gaps begin at the mean.
                    column = get(values, a)
                    put(error, a, where(column > _LARGEST, 0.0, column - component[a]))
                precision = advance(precisions, j * d * d)
                left, spare = (
                    advance(imputed, j * h * h * BATCH),
                    advance(imputed, k * h * h * BATCH),
                )
                if h == 0:
                    density = -0.5 * _distance(component, d, error, slopes)
                elif h == 1:  # With h a constant, the loops go.
                    density = _hide(
                        component, precision, d, 1, lone, hidden, signs, kinds, slopes, error, left,
                        spare,
                    )  # fmt: skip
                else:
                    density = _hide(
                        component, precision, d, h, -1, hidden, signs, kinds, slopes, error, left,
                        spare,
                    )  # fmt: skip
                store(shares, j * STEP, (component[d] + density) * LOG2_E)
            for lane in range(size if options & _WEIGHTED else 0):
                counts[lane] = frequency[own[lane]]
            loglik += normalise(shares, STEP, k, size, counts, options)
            for j in range(k + 1 if options & PER_ROW else 0):
                for lane in range(size):
                    out[j * TILE + own[lane]] = shares[j * STEP + lane]
            for j in range(0 if options & PER_ROW else k):
                share, error = get(advance(shares, j * STEP), 0), advance(errors, j * d * BATCH)
                _add_moments(share, error, d, advance(moments, j * n_moments * BATCH))
                left = advance(imputed, j * h * h * BATCH)
                _add_imputed(share, left, d, h, lone, hidden, advance(sums, j * n_sums + n_moments))
        for j in range(k):
            for entry in range(n_moments):
                sums[j * n_sums + entry] += total(get(moments, j * n_moments + entry))
        return loglik

    return correlated_sweep
