"""What a column's distinct values and their counts look like through normal kernels."""

import math

import numpy as np

from wilks._arrays import Floats

# The scales that are tried, as shares of the widest.
_LADDER = 1.12 ** np.arange(-46.0, 1.0)
# The share of a group's sd that `scale_of_group` gives.
OF_GROUP = 0.9
_FEWEST_AROUND = 20
# The standard error of one row's share in a kernel's variance, and how many of them are clear.
_VARIANCE_NOISE, _CLEAR = 0.73, 3.5
# The integral of the squared contrast in `prominence`, over that of its widest kernel.
_CONTRAST_NOISE = 2**-0.5 + 6**-0.5 + 3.0 - 4.0 * (3**-0.5 + 5**-0.5)


def ladder(least: float, widest: float) -> Floats:
    """Ascending scales from `least`, unless that is negligible, to `widest`."""
    scales = widest * _LADDER
    return np.append(max(least, scales[0]), scales[1:][scales[1:] > least])


def prominence(levels: Floats, counts: Floats, place: float, scales: Floats) -> Floats:
    """By how many standard errors the density at `place`, smoothed at each scale, is a bump.

    The second difference over kernels of variance s^2, 2 s^2 and 3 s^2 cancels a smooth density's
    slope and curvature. Half its square is about what a component of sd s would earn there.
    """
    near = slice(*np.searchsorted(levels, place + np.array([-8.0, 8.0]) * scales[-1]))
    root = np.exp(-(((levels[near] - place) / scales[:, None]) ** 2) / 12.0)
    cube, widest = root * root * root, root * root / math.sqrt(3.0)
    contrast = (cube * cube - math.sqrt(2.0) * cube + widest) @ counts[near]
    return np.asarray(contrast / np.sqrt(_CONTRAST_NOISE * (widest @ counts[near]) + 1e-300))


def without_heap(counts: Floats, i: int) -> Floats:
    """The counts, with that of the inner level i like its neighbours'."""
    others = counts.copy()
    others[i] = 0.5 * (counts[i - 1] + counts[i + 1])
    return others


def scale_of_group(levels: Floats, counts: Floats, i: int, widest: float) -> float:
    """Nearly the sd of the group around level i, up to `widest`. Zero if it is a group by itself.

    Under a kernel of sd s, a normal group of sd g has the variance s^2 g^2 / (s^2 + g^2).
    """
    if not 0 < i < len(levels) - 1:
        return 0.0
    others = without_heap(counts, i)
    near = slice(*np.searchsorted(levels, levels[i] + np.array([-6.0, 6.0]) * widest))
    scales, others, distances = widest * _LADDER[::2], others[near], levels[near] - levels[i]
    offsets = distances / scales[:, None]
    weights = others * np.exp(-0.5 * offsets**2)
    rows = weights.sum(axis=1)
    means, squares = ((weights * offsets**power).sum(axis=1) / rows for power in (1, 2))
    ratios, errors = squares - means**2, _VARIANCE_NOISE / np.sqrt(rows)
    # A ratio near one is what an even density gives, whatever the group's sd.
    is_clear = (ratios < 1.0 - _CLEAR * errors) & (2.0 * scales >= levels[i + 1] - levels[i - 1])
    ratios = np.maximum(ratios[is_clear], 0.0)
    sds = scales[is_clear] * np.sqrt(ratios / (1.0 - ratios))
    scale = float(np.min(OF_GROUP * sds, initial=widest))
    if not scale:
        return 0.0
    close, far = (others @ np.exp(-0.5 * (distances / s) ** 2) for s in (scale / 3.0, scale))
    # In a hollow or far in a tail, the density close by is well under that further off.
    is_within = far > max(_FEWEST_AROUND, 2.0 * counts[i]) and 3.0 * close > 0.5 * far
    return scale if is_within else 0.0
