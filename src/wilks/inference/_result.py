"""What a likelihood-ratio test returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wilks._arrays import Floats
from wilks._text import Displayed, counted, summary
from wilks.inference.laws import binomial_interval, count_hits, gamma_tail
from wilks.inference.protocol import loglik_beside


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class LikelihoodRatioTest(Displayed):
    """A test of `null` against `alternative`.

    Attributes
    ----------
    reference, reason
        The null law that gave `pvalue`, and why it applies.
    kind
        How the null sits in the alternative; see `Relation`.
    df
        The difference in the number of parameters.
    null_distribution
        The simulated statistics, if any; NaN marks a failed refit.
    seed
        Pass it as `rng` to repeat the simulation.
    """

    statistic: float
    pvalue: float
    reference: str
    df: int
    reason: str
    kind: str
    null: Any
    alternative: Any
    null_distribution: Floats | None = None
    seed: int | None = None
    caveats: tuple[str, ...] = ()

    @property
    def plain_statistic(self) -> float:
        """Twice the gap between the two fits' log-likelihoods."""
        return max(2.0 * float(loglik_beside(self.alternative, self.null) - self.null.loglik), 0.0)

    @property
    def n_boot(self) -> int:
        """The number of simulated replicates."""
        return 0 if self.null_distribution is None else len(self.null_distribution)

    @property
    def n_failed(self) -> int:
        """Replicates that could not be refitted. They count as reaching the statistic."""
        return 0 if self.null_distribution is None else int(np.isnan(self.null_distribution).sum())

    @property
    def pvalue_interval(self) -> tuple[float, float] | None:
        """A 95% interval for the p-value that endless replicates would give."""
        if self.null_distribution is None:
            return None
        return binomial_interval(count_hits(self.statistic, self.null_distribution), self.n_boot)

    @property
    def pvalue_tail(self) -> float | None:
        """For a simulated interior test, an estimate that can go below the bootstrap's floor.

        It is the tail of a gamma law with the replicates' mean and variance.
        """
        if self.null_distribution is None or self.kind != "interior":
            return None
        return gamma_tail(self.statistic, self.null_distribution)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know before trusting the p-value."""
        notes = []
        if self.n_boot and self.pvalue == 1 / (1 + self.n_boot):
            notes.append(
                f"No replicate reached the statistic, so the p-value is at its floor of "
                f"1/{self.n_boot + 1:,} and may be far smaller. Raise n_boot to lower the floor."
                + (
                    ""
                    if self.pvalue_tail is None
                    else f" pvalue_tail estimates it at {self.pvalue_tail:.2g}."
                )
            )
        if self.n_failed:
            notes.append(
                f"The refit failed in {counted(self.n_failed, 'replicate')}. They count as "
                "reaching the statistic, so the p-value errs high."
            )
        return (*notes, *self.caveats)

    def __repr__(self) -> str:
        names = [getattr(fit, "name", type(fit).__name__) for fit in (self.null, self.alternative)]
        statistic = f"statistic  {self.statistic:.4f}"
        if abs(self.statistic - self.plain_statistic) > 5e-5:
            statistic += f"  (plain statistic {self.plain_statistic:.4f})"
        law = f"{self.reference}, {self.df} df"
        if self.reference in ("chi-bar", "exact"):
            law = self.reference
        if interval := self.pvalue_interval:
            law = f"{self.reference}, {counted(self.n_boot, 'replicate')}; "
            law += f"95% interval {interval[0]:.2g} to {interval[1]:.2g}"
        return summary(
            f"Likelihood-ratio test: {names[0]} against {names[1]}",
            [statistic, f"p-value    {self.pvalue:.4g}  ({law})"],
            [self.reason, *self.notes],
        )
