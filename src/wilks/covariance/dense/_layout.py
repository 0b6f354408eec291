"""The data reduced to what the likelihood needs, for one model or for the two of a test.

Two orthogonal rotations do it. Where the residuals are exchangeable, a subject's rows are turned
so that a few carry its random effects and the rest are independent, which makes large clusters
cheap. Then the subjects of a pattern are turned among themselves; see `_compress`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from wilks._arrays import Floats, Integers, frozen
from wilks.covariance._triangles import triangle
from wilks.covariance.dense._compress import compress, rotations
from wilks.covariance.dense._likelihood import Likelihood
from wilks.covariance.dense._patterns import Bucket, View, buckets, leaders, run_bounds
from wilks.covariance.dense._restricted import mean_can_single_out_a_subject, restricted_information
from wilks.covariance.dense._sampler import PatternSampler
from wilks.covariance.dense._short import LONGEST, Short
from wilks.covariance.fitting._engine import Engine
from wilks.covariance.fitting._geometry import generic_point
from wilks.covariance.fitting._objective import Objective
from wilks.covariance.model._model import Model

MOST_ROWS_PER_SUBJECT = 5_000
MOST_STORED = 400_000_000
# With more columns in the mean, BLAS beats the plain loops of `Short`.
_MOST_SHORT_COLUMNS = 6
# Longer series' kernels would fill the memory, and their quick likelihoods need only Z.
_LONGEST_WITH_KERNELS = 50
# The columns of `Layout.patterns`, as in `_pattern.pxd`.
M, N, WITH_X, STORED, ROW, X, Y, SQUARE, LINKS = range(9)


class Part(NamedTuple):
    """One model's view of the patterns, end to end."""

    groups: Integers
    occasions: Integers
    values: Floats
    kernels: Floats  # (m, m, random parameters) for each pattern, unless `z` is to give them
    z: Floats = np.zeros(0)  # (columns, m) for each pattern, if `has_columns`
    n_random: int = 0
    n_groups: int = 1
    ranks: tuple[int, ...] = ()  # the columns of each random term

    @property
    def has_kernels(self) -> bool:
        return len(self.kernels) > 1 or not self.n_random

    @property
    def n_columns(self) -> int:
        return sum(self.ranks)

    @property
    def pairs(self) -> Integers:
        """The two columns of Z behind each random parameter."""
        return _pairs(self.ranks)


@cache
def _pairs(ranks: tuple[int, ...]) -> Integers:
    firsts = accumulate(ranks, initial=0)
    pairs = [np.transpose(triangle(k)) + first for k, first in zip(ranks, firsts, strict=False)]
    return frozen(np.concatenate([*pairs, np.zeros((1, 2), np.intp)]).copy("C"))


# An extra entry keeps each array from being empty.
_PADDING = Part(np.zeros(1, np.intp), np.zeros(1, np.intp), np.zeros(1), np.zeros(1), np.zeros(1))


class Members(NamedTuple):
    """The subjects behind each pattern, for statistics that need more than sums of squares."""

    table: Integers  # a row for each pattern, as in `_members.pxd`
    loadings: Floats  # (pseudo-subjects, subjects) for each pattern
    shares: Floats  # each subject's part of the squares of the rows that rotated into independence


@dataclass(frozen=True, slots=True, eq=False)
class Layout(Engine):
    patterns: Integers
    width: int
    x: Floats
    y: Floats
    models: Sequence[Model]
    parts: Sequence[Part]
    members: Members | None = None
    # For `resampled`: the pieces, and the order that their patterns are in.
    sources: tuple[Sequence["_Piece"], Integers] | None = None

    def likelihood(self, which: int, p: int, restricted: bool) -> Likelihood:
        model = self.models[which]
        short = model.structure == "independent" and p <= _MOST_SHORT_COLUMNS and self._is_short
        kind = Short if short and self.parts[which].has_kernels else Likelihood
        return kind(self, self.parts[which], model.form.entries(), p, restricted)

    @property
    def _is_short(self) -> bool:
        most = self.patterns.max(axis=0)
        return bool(most[M] <= LONGEST and most[LINKS] == 1)

    def sampler(
        self, truth: Floats, likelihood: Objective, alternative: Objective | None = None
    ) -> PatternSampler:
        return PatternSampler(likelihood, truth, alternative)

    def generic_information(
        self, likelihood: Objective, restricted: bool
    ) -> tuple[Floats, Floats, Floats]:
        model = self.models[0]
        if model.structure == "independent" and model.group is None:
            # The covariance is linear in its parameters, so every point is generic.
            point = model.first_starts[0]
            full = likelihood.evaluate(point, information=True)[-1]
        else:
            point, full = generic_point(model, likelihood)
        study = model.study
        loses = restricted and mean_can_single_out_a_subject(study.design.basis, study.subjects)
        return point, full, restricted_information(self, point, full) if loses else full

    def resampled(self, counts: Integers) -> "Layout":
        """The same patterns, some perhaps empty, with each row's subject counted so many times."""
        assert self.sources is not None
        pieces, order = self.sources
        table, x, y = _packed([piece.resampled(counts) for piece in pieces], self.width)
        patterns = self.patterns.copy()
        patterns[:, :LINKS] = table.T[order]
        return replace(self, patterns=patterns, x=x, y=y, sources=None)

    def for_moments(self) -> "Layout":
        """The same patterns with no mean, and room for `_sampler.set_moments`."""
        patterns = self.patterns.copy()
        patterns[:, [WITH_X, X]] = 0
        patterns[:, STORED], patterns[:, Y] = patterns[:, M], patterns[:, SQUARE]
        return replace(self, patterns=patterns, width=0, y=np.zeros((patterns[:, M] ** 2).sum()))


class _Uncompressed(NamedTuple):
    """What `compress` takes."""

    columns: Floats
    bounds: Integers
    rows: Integers  # a row of each column's subject


class _Piece(NamedTuple):
    """Patterns of equal length."""

    counts: Integers
    m: int
    sizes: Integers
    x: Floats
    y: Floats
    loadings: Floats
    parts: list[Part]
    # Where rows were rotated: for each pattern, how far back its independent rows' pattern lies,
    # and how many of them a subject has. Those patterns have `shares` in their turn.
    back: Any = 0
    free: int = 0
    shares: Floats | None = None
    source: _Uncompressed | None = None

    def resampled(self, counts: Integers) -> "_Piece":
        assert self.source is not None
        columns, bounds, rows = self.source
        own = counts[rows]
        totals = np.add.reduceat(own, bounds[:-1]) * self.counts // (bounds[1:] - bounds[:-1])
        compressed = compress(columns * np.sqrt(own), self.m, bounds, totals)
        return _Piece(totals, self.m, *compressed, self.parts)


def lay_out(
    views: Sequence[View],
    subjects: Integers,
    basis: Floats,
    y: Floats,
    *,
    members: bool = False,
    resamples: bool = False,
) -> Layout:
    """Reduce the response and an orthonormal basis of its mean."""
    columns = np.concatenate([basis.T, y[None]])
    rotatable = all(view.model.form.exchangeable for view in views)
    pieces: list[_Piece] = []
    prefixes = []
    is_long = not rotatable and np.bincount(subjects).max() > _LONGEST_WITH_KERNELS
    for bucket in buckets(subjects, views):
        pieces += _reduce(bucket, views, columns, rotatable, is_long, members, resamples)
        prefixes.append(bucket.prefixes)
    table, packed_x, packed_y = _packed(pieces, basis.shape[1])
    m = table[M]
    # Rotated rows are no longer the first rows of another pattern.
    leader = np.arange(len(m)) if rotatable else leaders(prefixes)
    order, links = np.lexsort([-m, leader]), np.bincount(leader, minlength=len(m))
    parts = [
        _joined([piece.parts[i] for piece in pieces], order, view.model)
        for i, view in enumerate(views)
    ]
    return Layout(
        np.concatenate([table, links[None]]).T.take(order, axis=0),
        basis.shape[1],
        packed_x,
        packed_y,
        [view.model for view in views],
        parts,
        _members(pieces, order) if members else None,
        (pieces, order) if resamples else None,
    )


def _packed(pieces: Sequence[_Piece], width: int) -> tuple[Integers, Floats, Floats]:
    """A row for each column of `Layout.patterns` before `LINKS`; and X and y."""
    m = np.array([piece.m for piece in pieces]).repeat([len(piece.counts) for piece in pieces])
    with_x, stored = np.concatenate([piece.sizes for piece in pieces]).T
    lengths = np.array([m, with_x * m * width, stored * m, m * m])
    n = np.concatenate([piece.counts for piece in pieces])
    return (
        np.array([m, n, with_x, stored, *(lengths.cumsum(axis=1) - lengths)]),
        np.concatenate([*(piece.x for piece in pieces), _PADDING.values]),
        np.concatenate([piece.y for piece in pieces]),
    )


def _members(pieces: Sequence[_Piece], order: Integers) -> Members:
    def each_pattern(values: Sequence[Any]) -> Any:
        pairs = zip(values, pieces, strict=True)
        return np.concatenate([np.broadcast_to(v, len(piece.counts)) for v, piece in pairs])

    subjects = each_pattern([piece.counts * (piece.shares is None) for piece in pieces])
    free, back = each_pattern([p.free for p in pieces]), each_pattern([p.back for p in pieces])
    lengths = np.array(
        [subjects * each_pattern([p.sizes[:, 1] for p in pieces]), subjects * (free > 0)]
    )
    table = [subjects, free, np.arange(len(free)) - back, *(lengths.cumsum(axis=1) - lengths)]
    return Members(
        np.column_stack(table)[order],
        np.concatenate([piece.loadings for piece in pieces]),
        np.concatenate([*(piece.shares for piece in pieces if piece.shares is not None), [0.0]]),
    )


def _joined(parts: Sequence[Part], order: Integers, model: Model) -> Part:
    groups, occasions, values, kernels, z = (
        np.concatenate(own, axis=None) for own in list(zip(*parts, _PADDING, strict=True))[:5]
    )
    sizes = model.n_random, len(model.group_labels), tuple(t.design.rank for t in model.terms)
    return Part(groups[order], occasions, values, kernels, z, *sizes)


def _reduce(
    bucket: Bucket,
    views: Sequence[View],
    columns: Floats,
    rotatable: bool,
    is_long: bool,
    members: bool,
    resamples: bool,
) -> list[_Piece]:
    examples, counts = bucket.examples, bucket.counts
    loadings = [[view.loadings(term, examples) for term in view.model.terms] for view in views]
    n_patterns, m = examples.shape
    groups = [view.groups(examples) for view in views]
    data, ones, pieces = columns[:, bucket.rows], np.ones((n_patterns, m, 1)), []
    back: Any = 0
    free, turn = 0, None
    if rotatable:
        # The span of every model's Z, and of the ones of compound symmetry.
        every_z = [ones, *(z.reshape(n_patterns, m, -1) for model in loadings for z in model)]
        turn = rotations(np.ascontiguousarray(np.concatenate(every_z, axis=2)))
    if turn is not None:
        free = m - turn.shape[2]
        each = turn[bucket.pattern_of] if n_patterns > 1 else turn
        leading = data.transpose(1, 0, 2) @ each
        rest = data - (leading @ each.mT).transpose(1, 0, 2)
        runs = run_bounds(*groups)
        source = None
        if resamples:
            flat = np.array(rest, order="C").reshape(len(rest), -1)
            source = _Uncompressed(flat, bucket.bounds[runs] * m, bucket.rows.ravel())
        pool = _independent_rows(rest, bucket, views, groups, runs, free, members)
        pieces.append(pool._replace(source=source) if resamples else pool)
        if members:
            back = np.arange(n_patterns) + np.arange(len(runs) - 1, 0, -1).repeat(np.diff(runs))
        data, m, ones = leading.transpose(1, 0, 2), turn.shape[2], turn.mT @ ones
        loadings = [
            [(turn.mT @ z.reshape(*z.shape[:2], -1)).reshape(-1, m, *z.shape[2:]) for z in model]
            for model in loadings
        ]
    most_slopes = max(view.model.form.entries().most_slopes + view.model.n_random for view in views)
    n_random = sum(view.model.n_random for view in views)
    if (
        m > MOST_ROWS_PER_SUBJECT
        or m * m * max(n_patterns * (1 + n_random), most_slopes) > MOST_STORED
    ):
        raise ValueError(
            f"{n_patterns:,} different patterns of {m:,} correlated rows are beyond the limits of "
            f"{MOST_ROWS_PER_SUBJECT:,} rows for a subject and {MOST_STORED:,} covariances in "
            "all. Check the subject column, or use random effects with independent residuals."
        )
    parts = []
    for view, own, zs in zip(views, groups, loadings, strict=True):
        occasions = view.occasions(examples[:, :m])
        form = view.model.form
        values = ones if form.exchangeable else form.values[occasions]
        part = Part(own, occasions, values, np.zeros(0))
        if not (is_long and has_columns(view.model)):
            part = part._replace(kernels=_kernels_of(zs, (n_patterns, m, m, view.model.n_random)))
        if zs and not rotatable and has_columns(view.model):
            part = part._replace(z=np.concatenate([z[:, :, 0].mT for z in zs], axis=1))
        parts.append(part)
    by_subject = np.array(data.transpose(0, 2, 1), order="C").reshape(-1, len(bucket.rows))
    source = (
        _Uncompressed(by_subject.copy(), bucket.bounds, bucket.rows[:, 0]) if resamples else None
    )
    compressed = compress(by_subject, m, bucket.bounds, counts, members)
    return [*pieces, _Piece(counts, m, *compressed, parts, back, free, source=source)]


def has_columns(model: Model) -> bool:
    """Whether each term has one level in a subject. Unless rows rotate, a `Part` then keeps Z."""
    return all(term.codes is None for term in model.terms)


def _kernels_of(loadings: Sequence[Floats], shape: tuple[int, int, int, int]) -> Floats:
    """The derivatives of Z G Z' in each G's lower triangle, as (patterns, m, m, parameters)."""
    kernels = np.empty(shape)
    entries = ((z, a, b) for z in loadings for a, b in zip(*triangle(z.shape[3]), strict=True))
    for index, (z, a, b) in enumerate(entries):
        product = z[..., a] @ z[..., b].mT
        kernels[..., index] = product if a == b else product + product.mT
    return kernels


def _independent_rows(
    rest: Floats,
    bucket: Bucket,
    views: Sequence[View],
    groups: list[Integers],
    runs: Integers,
    free: int,
    members: bool,
) -> _Piece:
    """What the rotation leaves, `free` dimensions for each subject, as subjects of one row.

    They make one pattern for each run of patterns in the same groups; `runs` has their bounds.
    """
    bounds, changes = bucket.bounds[runs], runs[:-1]
    counts, zeros = (bounds[1:] - bounds[:-1]) * free, np.zeros(len(changes))
    parts = [
        Part(
            own[changes],
            zeros.astype(np.intp),
            zeros,
            np.zeros(len(changes) * view.model.n_random),
        )
        for view, own in zip(views, groups, strict=True)
    ]
    flat = np.ascontiguousarray(rest).reshape(len(rest), -1)
    compressed = compress(flat, 1, bounds * rest.shape[2], counts)
    if not members:
        return _Piece(counts, 1, *compressed, parts)
    # That has left the response's residuals in its place.
    squares = (flat[-1].reshape(rest.shape[1:]) ** 2).sum(axis=1) + 1e-300
    shares = squares / np.repeat(np.add.reduceat(squares, bounds[:-1]), np.diff(bounds))
    return _Piece(counts, 1, *compressed, parts, shares=shares)
