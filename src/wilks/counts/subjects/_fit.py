"""A fit in which every gene has a random intercept for each subject."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wilks._arguments import Seed, seed_from
from wilks._arrays import Floats, Integers, spans, spread_picks
from wilks._design import Design
from wilks._design.blocks import absorbing
from wilks._text import counted
from wilks.counts._estimates import subject_effects
from wilks.counts._fit import CountFingerprint, CountFit
from wilks.counts._result import CountTest
from wilks.counts._simulate import draw_table
from wilks.counts.cells._replicates import NoReplicatesError
from wilks.counts.data._experiment import Experiment
from wilks.counts.dispersion._by_gene import FEWEST_TO_SHARE, read_dispersion
from wilks.counts.dispersion._factors import with_estimated_factors
from wilks.counts.kernels._batch import Groups, group_samples
from wilks.counts.kernels._groups import label_rows
from wilks.counts.kernels._workers import GeneWorkers, Settings
from wilks.counts.subjects._variances import Variances, estimate_variances
from wilks.counts.testing._hypothesis import Hypothesis
from wilks.counts.testing._test import TestOptions

# Dispersion factors are found from residuals under a column for each subject, up to this many.
_MOST_FOR_FACTORS = 250
_INSTEAD = (
    "For terms within subjects, put the subject in the design instead. For terms between them, "
    "leave the terms that vary within a subject out of the design, so that its rows are summed."
)


@dataclass(frozen=True, eq=False, repr=False)
class SubjectFit(CountFit):
    """A `CountFit` whose log means also have a normal effect for each gene and subject."""

    _dispersions: Variances

    @property
    def _subjects(self) -> Integers:
        assert self._experiment.subjects is not None
        return self._experiment.subjects

    @cached_property
    def _groups(self) -> Groups:
        return group_samples(self._design.matrix, self._design.basis)

    @property
    def subject_variance(self) -> pd.Series:
        values = self._experiment.for_every_gene(self._dispersions.between.values)
        return pd.Series(values, self.genes, name="subject_variance")

    @property
    def fitted(self) -> pd.DataFrame:
        """The fitted mean of every count, with its subject's predicted effect."""
        typical = super().fitted
        with GeneWorkers(*self._settings) as workers:
            found = subject_effects(
                self._experiment.batch, self._groups, self._dispersions, workers
            )
        effects = self._experiment.for_every_gene(found, 0.0).T[:, self._subjects]
        return pd.DataFrame(typical * np.exp(effects))

    @property
    def n_params(self) -> int:
        """For each gene: its coefficients, its dispersion and its subject variance."""
        return self._design.rank + 2

    @property
    def fingerprint(self) -> CountFingerprint:
        plain = super().fingerprint
        subjects = hashlib.sha256(pd.factorize(self._subjects)[0].tobytes()).hexdigest()
        return plain._replace(treatment_of_dispersion=plain.treatment_of_dispersion + subjects)

    def _describe_baselines(self) -> list[str]:
        subjects = counted(self._dispersions.n_subjects, "subject")
        variance = self.subject_variance.median()
        line = f"random intercept: {subjects}, median variance {variance:.3g}"
        return [*super()._describe_baselines(), line]

    def simulate(self, rng: Seed | None = None) -> pd.DataFrame:
        """Counts drawn from the fit, for new subjects."""
        generator, spread = np.random.default_rng(seed_from(rng)), self._experiment.for_every_gene
        effects = generator.standard_normal((len(self.genes), self._dispersions.n_subjects))
        effects *= np.sqrt(spread(self._dispersions.between.values, 0.0))[:, None]
        means = super().fitted * np.exp(effects[:, self._subjects])
        dispersions = spread(self._dispersions.values, 0.0)
        factors = self._experiment.dispersion_factors
        return draw_table(means, dispersions, factors, seed_from(generator))

    def bootstrap_fit(self, kind: str, rng: np.random.Generator) -> CountFit:
        """A refit to simulated counts, or to subjects resampled among those that are like them.

        Subjects are alike if they agree in the design's columns that are constant within subjects.
        """
        if kind == "parametric":
            return self.refit(self.simulate(rng))
        rows, firsts = self._design.matrix, np.unique(self._subjects, return_index=True)[1]
        kinds = label_rows(rows[firsts][:, (rows[firsts][self._subjects] == rows).all(axis=0)])
        if np.bincount(kinds).min() < 2:
            kinds[:] = 0
        drawn = np.array([rng.choice(np.flatnonzero(kinds == kind)) for kind in kinds])
        return self._refitted(*self._with_subjects(drawn)[1:])

    def resized(self, n: int) -> CountFit:
        """The same estimates for `n` subjects like those fitted, for `wilks.power`."""
        picks, experiment, design = self._with_subjects(
            spread_picks(self._dispersions.n_subjects, n)
        )
        # Counts that equal their means have these very estimates.
        experiment = experiment.with_counts(super().fitted.to_numpy()[:, picks])
        assert experiment.subjects is not None
        places = self._experiment.for_every_gene(np.arange(len(self._experiment.active)), 0)
        kept = self._dispersions.fixed_at(places[experiment.active])
        variances = replace(kept, method="shared", subjects=experiment.subjects)
        return SubjectFit(
            experiment, design, variances, Settings(1, False), True, self._finds_factors
        )

    def _with_subjects(self, drawn: Integers) -> tuple[Integers, Experiment, Design]:
        """The rows of some subjects, each repeat a new one, and their experiment and design."""
        sizes = np.bincount(self._subjects)
        places = spans((np.cumsum(sizes) - sizes)[drawn], sizes[drawn])
        picks = np.argsort(self._subjects, kind="stable")[places]
        experiment, design = self._with_samples(picks)
        subjects = np.repeat(np.arange(len(drawn)), sizes[drawn])
        return picks, replace(experiment, subjects=subjects), design

    def _refitted(self, experiment: Experiment, design: Design) -> CountFit:
        return _estimate(experiment, design, self._finds_factors, GeneWorkers(1))

    def _with_own_dispersions(self, workers: GeneWorkers) -> CountFit:
        if not self._borrowed:
            return self
        return _estimate(self._experiment, self._design, self._finds_factors, workers)

    def _test(
        self, hypothesis: Hypothesis, reduced: Design | None, options: TestOptions
    ) -> CountTest[CountFit]:
        if options.reference == "bootstrap":
            raise ValueError(
                "reference='bootstrap' does not simulate a random intercept for subjects. Leave "
                "it at 'auto', which allows for the error in both variances."
            )
        groups = group_samples(hypothesis.matrix, hypothesis.basis)
        return super()._test(replace(hypothesis, groups=groups), reduced, options)


def fit_subjects(
    experiment: Experiment,
    design: Design,
    dispersion: Any,
    factors: Floats | None,
    workers: GeneWorkers,
) -> SubjectFit:
    """Fit an experiment that has `subjects`. Without `factors`, they are estimated."""
    method = read_dispersion(dispersion, experiment)
    if not (isinstance(dispersion, str) and dispersion.strip().lower() == "shared"):
        raise ValueError(
            "Subjects with several rows get a random intercept, whose variance and the dispersion "
            f"are both shared across genes. Leave dispersion at 'shared'. {_INSTEAD}"
        )
    if method != "shared":
        raise ValueError(
            "Subjects with several rows get a random intercept, whose variance is shared across "
            f"genes, but fewer than {FEWEST_TO_SHARE} genes have ten reads. Give all the genes. "
            f"{_INSTEAD}"
        )
    if factors is not None:
        experiment = replace(experiment, dispersion_factors=factors)
    return _estimate(experiment, design, factors is None, workers)


def _estimate(
    experiment: Experiment, design: Design, finds_factors: bool, workers: GeneWorkers
) -> SubjectFit:
    subjects = experiment.subjects
    assert subjects is not None
    groups, sizes = group_samples(design.matrix, design.basis), np.bincount(subjects)
    means = np.column_stack([np.bincount(subjects, column) / sizes for column in design.basis.T])
    within = np.linalg.matrix_rank(design.basis - means[subjects], tol=1e-8)
    if len(sizes) + within >= len(subjects):
        raise NoReplicatesError(
            f"There are no replicates within subjects: {design.label!r} fits every difference "
            "between a subject's rows, so the dispersion cannot be told from the subjects' "
            "variance. Use a smaller design, or keep one row of each subject."
        )
    # The residuals of a pair mirror each other, and cannot say which row is the noisy one.
    if finds_factors and sizes.max() > 2 and len(sizes) <= _MOST_FOR_FACTORS:
        columns = np.column_stack([subjects[:, None] == np.arange(len(sizes)), design.matrix])
        names = tuple(f"x{column}" for column in range(columns.shape[1]))
        experiment = with_estimated_factors(experiment, absorbing(design.label, columns, names))
    variances = estimate_variances(experiment.batch, groups, subjects, workers)
    return SubjectFit(experiment, design, variances, workers.settings, True, finds_factors)
