"""Fits of a batch at given dispersions."""

from dataclasses import dataclass

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._compiled.threads import Workers
from wilks.counts import _estimate
from wilks.counts._batch import Batch, Groups, from_blocks, new_blocks, to_blocks
from wilks.counts._dispersion import Dispersions
from wilks.counts._glm import ON_BOUNDARY

# Added to each count, only to report a finite fold change where the estimate is infinite.
_PSEUDO_COUNT = 0.125


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Estimates:
    """Arrays over a batch's genes. Those from `wald` on are filled only with contrasts."""

    deviance: Floats  # half of it
    saturated: Floats  # zero unless the log-likelihood was asked for
    status: Floats
    coefficients: Floats  # (p, genes), of the orthonormal design
    wald: Floats
    variances: Floats  # (contrasts, genes)
    influence: Floats  # the largest Cook's distance of a count above its mean, times p
    influential: Integers  # its sample
    cooks: Floats  # (samples, genes), if asked for

    @property
    def loglik(self) -> Floats:
        return self.saturated - self.deviance


def estimate(
    batch: Batch,
    groups: Groups,
    dispersions: Dispersions,
    workers: Workers,
    *,
    p: int | None = None,
    contrasts: Floats | None = None,
    reduced: int = 0,
    added: float = 0.0,
    loglik: bool = False,
    cooks: bool = False,
) -> Estimates:
    """Fit the design's first `p` columns; see `_estimate.estimate`."""
    p = groups.design.shape[1] if p is None else p
    contrasts = np.zeros((0, p)) if contrasts is None else np.array(contrasts, order="C")
    first = _estimate.SUMMARY_SLOTS
    alphas = to_blocks(dispersions.values, dispersions.values if cooks else dispersions.uninflated)
    out = new_blocks(len(batch), first + p + len(contrasts))
    distances = new_blocks(len(batch), len(groups.order) if cooks else 0)
    options = p, reduced, added, loglik, contrasts
    batch.run(_estimate.estimate, groups, options, [alphas, out, distances], workers)
    slots = from_blocks(out, len(batch))
    return Estimates(
        deviance=slots[_estimate.DEVIANCE],
        saturated=slots[_estimate.SATURATED],
        status=slots[_estimate.STATUS],
        coefficients=slots[first : first + p],
        wald=slots[_estimate.WALD],
        variances=slots[first + p :],
        influence=slots[_estimate.INFLUENCE],
        influential=groups.order[slots[_estimate.INFLUENTIAL].astype(np.intp)],
        cooks=from_blocks(distances, len(batch))[np.argsort(groups.order) if cooks else slice(0)],
    )


def log2_contrasts(
    batch: Batch,
    groups: Groups,
    dispersions: Dispersions,
    fitted: Estimates,
    contrasts: Floats,
    workers: Workers,
) -> tuple[Floats, Floats]:
    """The contrasts that `fitted` was given, and their standard errors, (contrasts, genes)."""
    values, variances = contrasts @ fitted.coefficients, fitted.variances.copy()
    if (edge := np.flatnonzero(fitted.status == ON_BOUNDARY)).size:
        fixed = Dispersions("fixed", dispersions.values[edge])
        finite = estimate(
            batch.subset(edge), groups, fixed, workers, contrasts=contrasts, added=_PSEUDO_COUNT
        )
        # A contrast that does not involve the zeros keeps its maximum-likelihood value.
        infinite = variances[:, edge] > 10 * finite.variances
        values[:, edge] = np.where(infinite, contrasts @ finite.coefficients, values[:, edge])
        variances[:, edge] = np.where(infinite, finite.variances, variances[:, edge])
    return values / np.log(2), np.sqrt(variances) / np.log(2)


def fitted_means(batch: Batch, basis: Floats, coefficients: Floats) -> Floats:
    """Shape (genes, samples). Unlike BLAS, einsum rounds each gene alike in any batch."""
    means: Floats = batch.exposures() * np.exp(
        np.minimum(np.einsum("ag,ia->gi", coefficients, basis), 200.0)
    )
    return means
