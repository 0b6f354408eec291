"""Fits of a batch at given dispersions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from wilks._arrays import Booleans, Floats, Integers
from wilks._design.blocks import Blocks
from wilks.counts.dispersion._by_gene import Dispersions
from wilks.counts.kernels import _empty
from wilks.counts.kernels import _fitting as _estimate
from wilks.counts.kernels._batch import Batch, Groups, from_blocks, new_blocks, new_table, to_blocks
from wilks.counts.kernels._glm import LARGEST_LOG, NOT_CONVERGED, ON_BOUNDARY
from wilks.counts.kernels._twins import NO_TWINS
from wilks.counts.kernels._workers import GeneWorkers
from wilks.counts.subjects import _fitting as _with_subjects
from wilks.counts.subjects._glm import lay_out
from wilks.counts.subjects._variances import Variances

# Added to each count, only to report a finite fold change where the estimate is infinite.
_PSEUDO_COUNT = 0.125
_FEW_SAMPLES = 16


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Estimates:
    """Arrays over a batch's genes. Those from `wald` on are filled only with contrasts."""

    deviance: Floats  # half of it
    saturated: Floats  # zero unless the log-likelihood was asked for
    status: Floats
    live_samples: Floats  # those outside empty groups
    live_rank: Floats  # of the fitted columns, on those samples
    spare_rank: Floats  # what the design's other columns add to it
    coefficients: Floats  # (p, genes), of the orthonormal design
    wald: Floats
    variances: Floats  # (contrasts, genes)
    influence: Floats  # the largest Cook's distance of a count above its mean, times p
    influential: Integers  # its sample
    cooks: Floats  # (samples, genes), if asked for

    @property
    def loglik(self) -> Floats:
        return self.saturated - self.deviance

    @property
    def residual_df(self) -> Floats:
        return self.live_samples - self.live_rank

    @property
    def failed(self) -> Booleans:
        return np.asarray(self.status == NOT_CONVERGED)


def estimate(
    batch: Batch,
    groups: Groups,
    dispersions: Dispersions,
    workers: GeneWorkers,
    *,
    p: int | None = None,
    contrasts: Floats | None = None,
    reduced: int = 0,
    added: float = 0.0,
    loglik: bool = False,
    cooks: bool = False,
) -> Estimates:
    """Fit the design's first `p` columns; see `_estimate.estimate`."""
    p = groups.width if p is None else p
    contrasts = groups.as_rows(np.zeros((0, p)) if contrasts is None else contrasts)
    first = _estimate.SUMMARY_ROWS
    alphas = dispersions.values, dispersions.values if cooks else dispersions.uninflated
    twins = NO_TWINS if isinstance(dispersions, Variances) else batch.twins
    twins = twins if all(map(twins.share, alphas)) else NO_TWINS
    out, genes = new_table(len(batch), first + p + len(contrasts)), len(batch)
    batch, given = batch.subset(twins.examples), [alpha[twins.examples] for alpha in alphas]
    distances = new_blocks(len(batch), len(groups.order) if cooks else 0)
    options = p, reduced, added, loglik, contrasts, out
    if isinstance(dispersions, Variances):
        layout = lay_out(dispersions.subjects, groups)
        given.append(dispersions.between.values)
        arrays = [to_blocks(*given), distances, new_blocks(len(batch), 0)]
        batch.run(_with_subjects.estimate, groups, (layout, *options), arrays, workers)
    else:
        # Influence is not judged on counts that have been added to.
        arrays = [to_blocks(*given[: 1 if added else 2]), distances]
        leading = min(p, reduced or p)
        batch.run(_estimate.estimate, groups, options, arrays, workers, leading=leading)
    rows, distances = out[:, :genes], from_blocks(distances, len(batch))[:, twins.kinds]
    for row in rows if twins.exist else ():
        row[:] = twins.spread(row)
    status, live = rows[_estimate.STATUS], rows[_estimate.LIVE_SAMPLES]
    return Estimates(
        deviance=rows[_estimate.DEVIANCE],
        saturated=rows[_estimate.SATURATED],
        status=np.where(live < len(groups.order), np.maximum(status, ON_BOUNDARY), status),
        live_samples=live,
        live_rank=rows[_estimate.LIVE_RANK],
        spare_rank=rows[_estimate.SPARE_RANK],
        coefficients=rows[first : first + p],
        wald=rows[_estimate.WALD],
        variances=rows[first + p :],
        influence=rows[_estimate.INFLUENCE],
        influential=groups.order[rows[_estimate.INFLUENTIAL].astype(np.intp)],
        cooks=distances[np.argsort(groups.order) if cooks else slice(0)],
    )


def subject_effects(
    batch: Batch, groups: Groups, variances: Variances, workers: GeneWorkers
) -> Floats:
    """Each subject's likeliest effect on the log mean, shape (subjects, genes)."""
    p = groups.design.shape[1]
    out = new_table(len(batch), _estimate.SUMMARY_ROWS + p)
    arrays = [to_blocks(variances.values, variances.values, variances.between.values)]
    arrays += [new_blocks(len(batch), count) for count in (0, variances.n_subjects)]
    options = lay_out(variances.subjects, groups), p, 0, 0.0, False, np.zeros((0, p)), out
    batch.run(_with_subjects.estimate, groups, options, arrays, workers)
    return from_blocks(arrays[-1], len(batch))


def lacks_dispersion(dispersions: Dispersions, fitted: Estimates) -> Booleans:
    """The genes that must find their own dispersion, but whose empty groups leave no residual."""
    return (fitted.residual_df < 1) & dispersions.is_own


def _describe_empty(
    batch: Batch, groups: Groups, contrasts: Floats, n_groups: int, workers: GeneWorkers
) -> list[Floats]:
    examples, kinds = _by_pattern(batch, groups)
    batch = batch.subset(examples)
    arrays = [new_blocks(len(batch), slots) for slots in (n_groups, len(contrasts))]
    batch.run(_empty.describe_empty, groups, [groups.as_rows(contrasts)], arrays, workers)
    return [from_blocks(array, len(batch))[:, kinds] for array in arrays]


def _by_pattern(batch: Batch, groups: Groups) -> tuple[Any, Any]:
    """A gene for each pattern of groups without reads, and each gene's pattern.

    Only where samples are few, so that many genes share one.
    """
    if len(groups.order) > _FEW_SAMPLES or batch.omitted is not None:
        return slice(None), slice(None)
    marks = np.empty(len(groups.order), np.int64)
    marks[groups.order] = 1 << np.repeat(np.arange(len(groups.design)), np.diff(groups.bounds))
    patterns = np.bitwise_or.reduce((batch.table.take(batch.rows).T > 0) * marks[:, None])
    return np.unique(patterns, return_index=True, return_inverse=True)[1:]


def _count_empty_levels(batch: Batch, groups: Groups, genes: Integers) -> Integers:
    assert groups.levels is not None
    levels = np.repeat(groups.levels, np.diff(groups.bounds))
    members = sparse.csr_array((np.ones(len(levels)), (levels, groups.order)))
    spans = batch.table.spans(len(genes), len(levels))
    totals = (members @ batch.table.take(batch.rows[genes[span]]).T for span in spans)
    return np.concatenate([np.count_nonzero(each == 0, axis=0) for each in totals])


def log2_contrasts(
    batch: Batch,
    groups: Groups,
    dispersions: Dispersions,
    fitted: Estimates,
    contrasts: Floats,
    workers: GeneWorkers,
    reduced: int = 0,
) -> tuple[Floats, Floats]:
    """The contrasts that `fitted` was given, and their standard errors, (contrasts, genes).

    An infinite one is shown as finite, and one that not even a sign is known of as NaN.
    """
    weights: Any = sparse.csr_array(contrasts) if groups.absorbed else contrasts
    values, variances = weights @ fitted.coefficients, fitted.variances.copy()
    if (edge := np.flatnonzero(fitted.status == ON_BOUNDARY)).size:
        if groups.absorbed:  # Genes that `_edges` cannot settle are slow, so they go together.
            lost = groups.width - fitted.live_rank[edge] - _count_empty_levels(batch, groups, edge)
            edge = edge[np.argsort(lost > 1, kind="stable")]
        _, kinds = _describe_empty(batch.subset(edge), groups, contrasts, 0, workers)
        far = (kinds == _empty.INFINITE).any(axis=0) | (fitted.wald[edge] < 0)
        if (genes := edge[far]).size:
            some, fixed = batch.subset(genes), dispersions.fixed_at(genes)
            finite = estimate(
                some,
                groups,
                fixed,
                workers,
                contrasts=contrasts,
                reduced=reduced,
                added=_PSEUDO_COUNT,
            )
            # Rates that were still falling when the fit stopped show as huge variances.
            falling = (fitted.wald[genes] < 0) & (variances[:, genes] > 10 * finite.variances)
            infinite = (kinds[:, far] == _empty.INFINITE) | falling
            values[:, genes] = np.where(infinite, weights @ finite.coefficients, values[:, genes])
            variances[:, genes] = np.where(infinite, finite.variances, variances[:, genes])
        rows, columns = np.nonzero(kinds == _empty.UNDETERMINED)
        values[rows, edge[columns]] = variances[rows, edge[columns]] = np.nan
    values[:, fitted.failed] = np.nan
    variances[:, fitted.failed | lacks_dispersion(dispersions, fitted)] = np.nan
    return values / np.log(2), np.sqrt(variances) / np.log(2)


@dataclass(frozen=True, slots=True, eq=False)
class Rates:
    """Each gene's fitted mean for each unit of exposure."""

    basis: Floats  # the dense columns
    blocks: Blocks | None
    coefficients: Floats
    live: Booleans  # (patterns, samples); the first has no empty group
    patterns: Integers  # of each gene

    def of(self, genes: Integers | slice) -> Floats:
        """Shape (genes, samples). Unlike BLAS, einsum rounds each gene alike in any batch."""
        coefficients, blocks = self.coefficients[:, genes], self.blocks
        logs = np.einsum("ag,ia->gi", coefficients[len(blocks or ()) :], self.basis)
        if blocks is not None:
            logs += coefficients[blocks.codes].T * blocks.heights
        return np.asarray(np.exp(np.minimum(logs, LARGEST_LOG)) * self.live[self.patterns[genes]])


def live_groups(
    batch: Batch, groups: Groups, p: int, live_samples: Floats, workers: GeneWorkers
) -> Floats:
    """Shape (groups, genes): zero where a fit of the first `p` columns leaves a group empty."""
    live = np.ones((len(groups.design), len(batch)))
    if (edge := np.flatnonzero(live_samples < len(groups.order))).size:
        leading = groups.leading(p)
        found = _describe_empty(batch.subset(edge), leading, np.zeros((0, p)), len(live), workers)
        live[:, edge] = found[0]
    return live


def fitted_rates(batch: Batch, groups: Groups, fitted: Estimates, workers: GeneWorkers) -> Rates:
    """The rates of a fit of the whole design, which are exactly zero in empty groups."""
    n_groups, p = len(groups.design), groups.width
    membership = np.repeat(np.arange(n_groups), np.diff(groups.bounds))[np.argsort(groups.order)]
    edge = np.flatnonzero(fitted.live_samples < len(membership))
    live, patterns = np.ones((len(edge) + 1, n_groups), bool), np.zeros(len(batch), np.int64)
    if edge.size:
        found, _ = _describe_empty(batch.subset(edge), groups, np.zeros((0, p)), n_groups, workers)
        live[1:], patterns[edge] = found.T, np.arange(1, len(live))
    blocks = (
        None
        if groups.levels is None
        else Blocks(groups.levels[membership], np.ones(len(membership)))
    )
    return Rates(
        groups.design[membership], blocks, fitted.coefficients, live[:, membership], patterns
    )
