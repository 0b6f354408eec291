"""Monte Carlo p-values that stop early when they are clearly large (Besag and Clifford, 1991)."""

from collections.abc import Callable

import numpy as np

from wilks._arrays import Floats, Integers
from wilks.inference.laws import reaches

# A p-value that stops at this many hits has a relative standard error of about 16%.
ENOUGH_HITS = 40


def sequential_pvalues(
    statistics: Floats,
    draw: Callable[[Integers, int, int], Floats],
    n_boot: int,
    *,
    most_at_once: int,
    enough_hits: int = ENOUGH_HITS,
    advance: Callable[[int], object] = lambda _: None,
) -> tuple[Floats, Integers]:
    """P-values for many tests, and the replicates that each used.

    `draw(tests, start, stop)` gives those tests' replicates `start` to `stop` - 1, one row for
    each. A test whose hit number h comes at replicate L stops there, with p = h / L; any other has
    p = (1 + hits) / (1 + n_boot). Both are valid, and neither depends on the size of the rounds.
    """
    hits, used = np.zeros(len(statistics), np.int64), np.full(len(statistics), n_boot)
    group = max(most_at_once // (2 * enough_hits), 1)
    for first in range(0, len(statistics), group):
        tests, start = np.arange(first, min(first + group, len(statistics))), 0
        size = len(tests)
        while len(tests) and start < n_boot:
            step = max(min(max(start // 2, 2 * enough_hits), most_at_once // len(tests)), 1)
            stop = min(start + step, n_boot)
            reached = reaches(draw(tests, start, stop), statistics[tests, None])
            running = hits[tests, None] + reached.cumsum(axis=1)
            hits[tests] = np.minimum(running[:, -1], enough_hits)
            done = hits[tests] == enough_hits
            used[tests[done]] = start + 1 + (running[done] >= enough_hits).argmax(axis=1)
            tests, start = tests[~done], stop
        advance(size)
    return np.where(hits == enough_hits, hits / used, (1 + hits) / (1 + n_boot)), used
