"""The rank of the Jacobian of a latent class model (Goodman, 1974).

The rank is the same at almost every point, so it is taken at a random one. Kruskal's condition
(Allman, Matias and Rhodes, 2009) settles most items without it, however many there are.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wilks._arrays import Booleans, Floats, Integers

# Of a Gram matrix with a unit diagonal, whose zeros come out near 1e-15.
_ZERO_EIGENVALUE = 1e-12
_ZERO_LOADING = 1e-6
_SPARE_ROWS = 8


class Deficiency(NamedTuple):
    """How many parameters are lost, and the weights (k,) and items (k, d) that they can move."""

    n_lost: int
    weights: Booleans
    items: Booleans


def deficiency(
    n_levels: Integers,
    patterns: Booleans,
    fixed: Sequence[Sequence[Floats] | None],
    free_weights: bool,
    held: Booleans,
) -> Deficiency:
    """What the answers to the sets of items in `patterns` (m, d) leave open.

    `fixed` has each class's probabilities by item, or None if they are estimated. Those of the
    items `held` (k, d) are not counted.
    """
    k, patterns = len(fixed), patterns & (n_levels > 1)
    settled = _settled_items(n_levels, patterns, k)
    free = ~held & ~settled & (n_levels > 1) & np.array([own is None for own in fixed])[:, None]
    free_weights = free_weights and not settled.any()
    if not (free.any() or free_weights):
        return Deficiency(0, np.zeros(k, bool), free)
    # Each parameter's class, and its item; a weight's is d.
    d = len(n_levels)
    sizes = np.column_stack([free * (n_levels - 1), np.full(k, int(free_weights))]).T
    items, classes = np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), k)
    rng = np.random.default_rng(0)
    point = [
        np.array([rng.standard_normal(n - 1) if own is None else own[c][1:] for own in fixed])
        for c, n in enumerate(n_levels)
    ]
    gram = np.zeros((len(items), len(items)))
    useful = patterns[(patterns & ~settled).any(axis=1)]
    for done, pattern in enumerate(useful[np.argsort(-useful.sum(axis=1), kind="stable")], 1):
        places = np.flatnonzero(np.append(pattern, True)[items])
        rows = _gradients(point, pattern, free, free_weights, len(places) + _SPARE_ROWS, rng)
        gram[np.ix_(places, places)] += rows.T @ rows
        # A few patterns of many usually suffice.
        if done.bit_count() == 1 and done >= len(items) and not _null_space(gram).size:
            break
    if free_weights:  # They sum to one.
        gram[-k:, -k:] += 1.0
    null = _null_space(gram)
    moved = np.zeros((k, d + 1), bool)
    involved = np.linalg.norm(null, axis=1) > _ZERO_LOADING
    moved[classes[involved], items[involved]] = True
    return Deficiency(null.shape[1], moved[:, d], moved[:, :d])


def _settled_items(n_levels: Integers, patterns: Booleans, k: int) -> Booleans:
    """Items that are identified for certain, along with the weights."""
    logs, settled = np.log(n_levels), np.zeros(len(n_levels), bool)
    while len(patterns := patterns[(patterns & ~settled).any(axis=1)]):
        # Once a row's settled items tell the classes apart, its other items follow linearly.
        anchored = (patterns & settled) @ logs >= math.log(k) - 1e-9
        largest = patterns[(patterns @ logs).argmax()]
        if anchored.any():
            settled |= patterns[anchored].any(axis=0)
        elif _meets_kruskal(n_levels[largest], k):
            settled |= largest
        else:
            break
    return settled


def _meets_kruskal(n_levels: Integers, k: int) -> bool:
    """Whether the items split into three groups whose ranks sum to 2k + 2."""
    ranks = [1, 1, 1]
    for n in sorted(n_levels.tolist(), reverse=True):
        ranks[0] = min(ranks[0] * n, k)
        ranks.sort()
    return sum(ranks) >= 2 * k + 2


def _gradients(
    point: Sequence[Floats],
    pattern: Booleans,
    free: Booleans,
    free_weights: bool,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Gradients of `count` random combinations of a pattern's cell probabilities.

    Each is the sum over classes of a product over items of u0 + u . p, for random u.
    """
    items = np.flatnonzero(pattern).tolist()
    draws = [rng.standard_normal((count, point[c].shape[1] + 1)) for c in items]
    factors = [u[:, :1] + u[:, 1:] @ point[c].T for c, u in zip(items, draws, strict=True)]
    product = np.prod(factors, axis=0)
    parts = [
        ((product / factor)[:, free[:, c], None] * u[:, None, 1:]).reshape(count, -1)
        for c, u, factor in zip(items, draws, factors, strict=True)
    ]
    rows = np.hstack([*parts, product] if free_weights else parts)
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300))


def _null_space(gram: Floats) -> Floats:
    lengths = np.sqrt(np.diag(gram)) + 1e-150
    values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    return np.asarray(vectors[:, values < _ZERO_EIGENVALUE])
