"""Assembling the compiled pieces for listed components."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._text import counted
from wilks.mixture._settings import Listing, Settings
from wilks.mixture.components import (
    Bernoulli,
    Binomial,
    Categorical,
    Component,
    Exponential,
    Gamma,
    Hints,
    Poisson,
    Uniform,
)
from wilks.mixture.core._rows import MISSING
from wilks.mixture.data._sample import Sample
from wilks.mixture.listed._steps import Listed
from wilks.mixture.listed.slots import make_slots

_MOST_RESPONSIBILITIES = 500_000_000


class Parameters(NamedTuple):
    """Each component's kernel numbers (k, columns * width), and its `Flag` bits."""

    weights: Floats
    values: Floats
    flags: Integers


def hints_for(components: Sequence[Component], d: int, sample: Sample | None = None) -> list[Hints]:
    levels = getattr(components[0], "levels", None)
    if levels is not None or sample is None or sample.incomplete:
        return [Hints(n_levels=len(levels[c]) if levels else 0) for c in range(d)]
    columns = sample.columns[:d, : sample.n_rows]
    return [
        Hints(sample.rough_mean(c), float(spread), float(column.min()), float(column.max()))
        for c, (column, spread) in enumerate(zip(columns, sample.spreads, strict=True))
    ]


def build_family(sample: Sample, settings: Settings, listing: Listing, k: int) -> Listed:
    """A family for the first k components."""
    components = listing.first(k)
    slots = make_slots(
        components,
        hints_for(components, sample.d, sample),
        weights=listing.weights,
        exchangeable=listing.repeated,
        width=listing.width,
    )
    least = settings.least_log_scale(sample.total)
    if step := sample.steps[0]:
        least = max(least, math.log(0.5 * step))
    return Listed(slots, settings.has_size_floor, least, settings.ratio)


def build_evaluator(
    components: Sequence[Component], weights: Floats, d: int, width: int = 0
) -> tuple[Listed, Parameters]:
    """A family that evaluates and simulates components with nothing free, and their parameters."""
    slots = make_slots(components, hints_for(components, d), width=width)
    return Listed(slots, False, -math.inf, 0.0), Parameters(
        weights, slots.initial, np.zeros(len(weights), np.int64)
    )


def estimates(sample: Sample, listing: Listing, parameters: Parameters) -> list[Component]:
    """The components with their free parameters filled in."""
    components = listing.first(len(parameters.weights))
    hints = hints_for(components, sample.d, sample)
    return [
        component._estimated(values.reshape(sample.d, -1).T, hints)
        for component, values in zip(components, parameters.values, strict=True)
    ]


def count_parameters(sample: Sample, listing: Listing, k: int) -> int:
    hints = hints_for(listing.components, sample.d)
    return sum(c._count_free(hints) for c in listing.first(k)) + (k - 1) * (listing.weights is None)


def limits(listing: Listing) -> tuple[float, float]:
    """The open range that the components can produce, so far as their fixed values tell."""
    ranges = [
        (c.center - c.half_width, c.center + c.half_width)
        if isinstance(c, Uniform) and c._is_fixed
        else (0.0 if isinstance(c, Gamma | Exponential) else -math.inf, math.inf)
        for c in listing.components
    ]
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def outcomes(sample: Sample, components: Sequence[Component]) -> list[int] | None:
    """How many values each column can take, if they are finitely many."""
    if isinstance(components[0], Categorical):
        return [len(levels) for levels in components[0].levels]
    if not all(isinstance(c, Binomial | Bernoulli) or is_zero(c) for c in components):
        return None
    if any(isinstance(c, Binomial) for c in components):
        return [int(sample.columns[1].max()) + 1]
    return [2] * sample.d if any(isinstance(c, Bernoulli) for c in components) else None


def is_zero(component: Component) -> bool:
    """Whether it is fixed as a point mass at zero."""
    if not (isinstance(component, Poisson | Bernoulli | Binomial) and component._is_fixed):
        return False
    return not np.any(component.rate if isinstance(component, Poisson) else component.p)


def pooled_answers(sample: Sample, components: Sequence[Component]) -> Component:
    """The one latent class that answers each item as the whole sample did."""
    shares = []
    for column, size in zip(sample.columns, outcomes(sample, components) or (), strict=True):
        seen = np.flatnonzero(column[: sample.n_rows] != MISSING)
        frequency = None if sample.frequency is None else sample.frequency[seen]
        counts = np.bincount(column[seen].astype(np.intp), frequency, size)
        shares.append(counts / counts.sum())
    if isinstance(components[0], Categorical):
        return Categorical(shares, components[0].levels)
    return Bernoulli([share[1] for share in shares])


def obstacle(sample: Sample, listing: Listing, k: int) -> str | None:
    """Why these components cannot be fitted to the sample, if they cannot."""
    if k * sample.n_rows > _MOST_RESPONSIBILITIES:
        return (
            f"{k} components times {sample.n_rows:,} distinct rows exceed the limit of "
            f"{_MOST_RESPONSIBILITIES:,}. Use fewer of either."
        )
    sizes, n_params = outcomes(sample, listing.first(k)), count_parameters(sample, listing, k)
    if sizes and n_params >= math.prod(sizes):
        return (
            f"The data cannot identify {counted(k, 'component')}: with only {math.prod(sizes)} "
            f"possible outcomes they determine {counted(math.prod(sizes) - 1, 'parameter')}, and "
            f"the model has {n_params}. Use fewer components, fix some parameters, or use more "
            "items or trials (k binomials need 2k - 1)."
        )
    return None
