"""The cells of a column that no single step describes.

Logs of rounded values, prorated scores, converted units and preferred digits all tie more than the
column's finest step explains. Such a value stands for a cell that reaches to its neighbours of
similar frequency. A component centred there is kept just wide enough to earn nothing from the tie.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wilks._arrays import Floats, Integers
from wilks.mixture.data._ripples import (
    FEWEST_SUSPECT,
    UNEQUAL,
    Peak,
    for_dips,
    for_intruders,
    for_unequal_gaps,
)
from wilks.mixture.data._smoothing import OF_GROUP, ladder, prominence, scale_of_group, without_heap

_FEWEST_TIED = 3
# The evidence, net of the number of levels, that makes one tie or each of several no accident.
_ALONE, _EACH_OF_SEVERAL, _SEVERAL = 6.0, 2.0, 3
# A tie's `prominence` that shows a heap, and that to which floors bring it down.
_SUSPECT, _HARMLESS = 4.0, 2.0
# The pooled sd within components is seldom under this share of the column's.
_LEAST_POOLED = 0.1
# A floor holds fully, and at all, within so many of its own sds. No sd earns more from further off.
_REACH = np.array([-1.2, -0.6, 0.6, 1.2])
NO_CURVE = np.zeros((2, 0))


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Cells:
    """Curves along a column, each an array (2, m) of knots and values."""

    floors: Floats  # the least sd of a component with its mean there
    lone_floors: Floats  # the same for its sd in this column alone: near lone heaps, and beats
    gathering: Floats  # moves continuous draws onto the heaps, as often as the data are there
    typical_width: float


class _Heap(NamedTuple):
    """A tied level, how far its cell reaches each way, and the least sd that earns nothing."""

    level: int
    below: float
    above: float
    is_lone: bool
    scale: float = 0.0
    prominence: float = 0.0  # in standard errors, under the floor that it had

    @property
    def width(self) -> float:
        return self.below + self.above


def find_cells(
    levels: Floats, counts: Floats, step: float, on_grid: bool, sd_in_steps: float
) -> Cells | None:
    """The cells of these distinct values, unless `step` serves them all."""
    is_uneven = bool(step) and not on_grid
    suspects = set(_suspects(levels, counts, step).tolist())
    lone = for_dips(levels, counts, step) if on_grid else []
    if not (is_uneven or suspects or lone):
        return None
    widths = _narrowed(levels, step) if is_uneven else np.full(len(levels), step)
    least = sd_in_steps * widths
    heaps = _find_heaps(levels, counts, least, sd_in_steps)
    is_heaped = any(
        heap.prominence > _SUSPECT and counts[heap.level] >= FEWEST_SUSPECT
        if is_uneven
        else heap.scale and heap.level in suspects
        for heap in heaps
    )
    if not (is_heaped or is_uneven or lone):
        return None
    heaps = heaps if is_heaped else []
    lattice = [heap for heap in heaps if heap.scale and not heap.is_lone]
    peaks = [(levels[heap.level], heap.scale) for heap in lattice]
    lone += [(levels[heap.level], heap.scale) for heap in heaps if heap.scale and heap.is_lone]
    if is_heaped or is_uneven:
        lone += for_intruders(levels, counts)
    if is_heaped:
        cells, beats = for_unequal_gaps(levels, counts, sd_in_steps)
        peaks, lone = peaks + cells, lone + beats
    # In the tails, heaps like those are too small to stand out.
    narrowest = min((heap.width for heap in lattice), default=math.inf)
    recorded = [
        heap
        for heap in heaps
        if (heap.scale or (not heap.is_lone and heap.width >= 0.99 * narrowest))
        and (on_grid or not step or _rows_in(heap, levels, counts) > counts[heap.level])
    ]
    base = np.array([levels, least]) if is_uneven else np.array([levels[:1], least[:1]])
    return Cells(
        floors=_envelope(base, peaks),
        lone_floors=_envelope(np.array([levels[:1], [0.0]]), lone),
        gathering=_gathering(recorded, levels, counts, step if on_grid else 0.0),
        typical_width=_typical_width(heaps, counts, step) if recorded else step,
    )


def _suspects(levels: Floats, counts: Floats, step: float) -> Integers:
    """The levels that outnumber the grid's two points beside them by more than chance allows."""
    if not len(large := np.flatnonzero(counts >= FEWEST_SUSPECT)):
        return large
    adjacent = levels[1:] - levels[:-1] < 1.5 * step
    beside = np.zeros(len(counts))
    beside[1:] = adjacent * counts[:-1]
    beside[:-1] += adjacent * counts[1:]
    own, beside = counts[large], np.minimum(beside[large], 2.0 * counts[large])
    third = (own + beside) / 3.0
    # The log of the likelihood ratio against a third of the three points' rows.
    evidence = own * np.log(own / third) + beside * np.log(0.5 * beside / third + 1e-300)
    evidence -= math.log(len(levels) if step else 1.0)
    notable = large[evidence > _EACH_OF_SEVERAL]
    return notable if len(notable) >= _SEVERAL or evidence.max() > _ALONE else notable[:0]


def _narrowed(levels: Floats, step: float) -> Floats:
    """The step, or for each level the widest gap near it where that is less."""
    gaps = np.pad(np.diff(levels), 3)
    return np.asarray(np.minimum(np.lib.stride_tricks.sliding_window_view(gaps, 6).max(1), step))


def _find_heaps(levels: Floats, counts: Floats, least: Floats, sd_in_steps: float) -> list[_Heap]:
    """The tied levels whose cells are wider than their `least` sds allow for."""
    mean = np.average(levels, weights=counts)
    sd = math.sqrt(np.average((levels - mean) ** 2, weights=counts))
    tied = np.flatnonzero(counts >= _FEWEST_TIED)
    values, sizes = levels[tied], counts[tied]
    reaches = (
        _reaching_to(values[sizes >= similar], i, levels[i])
        for i, similar in zip(tied.tolist(), _least_similar(counts, tied), strict=True)
    )
    wide = [h for h in reaches if sd_in_steps * h.width > (1 + UNEQUAL) * least[h.level]]

    def widened(heap: _Heap, widest: float) -> _Heap:
        size_floor = _LEAST_POOLED * sd * math.exp(-0.5 * counts[heap.level] ** (2 / 3))
        if widest <= (held := max(least[heap.level], size_floor)):
            return heap
        scales = ladder(held, widest)
        bumps = prominence(levels, counts, levels[heap.level], scales)
        if heap.is_lone:  # With no neighbours to bound it, it must not be charged for a real mode.
            others = without_heap(counts, heap.level)
            own = bumps - prominence(levels, others, levels[heap.level], scales)
            bumps = np.minimum(bumps, own)
        enough = scales[bumps < _HARMLESS].min(initial=widest)
        return heap._replace(scale=enough if enough > scales[0] else 0.0, prominence=bumps[0])

    def in_cell(heap: _Heap) -> _Heap:
        found = widened(heap, whole := sd_in_steps * heap.width)
        # A value that has its cell to itself is a point of a grid, and gets a grid's floor.
        is_alone = found.scale and _rows_in(heap, levels, counts) == counts[heap.level]
        return found._replace(scale=whole) if is_alone else found

    heaps = {heap.level: in_cell(heap) for heap in wide if not heap.is_lone}
    clear = [heap for heap in heaps.values() if heap.prominence > _SUSPECT]
    coarsest = max((heap.width for heap in clear), default=0.0)
    # Noise, or the end of the column, can hide a member's neighbours in that lattice.
    members = [levels[h.level] for h in clear if h.width > (1 - UNEQUAL) * coarsest]
    if len(members) > 1:
        places = (levels - members[0]) / coarsest
        on_lattice = (np.abs(places - np.round(places)) < 1e-3) & (counts >= FEWEST_SUSPECT)
        for i in np.flatnonzero(on_lattice).tolist():
            heaps[i] = in_cell(_Heap(i, 0.5 * coarsest, 0.5 * coarsest, is_lone=False))
    for heap in (h for h in wide if h.is_lone and counts[h.level] >= FEWEST_SUSPECT):
        widest = min(sd_in_steps * heap.width, OF_GROUP * sd)
        alone = widened(heap, scale_of_group(levels, counts, heap.level, widest))
        if alone.scale > sd_in_steps * coarsest:
            heaps[heap.level] = alone._replace(below=alone.scale, above=alone.scale)
        elif coarsest and heap.level not in heaps:
            half = 0.5 * min(heap.width, coarsest)
            heaps[heap.level] = in_cell(_Heap(heap.level, half, half, is_lone=False))
    return list(heaps.values())


def _least_similar(counts: Floats, tied: Integers) -> Floats:
    """For each tied level, the least count that is like its own and not like those around it."""
    near = tied[:, None] + np.array([-4, -3, -2, 2, 3, 4])
    around = np.median(counts[np.clip(near, 0, len(counts) - 1)], axis=1)
    raised = around + np.maximum(0.2 * (counts[tied] - around), 2.5 * np.sqrt(around))
    return np.asarray(np.minimum(raised, 0.75 * counts[tied]))


def _reaching_to(similar: Floats, level: int, value: float) -> _Heap:
    """The cell that ends halfway to the `similar` values, of which `value` is one."""
    at = int(np.searchsorted(similar, value))
    gaps = [
        similar[j + 1] - similar[j] if 0 <= j < len(similar) - 1 else math.inf
        for j in range(at - 2, at + 2)
    ]
    below, above = gaps[1:3]
    nearest, beyond = (below, gaps[0]) if below < above else (above, gaps[3])
    # A lattice takes three values at like distances.
    is_lone = not any(
        nearest / 3 <= gap <= 3 * nearest < math.inf for gap in (beyond, max(gaps[1:3]))
    )
    if max(below, above) > 2.01 * nearest:  # The longer gap may lie between groups.
        below = above = nearest
    return _Heap(level, 0.5 * below, 0.5 * above, is_lone)


def _envelope(base: Floats, peaks: list[Peak]) -> Floats:
    """The `base` curve, raised to each peak's scale around it."""
    corners = [place + scale * _REACH for place, scale in peaks]
    knots = np.unique(np.concatenate([base[0], *corners]))
    values = np.interp(knots, base[0], base[1])
    for (_, scale), own in zip(peaks, corners, strict=True):
        span = slice(*np.searchsorted(knots, own[[0, -1]]))
        raised = np.interp(knots[span], own, [0.0, scale, scale, 0.0])
        values[span] = np.maximum(values[span], raised)
    return np.array([knots, values])


def _rows_in(heap: _Heap, levels: Floats, counts: Floats) -> float:
    """The rows in a heap's cell. Those on its edges count half."""
    rows = 0.0
    for reach in (0.999, 1.001):
        edges = levels[heap.level] + reach * np.array([-heap.below, heap.above])
        rows += 0.5 * counts[slice(*np.searchsorted(levels, edges))].sum()
    return rows


def _gathering(heaps: list[_Heap], levels: Floats, counts: Floats, step: float) -> Floats:
    """A rising curve that is flat at each heap, for the heap's share of the length of its cell."""
    if not heaps:
        return NO_CURVE
    cells = levels[[heap.level for heap in heaps], None] + [[-h.below, 0.0, h.above] for h in heaps]
    # A heap's value comes twice: the flat stretch starts at the first and ends at the second.
    values = np.sort(np.concatenate([np.unique(cells), cells[:, 1]]))
    knots = values.copy()
    for heap, (low, value, high) in zip(heaps, cells, strict=True):
        rows, own = _rows_in(heap, levels, counts), counts[heap.level]
        share = 1.0 - (rows - own) / rows * (high - low) / max(high - low - step, 1e-9 * step)
        first, middle, stop = np.searchsorted(values, [low, value, high])
        knots[first : middle + 1] -= max(share, 0.0) * (values[first : middle + 1] - low)
        knots[middle + 1 : stop] += max(share, 0.0) * (high - values[middle + 1 : stop])
    return np.array([np.maximum.accumulate(knots), values])


def _typical_width(heaps: list[_Heap], counts: Floats, step: float) -> float:
    """That of the median row's cell."""
    widths = np.full(len(counts), step)
    for heap in heaps:
        widths[heap.level] = step if heap.is_lone else heap.width
    return float(np.quantile(widths, 0.5, weights=counts, method="inverted_cdf"))
