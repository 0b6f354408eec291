"""Each gene's dispersion: shared across genes, its own likeliest, or given."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wilks._arguments import choice
from wilks._arrays import Floats
from wilks._design.labels import by_label
from wilks._text import counted
from wilks.counts.data._arrangement import as_floats, as_series
from wilks.counts.data._experiment import Experiment
from wilks.counts.dispersion._prior import Prior, fit_prior, weigh
from wilks.counts.kernels import _profile
from wilks.counts.kernels._batch import Batch, Groups, empty_blocks, from_blocks, new_blocks
from wilks.counts.kernels._fitting import best_dispersions
from wilks.counts.kernels._twins import NO_TWINS, Twins
from wilks.counts.kernels._workers import GeneWorkers

METHODS = ("shared", "cox-reid", "ml")
# Sharing needs this many genes with ten reads or more.
FEWEST_TO_SHARE = 50
_LARGEST = 1e8


@dataclass(frozen=True, slots=True, eq=False)
class Posterior:
    """What is known about each gene's log dispersion."""

    prior: Prior
    profiles: Floats  # as blocks, of the twins' examples
    priors: Floats  # likewise
    sd: Floats
    twins: Twins


@dataclass(frozen=True, slots=True, eq=False)
class Dispersions:
    """A value for each gene of a batch, and how they were found."""

    method: str  # one of METHODS, or "fixed"
    values: Floats
    posterior: Posterior | None = None

    @property
    def is_own(self) -> bool:
        """Whether each gene's value rests on its own counts alone."""
        return self.method in ("cox-reid", "ml")

    @property
    def trend(self) -> Floats | None:
        """The centre of each gene's prior, if dispersions are shared."""
        if self.posterior is None:
            return None
        centres = self.posterior.twins.spread(np.exp(self.posterior.priors[:, 0]).ravel())
        return centres[: len(self.values)]

    @property
    def uninflated(self) -> Floats:
        """Values for judging a wild count, which raises any estimate that includes it."""
        if (trend := self.trend) is not None:
            lower: Floats = np.minimum(self.values, trend)
            return lower
        return self.values if self.method == "fixed" else 0.25 * self.values

    def fixed_at(self, which: Any) -> "Dispersions":
        """The values of the genes `which`, taken as known."""
        return Dispersions("fixed", self.values[which])

    def again(
        self, batch: Batch, which: Any, groups: Groups, workers: GeneWorkers
    ) -> "Dispersions":
        """The same treatment of other counts, or another design, for the genes `which`."""
        if self.method == "fixed":
            return self.fixed_at(which)
        prior = None if self.posterior is None else self.posterior.prior
        return estimate_dispersions(batch, groups, self.method, workers, prior)


def estimate_dispersions(
    batch: Batch, groups: Groups, method: str, workers: GeneWorkers, prior: Prior | None = None
) -> Dispersions:
    """Estimate under the whole design. Shared ones fit their prior, unless it is given."""
    twins = batch.twins
    examples = batch.subset(twins.examples)
    if method != "shared":
        out = new_blocks(len(examples), 1)
        options = groups.width, method == "cox-reid"
        examples.run(best_dispersions, groups, options, [out], workers)
        return Dispersions(method, twins.spread(from_blocks(out, len(examples))[0]))
    profiles = empty_blocks(len(examples), _profile.PROFILE_SLOTS)
    examples.run(_profile.trace_profiles, groups.in_runs(batch.factors), (), [profiles], workers)
    return share_profiles(profiles, batch.log_means, workers, prior, twins)


def share_profiles(
    profiles: Floats,
    log_means: Floats,
    workers: GeneWorkers,
    prior: Prior | None = None,
    twins: Twins = NO_TWINS,
) -> Dispersions:
    """Combine each gene's profile with the prior, which is fitted unless it is given."""
    prior = prior or fit_prior(profiles, log_means, twins, workers)
    priors = prior.blocks(places := prior.places(log_means[twins.examples]))
    weighed = weigh(profiles, priors, len(places), workers)
    posterior = Posterior(prior, profiles, priors, twins.spread(weighed[_profile.SD]), twins)
    return Dispersions("shared", twins.spread(np.exp(weighed[_profile.MEAN])), posterior)


def read_dispersion(dispersion: Any, experiment: Experiment) -> str | Dispersions:
    """The method to use, or the given values of the active genes."""
    if isinstance(dispersion, str):
        method = choice("dispersion", dispersion, METHODS)
        few = np.count_nonzero(experiment.totals >= 10) < FEWEST_TO_SHARE
        return "cox-reid" if method == "shared" and few else method
    arrangement = experiment.arrangement
    genes = arrangement.genes
    dispersion = as_series(dispersion)
    if isinstance(dispersion, pd.Series) and arrangement.needs_matching(dispersion.index):
        # Genes without a count need no entry.
        values = as_floats(
            by_label(dispersion, genes[experiment.active], "dispersion"), "dispersion"
        )
    else:
        values = as_floats(dispersion, "dispersion")
        if values.shape == (len(arrangement.listed_genes),):
            values = values[arrangement.gene_positions]
        if values.shape not in ((), (len(genes),)):
            raise ValueError(
                f"dispersion has shape {values.shape}. Give one value, or one for each of the "
                f"{counted(len(genes), 'gene')}."
            )
        values = np.broadcast_to(values, len(genes))[experiment.active]
    if (bad := np.flatnonzero(~((values >= 0) & (values <= _LARGEST)))).size:
        gene = genes[experiment.active[bad[:1]]].tolist()[0]
        raise ValueError(
            f"The dispersion of gene {gene!r} is {values[bad[0]]}. Give every gene that has a "
            f"count a value from 0 to {_LARGEST:g}."
        )
    return Dispersions("fixed", values)
