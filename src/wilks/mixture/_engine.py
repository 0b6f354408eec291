"""The one place that chooses between the Gaussian engine and that of listed components."""

from dataclasses import replace
from typing import Any

import numpy as np

from wilks._compiled.threads import Workers
from wilks._text import counted
from wilks.mixture._settings import Listing, Settings
from wilks.mixture.components import Bernoulli, Categorical, Component, Normal
from wilks.mixture.constraints import ShrinkingFloor
from wilks.mixture.core._search import Search
from wilks.mixture.data._input import read_columns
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


def read_data(
    x: Any, settings: Settings, covariance: object, sample_weight: Any, resolution: Any
) -> tuple[Sample, Settings]:
    """The sample, and the settings completed from it."""
    listing = settings.listing
    if listing is None:
        data = read_columns(x, missing=settings.ignores_missing)
        model = models.model_code(covariance, len(data.values))
        # Only listed normals hold their scales in logs, as this floor needs.
        if model != "V" or not isinstance(settings.constraint, ShrinkingFloor):
            return read_sample(data, sample_weight, resolution), replace(settings, model=model)
        listing = Listing((Normal(),), repeated=True)
    elif str(covariance).strip().upper() not in ("VVV", "V", "FULL"):
        raise ValueError(
            f"covariance={covariance!r} applies only to normal components with nothing fixed. "
            "Leave it out."
        )
    data, components = encode(x, listing.components, settings.ignores_missing)
    n_given = any(hasattr(component, "trials") for component in components)
    require_support(data, components, len(data.values) - n_given)
    discrete = components[0].discrete
    sample = read_sample(
        data, sample_weight, resolution, listed=True, discrete=discrete, n_given=n_given
    )
    return sample, replace(
        settings, model=listing.name, listing=replace(listing, components=components)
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
