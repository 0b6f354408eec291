"""A linear hypothesis about every gene, and its statistics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from wilks._arrays import Booleans, Floats
from wilks._design import Contrast, Design, contains, dropped_contrast
from wilks._design.blocks import blocks_of, dropped_within
from wilks._design.contrasts import labelled
from wilks._design.spaces import TOLERANCE, complete, orthonormalise
from wilks.counts._estimates import Estimates, estimate
from wilks.counts.dispersion._by_gene import Dispersions
from wilks.counts.kernels._batch import Batch, Groups, from_blocks, group_samples, new_blocks
from wilks.counts.kernels._groups import require_few_coefficients
from wilks.counts.kernels._profile import integrate_tests
from wilks.counts.kernels._workers import GeneWorkers
from wilks.counts.subjects._variances import Variances


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Statistics:
    """The two fits of a batch, and the statistic of each gene."""

    full: Estimates
    reduced: Estimates
    reduced_dispersions: Dispersions
    values: Floats

    @property
    def df(self) -> Floats:
        """Samples that even the reduced fit sends to zero say nothing about the hypothesis."""
        return self.reduced.spare_rank

    @property
    def failed(self) -> Booleans:
        return self.full.failed | self.reduced.failed

    def pvalues(self, residual_df: Floats | None = None) -> Floats:
        """From the chi-square, which takes the dispersions as known, or else from the F law."""
        df = np.maximum(self.df, 1)
        if residual_df is None:
            return chdtrc(df, self.values)
        return np.asarray(fdtrc(df, np.maximum(residual_df, 1), self.values / df), np.float64)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Hypothesis:
    """The full design in an orthonormal basis whose first `reduced` columns span the null's."""

    matrix: Floats  # in the caller's columns
    basis: Floats
    groups: Groups
    reduced: int
    contrasts: Floats  # the fold changes to report, as weights on the basis
    labels: tuple[str, ...]
    by_wald: bool

    @property
    def df(self) -> int:
        return len(self.basis.T) - self.reduced

    @property
    def reduced_groups(self) -> Groups:
        return self.groups.leading(self.reduced)

    def statistics(
        self, batch: Batch, dispersions: Dispersions, workers: GeneWorkers
    ) -> Statistics:
        """Fit both models. They share each gene's dispersion, unless it is maximised in each."""
        own = dispersions.method == "ml"
        full = estimate(
            batch,
            self.groups,
            dispersions,
            workers,
            contrasts=self.contrasts,
            reduced=self.reduced,
            loglik=own,
        )
        if own:
            dispersions = dispersions.again(batch, slice(None), self.reduced_groups, workers)
        reduced = estimate(batch, self.groups, dispersions, workers, p=self.reduced, loglik=own)
        gain = (reduced.deviance - full.deviance) + (full.saturated - reduced.saturated)
        values = 2.0 * np.maximum(gain, 0.0)
        if self.by_wald:
            infinite = (full.wald < 0) | (full.live_samples < reduced.live_samples)
            values = np.where(infinite, values, full.wald)
        return Statistics(
            full=full, reduced=reduced, reduced_dispersions=dispersions, values=values
        )

    def integrated(self, batch: Batch, dispersions: Dispersions, workers: GeneWorkers) -> Floats:
        """P-values averaged over each gene's posterior for its dispersion."""
        if isinstance(dispersions, Variances):
            return dispersions.pvalues(batch, self.groups, self.reduced, self.by_wald, workers)
        posterior = dispersions.posterior
        assert posterior is not None
        batch = batch.subset(posterior.twins.examples)
        arrays = posterior.profiles, posterior.priors, new_blocks(len(batch), 1)
        groups, options = self.groups.in_runs(batch.factors), (self.reduced, self.by_wald)
        batch.run(integrate_tests, groups, options, arrays, workers, leading=self.reduced)
        return posterior.twins.spread(from_blocks(arrays[-1], len(batch))[0])


def form_hypothesis(
    design: Design, tested: Contrast, reported: Contrast | None = None, *, by_wald: bool = False
) -> Hypothesis:
    """The hypothesis that the `tested` contrasts are zero."""
    directions, _ = orthonormalise((tested.rows @ design.inverse_triangle).T)
    reported = reported or tested
    contrasts = reported.rows @ design.inverse_triangle
    if not contains(directions, orthonormalise(contrasts.T)[0]):
        raise ValueError(
            "The contrast is not among the differences between the full and reduced designs. "
            "Give just one of reduced and contrast."
        )
    blocks = blocks_of(design)
    if blocks is not None and np.abs(directions[: len(blocks)]).max() > TOLERANCE:
        blocks = None
        require_few_coefficients(design.rank, "The test compares the blocking factor's own levels")
    first = len(blocks or ())
    rotation = np.column_stack([complete(directions[first:]), directions[first:]])
    basis = np.column_stack([design.basis[:, :first], design.basis[:, first:] @ rotation])
    return Hypothesis(
        matrix=design.matrix,
        basis=basis,
        groups=group_samples(design.matrix, basis, blocks),
        reduced=design.rank - directions.shape[1],
        contrasts=np.column_stack(
            [np.zeros((len(contrasts), first)), contrasts[:, first:] @ rotation]
        ),
        labels=reported.labels,
        by_wald=by_wald,
    )


def difference(full: Design, reduced: Design) -> Contrast:
    """What the full design has beyond the reduced one. Raises unless it has something."""
    if (rows := dropped_within(full, reduced)) is not None:
        return labelled(rows, full)
    names: dict[str, Any] = {"full": repr(full.label), "reduced": repr(reduced.label)}
    if not contains(full.basis, reduced.basis):
        if contains(reduced.basis, full.basis):
            problem = "The designs are swapped: {full} is nested in {reduced}. Exchange them."
        else:
            problem = (
                "The reduced design {reduced} is not nested in the full design {full}. Add its "
                "terms to the full design, or rank the two fits with wilks.compare."
            )
        raise ValueError(problem.format(**names))
    if full.rank == reduced.rank:
        problem = "There is nothing to test: {full} and {reduced} are the same model".format(
            **names
        )
        if aliases := full.describe_aliases():
            raise ValueError(
                f"{problem}, because {'; '.join(aliases)}. These samples cannot tell the "
                "confounded effects apart."
            )
        raise ValueError(f"{problem}. Leave the term of interest out of the reduced design.")
    require_few_coefficients(full.rank, "The reduced design lacks the blocking factor")
    return labelled(dropped_contrast(full.matrix, reduced.basis), full)
