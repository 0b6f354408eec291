"""A layout's patterns as complete series with gaps, where that makes the likelihood quicker."""

from typing import NamedTuple

import numpy as np

from wilks._arrays import Floats, Integers, spans
from wilks.covariance.dense._gapped import LONGEST_ALWAYS_EXPECTED, Gapped
from wilks.covariance.dense._layout import (
    LINKS,
    MOST_ROWS_PER_SUBJECT,
    MOST_STORED,
    ROW,
    STORED,
    WITH_X,
    Layout,
    M,
    N,
    Part,
    has_columns,
)
from wilks.covariance.dense._likelihood import Likelihood

# Below this many operations for an evaluation by pattern, there is nothing to save.
_LEAST_WORK = 2e6
# The counts of operations are rough, so a grid must promise to be this many times as quick.
_LEAST_SAVING = 1.4
# Nearly all their derivatives have rank two, whose information is cheap by pattern.
_OF_RANK_TWO = "diagonal", "unstructured", "csh", "arh1"


class Grid(NamedTuple):
    """A stratum is the subjects that share their group in every model."""

    whole: Layout  # a complete pattern for each stratum, without data
    series: Integers  # a row for each of the patterns, by stratum, as in `_gapped.pxd`
    bounds: Integers  # of each stratum's series
    places: Integers  # of the patterns' rows, among their stratum's visits
    gaps: Integers
    averaged: bool  # whether the average information is the quicker one

    def likelihood(self, which: int, source: Likelihood) -> Gapped:
        entries = self.whole.models[which].form.entries()
        return Gapped(self, self.whole.parts[which], entries, source)


class _Stratum(NamedTuple):
    patterns: Integers
    rows: Integers  # theirs, end to end
    examples: Integers  # a row of each visit
    places: Integers


def grid_of(layout: Layout) -> Grid | None:
    """None unless it saves work, and each pair of visits is seen and has one covariance."""
    timed = [p for p, m in zip(layout.parts, layout.models, strict=True) if not m.form.exchangeable]
    if not timed or not all(map(has_columns, layout.models)):
        return None
    if (by_pattern := _work_by_pattern(layout)) < _LEAST_WORK:
        return None
    strata = _strata(layout, timed[0].occasions)
    shared, expected, average = np.sum([_work_on_grid(layout, own) for own in strata], axis=0)
    if not _LEAST_SAVING * (shared + min(expected, average)) < by_pattern:
        return None
    places, gaps = np.zeros(len(timed[0].occasions), np.intp), []
    for stratum in strata:
        places[stratum.rows] = stratum.places
        sizes = layout.patterns[stratum.patterns, M]
        seen = np.zeros((len(sizes), len(stratum.examples)), np.float32)
        seen[np.arange(len(sizes)).repeat(sizes), stratum.places] = 1
        # The information on a pair that nobody has would be rounding error, and not zero.
        present = seen[layout.patterns[stratum.patterns, N] > 0]
        if not (present.T @ present).all():
            return None
        gaps.append(np.nonzero(seen == 0)[1])
    parts = []
    for which in range(len(layout.parts)):
        if (part := _whole_part(layout, which, strata)) is None:
            return None
        parts.append(part)
    patterns = _whole_patterns(layout, strata)
    y = np.zeros(patterns[:, STORED] @ patterns[:, M])
    return Grid(
        Layout(patterns, layout.width, np.zeros(1), y, layout.models, parts),
        _series(layout, strata),
        np.cumsum([0, *(len(own.patterns) for own in strata)]),
        places,
        np.concatenate([*gaps, [0]]),
        bool(average < expected),
    )


def on_grid(layout: Layout, which: int, source: Likelihood, theta: Floats) -> Gapped | None:
    """The likelihood that follows `source` on a grid, if there is one that serves at `theta`."""
    grid = grid_of(layout)
    gapped = grid and grid.likelihood(which, source)
    return gapped if gapped and gapped.serves(theta) else None


def _strata(layout: Layout, occasions: Integers) -> list[_Stratum]:
    groups = [part.groups for part in layout.parts]
    keys = np.ravel_multi_index(groups, [part.n_groups for part in layout.parts])
    found = []
    for key in np.unique(keys):
        own = np.flatnonzero(keys == key)
        rows = spans(layout.patterns[own, ROW], layout.patterns[own, M])
        _, firsts, places = np.unique(occasions[rows], return_index=True, return_inverse=True)
        found.append(_Stratum(own, rows, rows[firsts], places))
    return found


def _work_by_pattern(layout: Layout) -> float:
    """Of an iteration, in the compiled loops' units, less what it has in common with a grid's."""
    model = max(layout.models, key=lambda own: own.per_group)
    q, m = model.per_group, layout.patterns[layout.patterns[:, LINKS] > 0, M].astype(np.float64)
    information = 2 * q * (m**3).sum() + 2000.0 * q * len(m)
    if model.structure in _OF_RANK_TWO:
        information = min(information, 10.0 * q * q * len(layout.patterns))
    return float(m**2 @ (3 * m + 400) + 10_000 * len(m) + information)


def _work_on_grid(layout: Layout, stratum: _Stratum) -> tuple[float, float, float]:
    """The same: without the information, of the expected one, and of the average one."""
    q, m, p = max(own.per_group for own in layout.models), len(stratum.examples), layout.width
    own, with_x, stored = layout.patterns[stratum.patterns][:, [M, WITH_X, STORED]].T.astype(float)
    gaps, values = m - own, stored.sum() * m
    if m > MOST_ROWS_PER_SUBJECT or values * (p + 1) + m * gaps.sum() > MOST_STORED / 4:
        return np.inf, np.inf, np.inf
    padding = 4 * p * (m + p) * (values - with_x @ own)
    shared = m * m * (3.0 * m + 400) + 10 * m * gaps @ (gaps + stored * (p + 1)) + padding
    shared += 3000 * len(gaps)
    expected = q * (10.0 * m**3 + (500 + 4 * gaps**3).sum())
    may_average = m > LONGEST_ALWAYS_EXPECTED and q * values < MOST_STORED / 4
    return shared, expected, q * values * (2 * m + q) if may_average else np.inf


def _whole_patterns(layout: Layout, strata: list[_Stratum]) -> Integers:
    m = np.array([len(own.examples) for own in strata])
    n, stored = np.array([layout.patterns[s.patterns][:, [N, STORED]].sum(0) for s in strata]).T
    lengths = np.array([m, stored * m * layout.width, stored * m, m * m])
    offsets = lengths.cumsum(axis=1) - lengths
    return np.column_stack([m, n, stored, stored, *offsets, np.ones_like(m)])


def _series(layout: Layout, strata: list[_Stratum]) -> Integers:
    patterns = np.concatenate([own.patterns for own in strata])
    m = np.repeat([len(own.examples) for own in strata], [len(own.patterns) for own in strata])
    gaps = m - layout.patterns[patterns, M]
    stored = [layout.patterns[own.patterns, STORED] for own in strata]
    slots = np.concatenate([own.cumsum() - own for own in stored])
    lengths = np.array([gaps, gaps * m, gaps * gaps])
    return np.column_stack([patterns, slots, gaps, *(lengths.cumsum(axis=1) - lengths)])


def _whole_part(layout: Layout, which: int, strata: list[_Stratum]) -> Part | None:
    """None if the model tells apart two rows at the same visit."""
    part, model = layout.parts[which], layout.models[which]
    z, occasions = _z_by_row(layout, part, part.n_columns), []
    for stratum in strata:
        m, examples = len(stratum.examples), stratum.examples[stratum.places]
        same_time = np.array_equal(part.occasions[examples], part.occasions[stratum.rows])
        if not (same_time or model.form.exchangeable):
            return None
        if not np.allclose(z[examples], z[stratum.rows], 1e-13, 1e-13):
            return None
        occasions.append(
            np.arange(m) if model.form.exchangeable else part.occasions[stratum.examples]
        )
    return part._replace(
        groups=part.groups[[own.patterns[0] for own in strata]],
        occasions=np.concatenate(occasions),
        values=part.values[np.concatenate([own.examples for own in strata])],
        kernels=np.zeros(1),
        z=np.concatenate([*(z[own.examples].T.ravel() for own in strata), [0.0]]),
    )


def _z_by_row(layout: Layout, part: Part, k: int) -> Floats:
    firsts, m = layout.patterns[np.argsort(layout.patterns[:, ROW])][:, [ROW, M]].T
    starts = np.arange(m.sum()) + (firsts * (k - 1)).repeat(m)
    return np.asarray(part.z[starts[:, None] + np.outer(m.repeat(m), np.arange(k))])
