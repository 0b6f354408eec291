"""Patterns among many tied values that components could follow, and the floors that stop them.

Normals of sd s that are P apart make a density that ripples by 2 exp(-2 pi^2 s^2 / P^2).
"""

import math

import numpy as np

from wilks._arrays import Floats
from wilks.mixture.data._smoothing import scale_of_group

# A place in the column, and the least sd there.
Peak = tuple[float, float]

# Smaller ties earn less than a component costs, once the size floor holds it.
FEWEST_SUSPECT = 10
# Gaps that change by this share count as unequal, and so many must in turn grow and shrink.
UNEQUAL, _FEWEST_TURNS = 0.05, 2
# A beat that is longer than this many gaps is too faint to earn anything.
_LONGEST_BEAT = 10.0
# So many levels must be this many standard errors under both their neighbours.
_FEWEST_DIPS, _DEEP = 3, 3.0
_FEWEST_BESIDE_A_DIP = 45
# A dip that lacks more than this share is a valley between groups.
_DEEPEST = 0.6
_MOST_INTRUDERS, _FEWEST_ON_A_GRID = 2, 7
# A component of sd s earns about c w / (3.5 s) from c tied rows that would fill a width w.
_HEAP_GAIN = 3.5


def least_sd_in_steps(most_tied: float, n: float) -> float:
    """Half a step, or more where so many rows tie that a component for each level would pay.

    At half a step they still raise the density on the grid by 1.4%.
    """
    return max(_sd_for_ripple(_allowed_gain(n) / most_tied), 0.5)


def _allowed_gain(n: float) -> float:
    """A third of the log n that BIC charges for the cheapest component."""
    return math.log(n) / 3.0


def _sd_for_ripple(ripple: float) -> float:
    return math.sqrt(max(math.log(2.0 / ripple), 0.0) / (2.0 * math.pi**2))


def for_unequal_gaps(
    levels: Floats, counts: Floats, sd_in_steps: float
) -> tuple[list[Peak], list[Peak]]:
    """Where units were converted to a finer grid, the gaps alternate and the levels bunch.

    Returns the floors for a typical gap, and the higher ones for those bunches. Gaps that differ by
    e every P make a ripple of up to pi e / P.
    """
    is_large = counts >= FEWEST_SUSPECT
    gaps = np.diff(levels)[is_large[1:] & is_large[:-1]]
    changes = np.log(gaps[1:] / gaps[:-1])
    changes = changes[np.abs(changes) > UNEQUAL]
    turns = np.count_nonzero(changes[1:] * changes[:-1] < 0)
    if turns < _FEWEST_TURNS or (beat := 2.0 * len(gaps) / (turns + 1)) > _LONGEST_BEAT:
        return [], []
    low, high = np.quantile(gaps, [0.1, 0.9], method="nearest")
    typical = float(np.quantile(np.diff(levels[is_large]), 0.75, method="nearest"))
    period = beat * float(np.mean(np.minimum(gaps, high)))
    ripple = min(math.pi * (high - low) / period, 1.0)
    cells = [(place, sd_in_steps * typical) for place in levels[is_large]]
    return cells, _for_ripple(levels, counts, beat, period, ripple)


def for_dips(levels: Floats, counts: Floats, step: float) -> list[Peak]:
    """Where units were converted to a coarser grid, every few levels one takes in a value less."""
    if counts.max() < _FEWEST_BESIDE_A_DIP:
        return []
    beside = np.minimum(counts[:-2], counts[2:])
    dips = np.flatnonzero(beside - counts[1:-1] > _DEEP * np.sqrt(beside + counts[1:-1]))
    if (
        len(dips) < _FEWEST_DIPS
        or not 2 < (beat := float(np.median(np.diff(dips)))) <= _LONGEST_BEAT
    ):
        return []
    depth = 1.0 - np.mean(2.0 * counts[dips + 1] / (counts[dips] + counts[dips + 2]))
    if depth > _DEEPEST:
        return []
    return _for_ripple(levels, counts, beat, beat * step, math.pi * depth / beat)


def _for_ripple(
    levels: Floats, counts: Floats, beat: float, period: float, ripple: float
) -> list[Peak]:
    """The floors for a `ripple` every `beat` levels. A row earns up to a quarter of its square."""
    rows, allowed = beat * counts, _allowed_gain(counts.sum())
    earning = np.flatnonzero(
        (counts >= FEWEST_SUSPECT) & (rows * ripple**2 / 4.0 > allowed)
    ).tolist()
    groups = [scale_of_group(levels, counts, i, period) or math.inf for i in earning]
    peaks = []
    for j, i in enumerate(earning):
        # Between two groups the estimate of their sd runs high, and must not reach their means.
        group = min(groups[max(j - 1, 0) : j + 2])
        needed = period * _sd_for_ripple(2.0 * allowed / (rows[i] * ripple))
        peaks.append((levels[i], min(needed, group)))
    return peaks


def for_intruders(levels: Floats, counts: Floats) -> list[Peak]:
    """The floors for a heap between two points of the others' grid, such as an imputed mean."""
    large = np.flatnonzero(counts >= FEWEST_SUSPECT)
    if len(large) < _FEWEST_ON_A_GRID:
        return []
    gaps = np.diff(levels[large])
    step = float(np.median(gaps))
    splits = (np.abs(gaps[1:] + gaps[:-1] - step) < 1e-3 * step).nonzero()[0]
    peaks = []
    for j in splits.tolist() if len(splits) <= _MOST_INTRUDERS else ():
        i = int(large[j + 1])
        width = step * counts[i] / counts[large[[j, j + 2]]].mean()
        needed = counts[i] * width / (_HEAP_GAIN * _allowed_gain(counts.sum()))
        # Its group is that of the grid's next point.
        scale = scale_of_group(
            np.delete(levels, i), np.delete(counts, i), int(large[j]), max(needed, step)
        )
        peaks.append((levels[i], scale))
    return [peak for peak in peaks if peak[1]]
