"""The functions that users call."""

import os
import re
from collections.abc import Hashable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import pandas as pd

from wilks._arguments import Seed, choice
from wilks._arrays import Floats
from wilks._design import Design, read_contrast, read_design
from wilks._text import listed
from wilks._warnings import DataWarning, warn
from wilks.counts._fit import CountFit
from wilks.counts._result import CountTest
from wilks.counts.data._experiment import Experiment, read_experiment
from wilks.counts.data._normalise import METHODS
from wilks.counts.dispersion._by_gene import estimate_dispersions, read_dispersion
from wilks.counts.dispersion._factors import read_factors, with_estimated_factors
from wilks.counts.kernels._batch import group_samples
from wilks.counts.kernels._workers import GeneWorkers
from wilks.counts.testing._hypothesis import difference, form_hypothesis
from wilks.counts.testing._test import DEFAULT_N_BOOT, read_options
from wilks.inference.running.replication import Execution

_MOST_COEFFICIENTS = 500
_MOST_CODES = 12
_IDENTIFIER = re.compile(
    r"(?<![a-z])(id|donor|subject|patient|individual|animal|mouse|pair|batch)(id)?$"
)


def lrt(
    y: Any,
    samples: Any = None,
    *,
    full: Any,
    reduced: Any = None,
    contrast: Any = None,
    at: Mapping[Hashable, Any] | None = None,
    layer: str | None = None,
    size_factors: Any = "auto",
    offset: Any = None,
    dispersion: Any = "shared",
    dispersion_factors: Any = "auto",
    adjust: str | None = "bh",
    reference: str = "auto",
    n_boot: int = DEFAULT_N_BOOT,
    rng: Seed | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    stop_early: bool | int = True,
    checkpoint: str | os.PathLike[str] | None = None,
) -> CountTest[CountFit]:
    """Test, for every gene, whether the full design fits better than the reduced one.

    It takes the options of `fit`, and equals `wilks.lrt` on the two fits.

    Parameters
    ----------
    full, reduced
        Formulas over the sheet's columns, or matrices with a row for each of its samples.
    contrast
        Stands in for `reduced`: (factor, level, baseline), a coefficient's name, an expression
        in coefficients, or a matrix of weights. Beside `reduced`, it picks the fold change shown.
    at
        Levels or values of what interacts with the contrast's factor, such as {"week": 8}. Other
        factors are averaged with equal weights.
    adjust
        "bh", "by", "holm" or None.
    reference
        "integrated", "chi2" or "bootstrap". "auto" integrates over shared dispersions, uses the
        chi-square with fixed ones, and otherwise simulates unless the sample is large. Only
        "auto" guards against heavy tails and estimates dispersion factors.
    n_boot, rng, executor, stop_early, checkpoint
        For a bootstrap, as in `wilks.lrt`. `n_boot` is the most replicates of any gene.
    """
    execution = Execution(
        n_jobs=n_jobs, executor=executor, progress=progress, checkpoint=checkpoint
    )
    options = read_options(reference, adjust, n_boot, rng, stop_early, execution)
    if reduced is None and contrast is None:
        raise ValueError(
            "Say what to test: give reduced, the design without the term of interest (such as "
            "'~ batch', or '~ 1'), or a contrast such as ('condition', 'treated', 'control')."
        )
    if at is not None and contrast is None:
        raise ValueError(
            "at picks where a contrast is taken, but there is no contrast. Give one, such as "
            "('condition', 'treated', 'control'), or leave at out."
        )
    with GeneWorkers(n_jobs, progress) as workers:
        experiment = read_experiment(y, samples, layer, size_factors, offset, workers)
        design = _read_design(full, experiment, "full")
        named = None if contrast is None else read_contrast(contrast, design, at)
        null = (
            None
            if reduced is None
            else read_design(reduced, experiment.arrangement.sheet, "reduced")
        )
        tested = named if null is None else difference(design, null)
        assert tested is not None
        hypothesis = form_hypothesis(design, tested, named)
        factors = read_factors(dispersion_factors, experiment)
        if factors is None and options.is_textbook:
            factors = experiment.dispersion_factors
        fitted = _fit(experiment, design, dispersion, factors, workers)
    return fitted._test(hypothesis, null, options)


def fit(
    y: Any,
    samples: Any = None,
    design: Any = "~ 1",
    *,
    layer: str | None = None,
    size_factors: Any = "auto",
    offset: Any = None,
    dispersion: Any = "shared",
    dispersion_factors: Any = "auto",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> CountFit:
    """Fit a negative binomial model with a log link to every gene.

    Parameters
    ----------
    y
        Raw counts: a data frame in either orientation, matched to the sheet's index by label; or
        samples by genes as an array, a sparse matrix or AnnData.
    samples
        The sample sheet, with a row for each sample. AnnData brings its own.
    design
        A formula such as "~ batch + condition", or a matrix.
    layer
        The layer of an AnnData that holds the counts, in place of its `X`.
    size_factors
        "median-ratio", "tmm", "total", or values. "auto" is "median-ratio", or none with an offset.
    offset
        Natural logs added to the linear predictor, for each sample or shaped like `y`. Size
        factors that are named or given apply on top of it.
    dispersion
        "shared" (moderated across genes), "cox-reid", "ml", or fixed values; zero is Poisson.
    dispersion_factors
        What multiplies every gene's dispersion in each sample. With shared dispersions, "auto"
        estimates them for groups and samples that are noisier than the rest. 1 treats all alike.
    n_jobs
        The number of threads; by default, the cores available. It never changes the result.
    progress
        Whether to show bars; by default, only for long work in a terminal or notebook.
    """
    with GeneWorkers(n_jobs, progress) as workers:
        experiment = read_experiment(y, samples, layer, size_factors, offset, workers)
        read = _read_design(design, experiment, "design")
        factors = read_factors(dispersion_factors, experiment)
        return _fit(experiment, read, dispersion, factors, workers)


def size_factors(
    y: Any, samples: Any = None, method: str = "median-ratio", *, layer: str | None = None
) -> pd.Series:
    """Each sample's relative depth, by "median-ratio", "tmm" or "total".

    Without `samples`, they are taken to be an array's rows, or a data frame's shorter side.
    """
    with GeneWorkers(None) as workers:
        experiment = read_experiment(
            y, samples, layer, choice("method", method, METHODS), None, workers
        )
    return pd.Series(
        experiment.size_factors, experiment.arrangement.sheet.index, name="size_factor"
    )


def _fit(
    experiment: Experiment,
    design: Design,
    dispersion: Any,
    factors: Floats | None,
    workers: GeneWorkers,
) -> CountFit:
    dispersions = read_dispersion(dispersion, experiment)
    finds_factors = factors is None and dispersions == "shared"
    if factors is not None:
        experiment = replace(experiment, dispersion_factors=factors)
    if isinstance(dispersions, str):
        if design.rank == len(design.basis):
            raise ValueError(
                f"There are no replicates: {design.label!r} has a coefficient for every sample, so "
                "the dispersion cannot be estimated. Use a smaller design, "
                "or give a value such as dispersion=0.1."
            )
        if finds_factors:
            experiment = with_estimated_factors(experiment, design)
        groups = group_samples(design.matrix, design.basis)
        dispersions = estimate_dispersions(experiment.batch, groups, dispersions, workers)
    wanted_sharing = isinstance(dispersion, str) and dispersion.strip().lower() == "shared"
    return CountFit(
        experiment, design, dispersions, workers.settings, wanted_sharing, finds_factors
    )


def _read_design(design: Any, experiment: Experiment, name: str) -> Design:
    read = read_design(design, experiment.arrangement.sheet, name)
    if read.rank > _MOST_COEFFICIENTS:
        raise ValueError(
            f"The design has {read.rank:,} coefficients, over the limit of {_MOST_COEFFICIENTS}. "
            "Use fewer terms or levels."
        )
    formula = read.formula
    for variable in () if formula is None else formula.terms.difference(formula.levels):
        assert formula is not None
        repeats = formula.variables[variable].value_counts().sort_index()
        if _look_like_codes(variable, repeats):
            warn(
                f"Column {variable!r} is numeric, so it is fitted as one straight line, but its "
                f"values ({listed(int(value) for value in repeats.index)}) look like group codes. "
                f"Write C({variable}) for groups, or I({variable}) to confirm the line.",
                DataWarning,
            )
    return read


def _look_like_codes(name: Hashable, repeats: pd.Series) -> bool:
    """Whether a numeric column, with these counts of its sorted values, may number groups."""
    values = repeats.index.to_numpy()
    if len(values) < 3 or (values % 1).any():
        return False
    if _IDENTIFIER.search(str(name).strip().lower()):
        return bool(repeats.max() > 1)
    # Ages and doses repeat too, but seldom run from one, or come equally often, without a gap.
    consecutive = values[-1] - values[0] == len(values) - 1
    numbered = consecutive and (values[0] == 1 or repeats.nunique() == 1)
    return bool(repeats.min() > 1 and (len(values) <= _MOST_CODES or numbered))
