"""Each gene's dispersion and subject variance, both shared across genes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wilks._arrays import Floats, Integers
from wilks.counts.dispersion._by_gene import Dispersions, share_profiles
from wilks.counts.kernels._batch import Batch, Groups, from_blocks, new_blocks, to_blocks
from wilks.counts.kernels._profile import PROFILE_SLOTS
from wilks.counts.kernels._workers import GeneWorkers
from wilks.counts.subjects import _lines
from wilks.counts.subjects._glm import lay_out

# With this variance subjects are as good as free, and yet one without reads has a finite effect.
_LOOSE = 4.0


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Variances(Dispersions):
    """Dispersions within subjects, and the variances between them."""

    between: Dispersions
    subjects: Integers  # of each row
    crossings: Floats | None = None  # as blocks: where the two posteriors' lines meet

    @property
    def n_subjects(self) -> int:
        return int(self.subjects.max()) + 1

    def fixed_at(self, which: Any) -> "Variances":
        between = self.between.fixed_at(which)
        return Variances("fixed", self.values[which], between=between, subjects=self.subjects)

    def again(self, batch: Batch, which: Any, groups: Groups, workers: GeneWorkers) -> "Variances":
        if self.method == "fixed":
            return self.fixed_at(which)
        return estimate_variances(batch, groups, self.subjects, workers, self)

    def pvalues(
        self, batch: Batch, groups: Groups, reduced: int, by_wald: bool, workers: GeneWorkers
    ) -> Floats:
        """For dropping the columns from `reduced` on, averaged over both posteriors."""
        assert self.crossings is not None
        arrays = [self.crossings]
        for posterior in self.posterior, self.between.posterior:
            assert posterior is not None
            arrays += [posterior.profiles, posterior.priors]
        arrays.append(new_blocks(len(batch), 1))
        options = lay_out(self.subjects, groups), reduced, by_wald
        extra = _lines.TEST_SLOTS
        batch.run(_lines.integrate_tests, groups, options, arrays, workers, extra=extra)
        return from_blocks(arrays[-1], len(batch)).ravel()


def estimate_variances(
    batch: Batch,
    groups: Groups,
    subjects: Integers,
    workers: GeneWorkers,
    known: Variances | None = None,
) -> Variances:
    """The dispersion from differences within subjects, the variance at that, and then it again.

    The priors are fitted, unless they are those of `known`.
    """
    ones, layout = np.ones(len(batch)), lay_out(subjects, groups)

    def along(line: int, crossings: Floats, windows: Floats | None = None) -> Dispersions:
        profiles = new_blocks(len(batch), PROFILE_SLOTS) if windows is None else windows
        options, arrays = (layout, line, windows is None), [crossings, profiles]
        batch.run(_lines.trace_lines, groups, options, arrays, workers)
        posterior = None if known is None else (known, known.between)[line].posterior
        prior = None if posterior is None else posterior.prior
        return share_profiles(profiles, batch.log_means, workers, prior)

    first = along(_lines.DISPERSION_LINE, to_blocks(ones, _LOOSE * ones, 0 * ones))
    assert first.posterior is not None
    between = along(_lines.VARIANCE_LINE, to_blocks(first.values, ones, ones))
    crossings = to_blocks(first.values, between.values, np.mean(1 / np.bincount(subjects)) * ones)
    within = along(_lines.DISPERSION_LINE, crossings, first.posterior.profiles)
    return Variances(
        "shared",
        within.values,
        within.posterior,
        between=between,
        subjects=subjects,
        crossings=crossings,
    )
