"""A negative binomial model fitted to every gene."""

import hashlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wilks._arguments import Seed, seed_from
from wilks._arrays import Floats, frozen, spread_picks
from wilks._design import Design, read_contrast
from wilks._design.labels import find_label
from wilks._design.matrix import from_columns
from wilks._text import Displayed, counted, listed, summary
from wilks.counts._estimates import (
    Estimates,
    estimate,
    fitted_rates,
    lacks_dispersion,
    log2_contrasts,
)
from wilks.counts._result import CountTest
from wilks.counts._simulate import draw_table
from wilks.counts.data._arrangement import MOST_DENSE_VALUES
from wilks.counts.data._experiment import Experiment
from wilks.counts.dispersion._by_gene import FEWEST_TO_SHARE, Dispersions, estimate_dispersions
from wilks.counts.dispersion._factors import describe_factors, with_estimated_factors
from wilks.counts.kernels._batch import Groups, group_samples
from wilks.counts.kernels._workers import GeneWorkers, Settings
from wilks.counts.testing._hypothesis import Hypothesis, difference, form_hypothesis
from wilks.counts.testing._test import DEFAULT_N_BOOT, TestOptions, read_options, run_test
from wilks.inference.criteria import HasCriteria
from wilks.inference.running.checkpoint import identify
from wilks.inference.running.replication import Execution

_MOST_DENSE_FROM_SPARSE = MOST_DENSE_VALUES // 5
_QUIET = Settings(n_jobs=1, progress=False)
# Samples pass for Poisson if a typical well-expressed gene exceeds that variance by under this.
_LEAST_EXCESS_VARIANCE = 0.15
_WELL_EXPRESSED = 10


class CountFingerprint(NamedTuple):
    counts: str
    size_factors_or_offsets: str
    treatment_of_dispersion: str


@dataclass(frozen=True, eq=False, repr=False)
class CountFit(HasCriteria, Displayed):
    """One model for each gene, with variance mean + dispersion * factor * mean^2.

    Numbers are arrays over `genes`, and tables have genes in their rows.
    """

    _experiment: Experiment
    _design: Design
    _dispersions: Dispersions
    _settings: Settings
    _wanted_sharing: bool = False
    _finds_factors: bool = False  # the dispersion factors are estimates
    _borrowed: bool = False  # the dispersions are those of another model

    @property
    def name(self) -> str:
        return self._design.label

    @property
    def genes(self) -> pd.Index:
        return self._experiment.arrangement.genes

    labels = genes

    @property
    def samples(self) -> pd.Index:
        return self._experiment.arrangement.sheet.index

    @property
    def design(self) -> pd.DataFrame:
        """The design matrix, without redundant columns."""
        return pd.DataFrame(self._design.matrix.copy(), self.samples, self._design.names)

    @property
    def size_factors(self) -> pd.Series:
        return pd.Series(self._experiment.size_factors.copy(), self.samples, name="size_factor")

    @property
    def dispersion(self) -> pd.Series:
        """NaN for a gene with no counts, or with no residuals to find its own from."""
        values = self._dispersions.values
        if self._dispersions.is_own:
            values = np.where(lacks_dispersion(self._dispersions, self._estimates), np.nan, values)
        values = self._experiment.for_every_gene(values)
        return pd.Series(values, self.genes, name="dispersion")

    @property
    def dispersion_trend(self) -> pd.Series | None:
        """The dispersion that is typical at each gene's mean, if genes share one."""
        trend = self._dispersions.trend
        return (
            None if trend is None else pd.Series(self._experiment.for_every_gene(trend), self.genes)
        )

    @property
    def mean_counts(self) -> pd.Series:
        """Each gene's mean normalised count."""
        return pd.Series(self._experiment.means, self.genes, copy=True)

    @property
    def sample_sheet(self) -> pd.DataFrame:
        """The sheet's rows, in the order of `samples`."""
        return self._experiment.arrangement.sheet.copy()

    def normalized_gene(self, name: Hashable) -> pd.Series:
        """One row of `normalized`, without computing the rest."""
        name = find_label(name, self.genes, "gene")
        row = np.flatnonzero(self.genes.isin([name]))[:1]
        return pd.Series(self._experiment.normalized(row)[0], self.samples, name=name)

    @property
    def dispersion_factors(self) -> pd.Series:
        """What multiplies every gene's dispersion in each sample."""
        factors = self._experiment.dispersion_factors.copy()
        return pd.Series(factors, self.samples, name="dispersion_factor")

    @property
    def _has_factors(self) -> bool:
        return bool((self._experiment.dispersion_factors != 1).any())

    @property
    def _means(self) -> Floats:
        return self._experiment.means

    @cached_property
    def _groups(self) -> Groups:
        return group_samples(self._design.matrix, self._design.basis)

    def _estimate(self, *, cooks: bool = False) -> Estimates:
        with GeneWorkers(*self._settings) as workers:
            return estimate(
                self._experiment.batch,
                self._groups,
                self._dispersions,
                workers,
                contrasts=self._design.inverse_triangle,
                loglik=True,
                cooks=cooks,
            )

    @cached_property
    def _estimates(self) -> Estimates:
        return self._estimate()

    @cached_property
    def _coefficients(self) -> tuple[Floats, Floats]:
        batch, rows = self._experiment.batch, self._design.inverse_triangle
        with GeneWorkers(*self._settings) as workers:
            return log2_contrasts(
                batch, self._groups, self._dispersions, self._estimates, rows, workers
            )

    def _table(self, values: Floats, columns: Any, otherwise: float = np.nan) -> pd.DataFrame:
        return pd.DataFrame(
            self._experiment.for_every_gene(values, otherwise).T, self.genes, columns
        )

    @property
    def coef(self) -> pd.DataFrame:
        """The coefficients, on the log2 scale; NaN where the gene's counts do not determine one."""
        return self._table(self._coefficients[0], self._design.names)

    @property
    def se(self) -> pd.DataFrame:
        """The coefficients' standard errors, on the log2 scale."""
        return self._table(self._coefficients[1], self._design.names)

    def _require_room(self) -> None:
        table = self._experiment.table
        if table.is_sparse and table.shape[0] * table.shape[1] > _MOST_DENSE_FROM_SPARSE:
            raise ValueError(
                f"A dense table of {table.shape[0]:,} genes by {table.shape[1]:,} samples is over "
                f"the limit of {_MOST_DENSE_FROM_SPARSE:,} values. Fit the genes of interest "
                "alone, passing this fit's size_factors and dispersion."
            )

    @property
    def normalized(self) -> pd.DataFrame:
        """The counts over their size factors, and over exp(offset)."""
        self._require_room()
        return pd.DataFrame(self._experiment.normalized(), self.genes, self.samples)

    @property
    def fitted(self) -> pd.DataFrame:
        """The fitted mean of every count."""
        self._require_room()
        batch = self._experiment.batch
        with GeneWorkers(*self._settings) as workers:
            rates = fitted_rates(batch, self._groups, self._estimates, workers)
        # In pieces, between which Ctrl-C is heard.
        spans = batch.table.spans(len(batch), self.n_obs)
        means = batch.exposures() * np.concatenate([rates.of(span) for span in spans])
        return self._table(means.T, self.samples, 0.0)

    @property
    def cooks_distance(self) -> pd.DataFrame:
        """How far each count moves its gene's coefficients."""
        self._require_room()
        return self._table(self._estimate(cooks=True).cooks, self.samples, 0.0)

    @property
    def loglik(self) -> Floats:
        """NaN for a gene that has not converged."""
        values = np.where(self._estimates.failed, np.nan, self._estimates.loglik)
        return frozen(self._experiment.for_every_gene(values, 0.0))

    @cached_property
    def loglik_constant(self) -> Floats | float:
        """The gain from estimated dispersion factors, which is no evidence about a gene's means."""
        if not (self._finds_factors and self._has_factors):
            return 0.0
        with GeneWorkers(*self._settings) as workers:
            return frozen(self.loglik - self._without_factors(workers).loglik)

    @property
    def n_params(self) -> int:
        """For each gene: its coefficients, and its dispersion unless that was given."""
        return self._design.rank + (self._dispersions.method != "fixed")

    @property
    def n_obs(self) -> int:
        return len(self.samples)

    @property
    def converged(self) -> Any:
        return ~self._experiment.for_every_gene(self._estimates.failed, False)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know before trusting the estimates."""
        notes, failed = list(self._setup_notes), self._estimates.failed
        missing = np.isnan(self._coefficients[0]).any(axis=0) & ~failed
        for genes, problem in [
            (failed, "The fit did not converge, and the estimates are NaN"),
            (missing, "Empty groups leave some coefficients undetermined, and NaN"),
        ]:
            if genes.any():
                names = listed(self.genes[np.sort(self._experiment.active[genes])], 4)
                notes.append(f"{problem}, for {counted(int(genes.sum()), 'gene')}: {names}.")
        return tuple(notes)

    @property
    def _setup_notes(self) -> tuple[str, ...]:
        notes = list(self._experiment.notes)
        if aliases := self._design.describe_aliases():
            notes.append(f"Redundant columns are not counted: {'; '.join(aliases)}.")
        if self._wanted_sharing and self._dispersions.method != "shared":
            notes.append(
                f"Fewer than {FEWEST_TO_SHARE} genes have ten reads, too few to share dispersions, "
                "so each has its own Cox-Reid estimate."
            )
        if self._finds_factors:
            notes += describe_factors(self._experiment)
        if self._looks_poisson():
            notes.append(
                "The samples vary no more than Poisson noise, as technical replicates and copies "
                "do. If they are such, the p-values say nothing about biological variation."
            )
        return tuple(notes)

    def _looks_poisson(self) -> bool:
        means = np.exp(self._experiment.batch.log_means)
        excess = (self._dispersions.values * means)[means >= _WELL_EXPRESSED]
        judged = self._dispersions.method != "fixed" and len(excess) >= FEWEST_TO_SHARE
        return judged and bool(np.median(excess) < _LEAST_EXCESS_VARIANCE)

    def to_frame(self) -> pd.DataFrame:
        """A row for every gene: its mean, dispersion, log-likelihood and coefficients."""
        columns = {"mean": self._experiment.means, "dispersion": self.dispersion.to_numpy()}
        frame = pd.DataFrame(columns | {"loglik": self.loglik}, self.genes)
        return pd.concat([frame, self.coef], axis=1)

    def _describe_baselines(self) -> list[str]:
        baselines = self._design.describe_baselines()
        return [f"baselines: {', '.join(baselines)}"] if baselines else []

    def __repr__(self) -> str:
        blocks = [
            f"{counted(len(self.genes), 'gene')}, {counted(self.n_obs, 'sample')}",
            f"dispersion: {self._dispersions.method}, median {self.dispersion.median():.3g}",
            f"coefficients (log2): {', '.join(self._design.names)}",
            *self._describe_baselines(),
        ]
        return summary(f"Negative binomial fit: {self.name}", blocks, self.notes)

    def wald(
        self,
        contrast: Any,
        *,
        at: Mapping[Hashable, Any] | None = None,
        adjust: str | None = "bh",
        reference: str = "auto",
        n_boot: int = DEFAULT_N_BOOT,
        rng: Seed | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> "CountTest[CountFit]":
        """Wald tests of a contrast, with the options and calibration of `counts.lrt`.

        Where an estimate is infinite the Wald statistic means nothing, and the likelihood ratio
        takes its place. `at` picks levels or values of what interacts with a factor's contrast.
        """
        options = read_options(
            reference, adjust, n_boot, rng, True, Execution(n_jobs=n_jobs, progress=progress)
        )
        hypothesis = form_hypothesis(
            self._design, read_contrast(contrast, self._design, at), by_wald=True
        )
        return self._test(hypothesis, None, options)

    def simulate(self, rng: Seed | None = None) -> pd.DataFrame:
        """Counts drawn from the fit."""
        dispersions = self._experiment.for_every_gene(self._dispersions.values, 0.0)
        return draw_table(
            self.fitted, dispersions, self._experiment.dispersion_factors, seed_from(rng)
        )

    def refit(self, data: Any) -> "CountFit":
        """The same model and size factors, for other counts.

        A data frame is matched by label. An array has genes in its rows, as `simulate` gives.
        """
        return self._refitted(self._experiment.read_counts(data), self._design)

    def _refitted(self, experiment: Experiment, design: Design) -> "CountFit":
        method = self._dispersions.method
        if method == "fixed":
            dispersions = Dispersions(
                method,
                self._experiment.for_every_gene(self._dispersions.values, 0.0)[experiment.active],
            )
        else:
            if self._finds_factors:
                experiment = with_estimated_factors(experiment, design)
            groups = group_samples(design.matrix, design.basis)
            dispersions = estimate_dispersions(experiment.batch, groups, method, GeneWorkers(1))
        return CountFit(
            experiment, design, dispersions, _QUIET, self._wanted_sharing, self._finds_factors
        )

    @property
    def estimates(self) -> pd.Series:
        """`coef`, by gene and coefficient, for `wilks.bootstrap`."""
        index = pd.MultiIndex.from_product([self.genes.to_flat_index(), self._design.names])
        return pd.Series(self.coef.to_numpy().ravel(), index)

    def bootstrap_fit(self, kind: str, rng: np.random.Generator) -> "CountFit":
        """A refit to simulated counts, or to samples resampled within the design's groups."""
        if kind == "parametric":
            return self.refit(self.simulate(rng))
        order, bounds, _ = self._groups
        if (sizes := np.diff(bounds)).min() > 1:
            picks = np.empty_like(order)
            picks[order] = order[
                np.repeat(bounds[:-1], sizes) + rng.integers(np.repeat(sizes, sizes))
            ]
        else:
            picks = rng.integers(self.n_obs, size=self.n_obs)
        return self._refitted(*self._with_samples(picks))

    def resized(self, n: int) -> "CountFit":
        """The same estimates for `n` samples like those fitted, for `wilks.power`."""
        picks = spread_picks(self.n_obs, n)
        experiment, design = self._with_samples(picks)
        # Counts that equal their means have these very estimates.
        experiment = experiment.with_counts(self.fitted.to_numpy()[:, picks])
        values = self._experiment.for_every_gene(self._dispersions.values, 0.0)[experiment.active]
        dispersions = Dispersions(self._dispersions.method, values)
        return CountFit(experiment, design, dispersions, _QUIET, _finds_factors=self._finds_factors)

    def _with_samples(self, picks: Any) -> tuple[Experiment, Design]:
        self._require_room()
        old = self._design
        design = from_columns(old.label, old.every_column[picks], old.every_name, old.formula)
        if design.kept != old.kept or design.rank >= len(picks):
            raise ValueError(f"{len(picks)} samples are too few for the design {old.label!r}.")
        return self._experiment.with_samples(picks), design

    @property
    def fingerprint(self) -> CountFingerprint:
        treatment = self._dispersions.method
        if treatment == "fixed":
            treatment = hashlib.sha256(self._dispersions.values.tobytes()).hexdigest()
        if self._has_factors and not self._finds_factors:
            treatment += hashlib.sha256(self._experiment.dispersion_factors.tobytes()).hexdigest()
        return CountFingerprint(
            self._experiment.table.digest, self._experiment.exposure_digest, treatment
        )

    def test_each(
        self,
        alternative: "CountFit",
        execution: Execution,
        *,
        reference: str,
        n_boot: int,
        rng: Seed | None,
        stop_early: bool | int | None,
        adjust: str | None = "bh",
    ) -> "CountTest[CountFit]":
        """This design against the alternative's, at the latter's dispersions, for `wilks.lrt`."""
        options = read_options(reference, adjust, n_boot, rng, stop_early, execution)
        full = alternative._design
        hypothesis = form_hypothesis(full, difference(full, self._design))
        return alternative._test(hypothesis, self._design, options)

    def _test(
        self, hypothesis: Hypothesis, reduced: Design | None, options: TestOptions
    ) -> "CountTest[CountFit]":
        asked = options.execution.n_jobs, options.execution.progress
        n_jobs = self._settings.n_jobs if asked[0] is None else asked[0]
        progress = self._settings.progress if asked[1] is None else asked[1]
        with GeneWorkers(n_jobs, progress) as workers:
            if options.is_textbook and self._finds_factors:
                fit = self._without_factors(workers)
            else:
                fit = self._with_own_dispersions(workers)
            identity = partial(identify, "counts", fit)
            findings, dispersions = run_test(
                fit._experiment, fit._dispersions, hypothesis, options, workers, identity
            )
        if reduced is None:
            names = tuple(f"x{column}" for column in range(hypothesis.reduced))
            label = f"{' and '.join(hypothesis.labels)} at zero"
            reduced = from_columns(label, hypothesis.basis[:, : hypothesis.reduced], names)
        null = replace(fit, _design=reduced, _dispersions=dispersions, _borrowed=True)
        return CountTest(**vars(findings), null=null, alternative=fit)

    def _with_own_dispersions(self, workers: GeneWorkers) -> "CountFit":
        method = self._dispersions.method
        if not self._borrowed or method == "fixed":
            return self
        experiment = self._experiment
        if self._finds_factors:
            experiment = with_estimated_factors(experiment, self._design)
        own = estimate_dispersions(experiment.batch, self._groups, method, workers)
        return replace(self, _experiment=experiment, _dispersions=own, _borrowed=False)

    def _without_factors(self, workers: GeneWorkers) -> "CountFit":
        """The fit that `dispersion_factors=1` gives."""
        experiment = replace(self._experiment, dispersion_factors=np.ones(self.n_obs))
        stale = self._borrowed or self._has_factors
        alike = replace(self, _experiment=experiment, _finds_factors=False, _borrowed=stale)
        return alike._with_own_dispersions(workers)
