"""The one place that chooses between the Gaussian engine and that of listed components."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wilks._arrays import Floats
from wilks._compiled.threads import Workers
from wilks._text import counted
from wilks.mixture._settings import Listing, Settings
from wilks.mixture.components import Bernoulli, Categorical, Component, Normal
from wilks.mixture.constraints import ShrinkingFloor
from wilks.mixture.core._search import Search
from wilks.mixture.data._input import Table, as_numbers, read_columns, read_table
from wilks.mixture.data._kept import Kept, keep_observations
from wilks.mixture.data._labels import in_order_of, labels_of
from wilks.mixture.data._sample import Sample, read_sample
from wilks.mixture.gaussian import engine as gaussian
from wilks.mixture.gaussian import models
from wilks.mixture.gaussian._starts import GaussianStarts
from wilks.mixture.gaussian._steps import Gaussian
from wilks.mixture.listed import engine as listed
from wilks.mixture.listed._starts import ListedStarts
from wilks.mixture.listed._steps import Listed
from wilks.mixture.listed.data import encode, require_support

Parameters = Any  # gaussian.Parameters or listed.Parameters; both have `weights` and `flags`
Engine = Any  # Gaussian or Listed

_GRID_TOLERANCE = 1e-2
_FEWEST_ROWS_FOR_A_GRID = 30


def read_data(
    x: Any, settings: Settings, covariance: object, sample_weight: Any, resolution: Any
) -> tuple[Sample, Settings]:
    """The sample, and the settings completed from it. `x` may be a `Table`."""
    kept = keep_observations(read_table(x), sample_weight, settings.ignores_missing)
    return read_kept(kept, settings, covariance, resolution)


def read_kept(
    kept: Kept, settings: Settings, covariance: object, resolution: Any
) -> tuple[Sample, Settings]:
    """`read_data`, once the rows are chosen."""
    table, listing = kept.table, settings.listing
    d = len(table.columns)
    resolution = _resolution_by_label(resolution, table.names or range(d))
    if listing is None:
        model = models.model_code(covariance, d)
        if needs_listing(model, settings):
            listing = Listing((Normal(),), repeated=True)
    elif str(covariance).strip().upper() not in ("VVV", "V", "FULL"):
        raise ValueError(
            f"covariance={covariance!r} applies only to normal components with no parameter and "
            "no `weights` fixed. Leave it out."
        )
    if listing is None:
        data = read_columns(table, missing=settings.ignores_missing)
        sample = read_sample(data, kept.frequency, resolution)
    else:
        data, components = encode(
            table, listing.components, settings.ignores_missing, kept.frequency
        )
        require_support(data, table, components)
        if discrete := components[0].discrete:
            _require_no_resolution(resolution, listing)
        n_given = len(data.values) - d
        sample = read_sample(
            data, kept.frequency, resolution, listed=True, discrete=discrete, n_given=n_given
        )
        model, listing = listing.name, replace(listing, components=components)
    if kept.notes:
        sample = replace(sample, notes=(*kept.notes, *sample.notes))
    return sample, replace(settings, model=model, listing=listing, resolution=resolution)


def needs_listing(model: str, settings: Settings) -> bool:
    """Only listed normals hold their scales in logs, as the shrinking floor needs."""
    return model == "V" and isinstance(settings.constraint, ShrinkingFloor)


def resolution_for_refit(sample: Sample, settings: Settings, table: Table) -> list[Any]:
    """The fit's steps where new data are rounded as its own were, or else the caller's choice.

    A replicate may have too few ties to show the rounding that it was given.
    """
    given = settings.resolution
    steps = list(given) if isinstance(given, list) else [given] * sample.d
    for c, rounding in enumerate(sample.rounding):
        if not rounding.step or (values := as_numbers(table.columns[c])) is None:
            continue
        values = values[np.isfinite(values)].astype(np.float64)
        if rounding.levels.size:
            # Outside the range of the levels, replicates are not moved onto them.
            levels = rounding.levels + sample.centre[c]
            alike = np.isin(values, levels).sum() > 0.5 * len(values)
        else:
            alike = _has_step(values - sample.origin[c], rounding.step)
        if alike:
            steps[c] = rounding.step
    return steps


def _has_step(offsets: Floats, step: float) -> bool:
    """Whether the values lie on this grid, and on no coarser one unless by chance."""
    places = np.round(offsets / step)
    if not (np.abs(offsets / step - places) <= _GRID_TOLERANCE).all():
        return False
    gaps = np.diff(np.unique(np.clip(places, -(2**53), 2**53))).astype(np.int64)
    return bool(len(places) < _FEWEST_ROWS_FOR_A_GRID or np.gcd.reduce(gaps) <= 1)


def _resolution_by_label(resolution: Any, names: Sequence[Hashable]) -> Any:
    if labels_of(resolution) is not None:
        return list(in_order_of(names, resolution, "resolution"))
    return list(resolution) if np.ndim(resolution) else resolution


def _require_no_resolution(resolution: Any, listing: Listing) -> None:
    steps = resolution if isinstance(resolution, list) else [resolution]
    if any(step and str(step).strip().lower() != "auto" for step in steps):
        raise ValueError(
            f"resolution={resolution!r} describes rounded measurements, and {listing.name} "
            "components are discrete. Leave it out."
        )


def build_search(
    sample: Sample,
    settings: Settings,
    k: int,
    n_starts: int,
    *,
    penalty: float = 0.0,
    workers: Workers | None = None,
) -> tuple[Engine, Search]:
    """A family for up to k components, and a search of up to `n_starts` starts over it."""
    family: Gaussian | Listed
    starts: GaussianStarts | ListedStarts
    if settings.listing is None:
        family = gaussian.build_family(sample, settings, k, penalty=penalty, workers=workers)
        starts = GaussianStarts(family, settings.seed, sample.column_order)
    else:
        family = listed.build_family(sample, settings, settings.listing, k)
        labelled = all(isinstance(c, Categorical | Bernoulli) for c in settings.listing.components)
        starts = ListedStarts(family, settings.seed, labelled, sample.column_order)
    return family, Search(family, starts, n_starts, settings.max_iter, settings.tol)


def build_evaluator(sample: Sample, settings: Settings, k: int) -> Engine:
    """A family that classifies and simulates."""
    if settings.listing is None:
        return gaussian.build_evaluator(sample.d, k, sample.incomplete)
    return listed.build_family(sample, settings, settings.listing, k)


def unpack(family: Engine, theta: Any) -> Parameters:
    return (listed if isinstance(family, Listed) else gaussian).Parameters(*family.unpack(theta))


def estimates(sample: Sample, settings: Settings, parameters: Parameters) -> list[Component]:
    """The fitted components, in the data's own units."""
    if settings.listing is not None:
        return listed.estimates(sample, settings.listing, parameters)
    pairs = zip(parameters.means + sample.centre, parameters.covariances, strict=True)
    return [Normal(mean, covariance=covariance) for mean, covariance in pairs]


def from_distribution(sample: Sample, settings: Settings, distribution: Any) -> Parameters:
    """A mixture's parameters, as a start."""
    weights, flags = distribution.weights, np.zeros(len(distribution.weights), np.int64)
    if settings.listing is None:
        return gaussian.Parameters(
            weights, distribution.means - sample.centre, distribution.covariances, flags
        )
    return listed.build_evaluator(
        distribution.components, weights, sample.d, settings.listing.width
    )[1]


def count_parameters(sample: Sample, settings: Settings, k: int) -> int:
    if settings.listing is None:
        return models.count_parameters(settings.model, sample.d, k)
    return listed.count_parameters(sample, settings.listing, k)


def obstacle(sample: Sample, settings: Settings, k: int) -> str | None:
    """Why k components cannot be fitted to the sample, if they cannot."""
    listing = settings.listing
    if listing is not None and (reason := listed.obstacle(sample, listing, k)):
        return reason
    free = k if listing is None else sum(not component._is_fixed for component in listing.first(k))
    if free > (sample.total if sample.floored else sample.n_rows):
        return (
            f"There are {free} components to estimate but only "
            f"{counted(sample.n_rows, 'distinct row')}. Ask for fewer components."
        )
    if (
        listing is not None
        and sample.n_rows == 1
        and any(c._has_free_scale for c in listing.components)
    ):
        return "The data are constant, so there is no scale to estimate. Fix the scale."
    return gaussian.obstacle(sample, settings.model, k) if listing is None else None
