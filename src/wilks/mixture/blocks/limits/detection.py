"""Finding limits: an end of a column with far more ties than rounding explains.

The heap at an end is a limit if it stands well above the trend of its neighbours. On a coarse grid
it may hardly do so. There it is a limit if the column also stops too abruptly for a tail, and is
shaped neither like counts nor like a uniform or geometric law, which stop so by nature. The
thresholds come from the simulations in benchmarks/calibration/real/limits.py.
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
_ENOUGH_ROWS, _ENOUGH_HEAPS = 40, 1.5
# In standard errors, the heap's excess over their trend that is enough.
_CLEAR_EXCESS = 3.3
_CLEAR_EXCESS_IF_ABRUPT = 2.7
_EXCESS_IF_TAPERED = 0.5  # if the column also thins out toward its other end
_SOME_EXCESS = -0.6  # if the column also has a hump
_SOME_EXCESS_AT_ZERO = 1.0  # for both, within a step of zero, where positive values stop by nature
_ANY_EXCESS = -1.0  # if it is also shaped like a censored normal
_LEAST_RATIO = 0.9  # or then this share of the trend, which overshoots a tail on a coarse grid
_EXCESS_OF_COUNTS = 1.6  # the least in any case, for whole numbers from zero or one
# An end is abrupt if a normal tail would leave so many rows in its last cell this seldom.
_ABRUPT = 0.01
# The shares of the other rows that show the tail's slope, and the column's shape.
_NEAR, _WIDE = 0.3, 0.9
# In standard errors, by how much the whole column must depart from one trend to have a hump.
_HUMP = 2.0
# The log-likelihood ratio of a censored normal over one trend.
_SHAPE_EVIDENCE = 2.0
# Counts whose sd is this much of their mean fall away from zero by nature. A half-normal has 0.76.
_MOST_VARIATION_OF_COUNTS = 0.88
_GRID_TOLERANCE, _SPARSEST, _WELL_FILLED = 0.01, 4, 4.5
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
    return float(np.count_nonzero(mask) if frequency is None else frequency[mask].sum())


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
    excess, ratio = _excess(counts)
    if excess > _CLEAR_EXCESS:
        return True
    if (are_counts and excess < _EXCESS_OF_COUNTS) or (
        excess < _ANY_EXCESS and ratio < _LEAST_RATIO
    ):
        return False
    cells = _on_a_grid(levels, counts)
    if cells is None or not _is_abrupt(cells, total):
        return False
    at_zero = 0 <= levels[0] < 1.5 * (levels[1] - levels[0])
    return (
        excess > _CLEAR_EXCESS_IF_ABRUPT
        or (excess > (_SOME_EXCESS_AT_ZERO if at_zero else _EXCESS_IF_TAPERED) and _tapers(cells))
        or (excess > (_SOME_EXCESS_AT_ZERO if at_zero else _SOME_EXCESS) and _has_a_hump(cells))
        or any(_evidence(cells, total, share) > _SHAPE_EVIDENCE for share in (_WIDE, _NEAR))
    )


def _nearest(counts: list[float], rows: float) -> list[float]:
    """The first count, and as many after it as hold so many rows."""
    sums = itertools.accumulate(counts[1:])
    needed = next((i for i, held in enumerate(sums, 1) if held >= rows), len(counts))
    return counts[: max(needed, _FEWEST_NEIGHBOURS) + 1]


def _excess(counts: list[float]) -> tuple[float, float]:
    """The first count over the trend of the nearest, in standard errors and as a ratio.

    The former is the signed root of the deviance that the trend loses by having to cover it.
    """
    near = _nearest(counts, max(_ENOUGH_ROWS, _ENOUGH_HEAPS * counts[0]))
    # Every level has one row by being there, so only the repeats count.
    repeats = [count - 1 for count in near]
    together = _trend(repeats)
    loss = _trend(repeats[1:]).loglik + _saturated(repeats[:1]) - together.loglik
    root = math.sqrt(2 * max(loss, 0.0))
    return math.copysign(root, repeats[0] - together.first), counts[0] / (together.first + 1)


def _on_a_grid(levels: list[float], counts: list[float]) -> list[float] | None:
    """The first count, then those of a grid's cells, if the other levels fill much of one."""
    step = min(b - a for a, b in itertools.pairwise(levels[1:]))
    places = [(level - levels[1]) / step for level in levels[1:]]
    if places[-1] > _SPARSEST * len(places):
        return None
    # Where cells are well filled, an empty one before the end shows a tail that peters out.
    near = _nearest(counts, _ENOUGH_ROWS)[1:]
    if levels[1] - levels[0] > 1.5 * step and sum(near) > _WELL_FILLED * len(near):
        return None
    if any(abs(place - round(place)) > _GRID_TOLERANCE for place in places):
        return None
    cells = [counts[0]] + [0.0] * (round(places[-1]) + 1)
    for place, count in zip(places, counts[1:], strict=True):
        cells[round(place) + 1] = count
    return cells


def _as_normal(cells: list[float], total: float) -> tuple[float, float]:
    """If the first cell held a normal's whole tail: the z of its edge, and a cell's width."""
    start = _NORMAL.inv_cdf(cells[0] / total)
    return start, (_NORMAL.inv_cdf(sum(cells) / total) - start) / (len(cells) - 1)


def _is_abrupt(cells: list[float], total: float) -> bool:
    start, width = _as_normal(_nearest(cells, _NEAR * (total - cells[0])), total)
    in_last_cell = 1 - _NORMAL.cdf(start - width) * total / cells[0]
    return bool(in_last_cell ** (cells[0] - 1) < _ABRUPT)


def _tapers(cells: list[float]) -> bool:
    """Whether the last few cells hold less than half of what the first few after the heap do."""
    return 2 * sum(cells[-_FEWEST_NEIGHBOURS:]) < sum(cells[1 : _FEWEST_NEIGHBOURS + 1])


def _has_a_hump(cells: list[float]) -> bool:
    """Whether no one trend serves all the cells."""
    deviance, df = 2 * (_saturated(cells) - _trend(cells).loglik), len(cells) - 2
    return deviance > df + _HUMP * math.sqrt(2 * df)


def _evidence(cells: list[float], total: float, share: float) -> float:
    """The log-likelihood of a censored normal over one trend, in a share of the rows."""
    cells = _nearest(cells, share * (total - cells[0]))
    start, width = _as_normal(cells, total)
    edges = [0.0, *(_NORMAL.cdf(start + width * i) for i in range(len(cells)))]
    means = (total * (b - a) for a, b in itertools.pairwise(edges))
    as_normal = sum(n * math.log(mean) - mean for n, mean in zip(cells, means, strict=True))
    return as_normal - _trend(cells).loglik


def _saturated(counts: list[float]) -> float:
    return sum(count * (math.log(count) - 1) for count in counts if count > 0)


def _trend(counts: list[float]) -> _Trend:
    """The fit of Poisson counts whose log is linear in their places.

    The whole rise has a standard normal prior, or one stray tie would pass for a steep trend.
    """
    total, slope = sum(counts), 0.0
    if not total:
        return _Trend(0.0, 0.0)
    places = [i / (len(counts) - 1) for i in range(len(counts))]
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
