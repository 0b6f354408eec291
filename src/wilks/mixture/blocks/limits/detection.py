"""Finding limits: an end of a column with far more ties than rounding explains.

The heap at an end is a limit if it stands well above the trend of its neighbours. On a coarse grid
it may hardly do so. There it is a limit if the column also stops too abruptly for a tail, and the
neighbours rise as they would if the heap held a whole tail. The thresholds come from the
simulations in benchmarks/calibration/real/limits.py.
"""

import itertools
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from wilks._arrays import Booleans, Floats
from wilks.mixture.blocks.limits.limits import OPEN
from wilks.mixture.core._rows import MISSING
from wilks.mixture.data._rounding import has_few_levels, tally

_SMALLEST_HEAP = 3
# A heap is compared with the nearest levels: at most this many, and fewer if they hold enough rows.
_MOST_NEIGHBOURS = 30
_FEWEST_NEIGHBOURS = 3
_ENOUGH_ROWS = 40
# In standard errors: the excess over the trend that is enough by itself, and what an abrupt end
# needs beside. Counts end abruptly by nature.
_CLEAR_EXCESS = 3.3
_SLIGHT_EXCESS, _SLIGHT_EXCESS_OF_COUNTS = -1.0, 1.0
# An end is abrupt if a normal tail would leave so many rows in its last cell this seldom.
_ABRUPT = 0.01
# Or this share of the trend: a log-linear one overshoots a normal tail on a coarse grid.
_LEAST_RATIO = 0.9
# The neighbours' shape is judged from each share of the rows, and needs this log-likelihood ratio.
# The wide view tells more, unless it reaches a second group.
_SHAPES = (0.9, 2.0), (0.3, 3.0)
# Counts whose sd is this much of their mean fall away from zero by nature. A half-normal has 0.76.
_MOST_VARIATION_OF_COUNTS = 0.88
_GRID_TOLERANCE = 0.01
# A heap this many spacings from its neighbours holds a substitute, such as half the limit.
_SUBSTITUTE_GAP = 12.0
_SPACINGS_AVERAGED = 10
# In standard deviations of the other rows: how far off a substitute other than zero may be, and
# how long a stretch its rows may need at the density of its neighbours.
_FURTHEST_SUBSTITUTE = 3.0
_LONGEST_TAIL = 1.5
_TOLERANCE = 1e-6
_NORMAL = NormalDist()


class _Trend(NamedTuple):
    loglik: float
    first: float  # the count that it gives the end


def find_ends(column: Floats, frequency: Floats | None, floor: float) -> tuple[float, float]:
    """The limits of a column whose law allows no value at or under `floor`."""
    greatest = column.max()
    if greatest == MISSING:
        seen = column < MISSING
        frequency = None if frequency is None else frequency[seen]
        return find_ends(column[seen], frequency, floor) if seen.any() else OPEN
    low, high = (
        _rows(column == end, frequency) >= _SMALLEST_HEAP for end in (column.min(), greatest)
    )
    if not (low or high):
        return OPEN
    levels, counts = tally(column, frequency)
    if len(levels) < _FEWEST_NEIGHBOURS + 2 or has_few_levels(counts):
        return OPEN
    return (
        _floor_of(levels, counts, floor) if low else -np.inf,
        -_floor_of(-levels[::-1], counts[::-1], -np.inf) if high else np.inf,
    )


def _rows(mask: Booleans, frequency: Floats | None) -> float:
    return np.count_nonzero(mask) if frequency is None else float(frequency[mask].sum())


def _floor_of(levels: Floats, counts: Floats, least: float) -> float:
    """The limit that the first of these ascending levels stands for, or -inf."""
    size = min(_MOST_NEIGHBOURS + 1, len(levels) - 1)  # The last level may be a heap itself.
    near = levels[:size].tolist()
    are_counts = near[0] in (0, 1) and near[1] == near[0] + 1
    if not _is_heap(near, counts[:size].tolist(), float(counts.sum()), are_counts):
        return -np.inf
    mean = np.average(levels[1:], weights=counts[1:])
    sd = math.sqrt(np.average((levels[1:] - mean) ** 2, weights=counts[1:]))
    if are_counts and sd > _MOST_VARIATION_OF_COUNTS * (mean - near[0] - 0.5):
        return -np.inf
    last = min(_SPACINGS_AVERAGED + 1, size - 1)
    gap, spacing = near[1] - near[0], (near[last] - near[1]) / (last - 1)
    if gap < _SUBSTITUTE_GAP * spacing and near[0] > least:
        return float(near[0])
    tail = counts[0] * spacing / counts[1 : last + 1].mean()
    # Otherwise the other rows taper off by themselves, and the heap is a group or a code.
    is_cut_off = tail < _LONGEST_TAIL * sd and (near[0] == 0 or gap < _FURTHEST_SUBSTITUTE * sd)
    if not is_cut_off or near[1] <= least:
        return -np.inf
    return float(near[1] - min(spacing, 0.5 * (near[1] - least)))


def _is_heap(levels: list[float], counts: list[float], total: float, are_counts: bool) -> bool:
    """Whether the first level holds rows from beyond it."""
    if counts[0] < min(counts[1:3]) / 3:
        return False
    # Every level has one row by being there, so only the repeats count.
    repeats = [count - 1 for count in counts[: _window(counts, max(_ENOUGH_ROWS, counts[0]))]]
    places = [i / (len(repeats) - 1) for i in range(len(repeats))]
    together, rest = _trend(places, repeats), _trend(places[1:], repeats[1:])
    # The signed root of the deviance that the trend loses by having to cover the heap.
    loss = rest.loglik + repeats[0] * (math.log(repeats[0]) - 1) - together.loglik
    excess = math.copysign(math.sqrt(2 * max(loss, 0.0)), repeats[0] - together.first)
    if excess > _CLEAR_EXCESS:
        return True
    slight = _SLIGHT_EXCESS_OF_COUNTS if are_counts else _SLIGHT_EXCESS
    return (
        excess > slight or (not are_counts and counts[0] > _LEAST_RATIO * together.first)
    ) and any(
        _evidence_of_a_tail(levels, counts, total, share) > needed for share, needed in _SHAPES
    )


def _window(counts: list[float], rows: float) -> int:
    """The levels, with the first, that it takes for the others to hold so many rows."""
    sums = itertools.accumulate(counts[1:])
    needed = next((i for i, held in enumerate(sums, 1) if held >= rows), len(counts))
    return min(max(needed, _FEWEST_NEIGHBOURS) + 1, len(counts))


def _evidence_of_a_tail(
    levels: list[float], counts: list[float], total: float, share: float
) -> float:
    """If a grid ends abruptly, the log-likelihood of a censored normal over a trend; else zero."""
    size = _window(counts, share * (total - counts[0]))
    step = min(b - a for a, b in itertools.pairwise(levels[1:]))
    steps = [(level - levels[1]) / step for level in levels[1:size]]
    if steps[-1] > 4 * size or any(abs(at - round(at)) > _GRID_TOLERANCE for at in steps):
        return 0.0
    cells, heap = [0.0] * (round(steps[-1]) + 1), counts[0]
    for at, count in zip(steps, counts[1:], strict=False):
        cells[round(at)] = count
    held = heap + sum(cells)
    start = _NORMAL.inv_cdf(heap / total)
    width = (_NORMAL.inv_cdf(held / total) - start) / len(cells)
    in_last_cell = 1 - _NORMAL.cdf(start - width) * total / heap
    if in_last_cell ** (heap - 1) > _ABRUPT:
        return 0.0
    edges = [_NORMAL.cdf(start + width * i) for i in range(len(cells) + 1)]
    means = (total * (b - a) for a, b in itertools.pairwise(edges))
    as_tail = heap * math.log(heap) - held
    as_tail += sum(count * math.log(mean) for count, mean in zip(cells, means, strict=True))
    places = [i / len(cells) for i in range(len(cells) + 1)]
    return as_tail - _trend(places, [heap, *cells]).loglik


def _trend(places: list[float], counts: list[float]) -> _Trend:
    """The fit of Poisson counts whose log is linear in their places, which are from 0 to 1.

    The slope has a standard normal prior, or one stray tie would pass for a steep trend.
    """
    total, slope = sum(counts), 0.0
    if not total:
        return _Trend(0.0, 0.0)
    moment = sum(place * count for place, count in zip(places, counts, strict=True))
    while True:
        mass = mean = square = 0.0
        for place in places:
            height = math.exp(slope * place)
            mass, mean, square = mass + height, mean + height * place, square + height * place**2
        mean /= mass
        gradient = moment - total * mean - slope
        step = gradient / (total * (square / mass - mean**2) + 1)
        if not gradient * step > _TOLERANCE * total:
            loglik = total * (math.log(total / mass) - 1) + slope * (moment - slope / 2)
            return _Trend(loglik, total / mass)
        slope += max(min(step, 1.0), -1.0)
