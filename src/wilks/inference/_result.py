"""What a likelihood-ratio test returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wilks._arrays import Floats
from wilks._text import Displayed, counted, summary
from wilks.inference.laws.tails import binomial_interval, gamma_tail
from wilks.inference.protocol import loglik_beside

_USUAL_LEVEL = 0.05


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
    n_hits
        How many replicates were at least as extreme as the data.
    scale
        For a scaled test, the factor by which the errors' tails inflate the statistic. It is near
        one for normal errors.
    scaled_statistics, scaled_distribution
        The versions of the statistic that such a test rests on, and their row for each replicate.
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
    n_hits: int = 0
    scale: float | None = None
    scaled_statistics: Floats | None = None
    scaled_distribution: Floats | None = None
    seed: int | None = None
    caveats: tuple[str, ...] = ()
    if_rejected: Callable[[], tuple[str, ...]] | None = None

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
        return binomial_interval(self.n_hits, self.n_boot)

    @property
    def pvalue_tail(self) -> float | None:
        """For a simulated interior test, an estimate that can go below the bootstrap's floor.

        It is the tail of a gamma law with the replicates' mean and variance. For a scaled test it
        is the least of the versions' tails, times their number.
        """
        if self.null_distribution is None or self.kind != "interior":
            return None
        if self.scaled_statistics is None or self.scaled_distribution is None:
            return gamma_tail(self.statistic, self.null_distribution)
        tails = list(map(gamma_tail, self.scaled_statistics, self.scaled_distribution.T))
        found = [tail for tail in tails if tail is not None]
        return min(len(tails) * min(found), 1.0) if found else None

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
        if self.if_rejected is not None and self.pvalue <= _USUAL_LEVEL:
            notes += self.if_rejected()
        return (*notes, *self.caveats)

    def __repr__(self) -> str:
        names = [getattr(fit, "name", type(fit).__name__) for fit in (self.null, self.alternative)]
        statistic = f"statistic  {self.statistic:.4f}"
        if abs(self.statistic - self.plain_statistic) > 5e-5:
            statistic += f"  (plain statistic {self.plain_statistic:.4f})"
        law = f"{self.reference}, {self.df} df"
        if self.reference in ("chi-bar", "exact") or (self.scale and self.kind == "boundary"):
            law = self.reference
        if interval := self.pvalue_interval:
            law = f"{self.reference}, {counted(self.n_boot, 'replicate')}; "
            law += f"95% interval {interval[0]:.2g} to {interval[1]:.2g}"
        lines = [statistic, f"p-value    {self.pvalue:.4g}  ({law})"]
        if self.scale is not None:
            lines.insert(
                1, f"scale      {self.scale:.2f}  (1 for normal errors; more for heavy tails)"
            )
        title = f"Likelihood-ratio test: {names[0]} against {names[1]}"
        return summary(title, lines, [self.reason, *self.notes])
