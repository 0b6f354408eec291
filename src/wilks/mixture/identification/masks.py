"""The parameters of a fit that could take other values at no cost in likelihood."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from wilks._arrays import Booleans, Floats
from wilks._text import listed
from wilks.mixture.core._rows import MISSING
from wilks.mixture.data._input import label_columns
from wilks.mixture.data._sample import Sample

# A class that is never asked an item still gets slivers of other classes' rows, and a stray or
# two. It has no rows of its own if they amount to no more than this many, and to no more than
# this share of what it would have if gaps fell on all classes alike.
_MOST_STRAY_ROWS = 2.5
_MOST_STRAY_SHARE = 0.05


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Undetermined:
    """Masks over a fit's parameters, and by how many they lower its count."""

    n_lost: int
    weights: Booleans  # (k,)
    columns: Booleans  # (k, d): a normal's means, or all of another component's parameters
    covariances: Booleans | None = None  # (k, d, d)
    unasked: Booleans | None = None  # (k, d): the items of latent classes that have no rows
    notes: tuple[str, ...]


def without_rows(
    sample: Sample, stretches: Iterable[tuple[Floats, Floats, Floats]], k: int, pairs: bool
) -> Booleans:
    """The columns (k, d), or the pairs of them (k, d, d), for which a component has no rows.

    Each stretch of rows has its values (d, m), shares (k, m) and frequencies.
    """
    d = sample.d

    def count(seen: Floats, weights: Floats) -> Floats:
        return np.asarray((seen * weights) @ seen.T if pairs else seen @ weights)

    own, overall = np.zeros((k, d, d) if pairs else (k, d)), np.zeros((d, d) if pairs else d)
    sizes = np.zeros(k)
    for values, shares, frequency in stretches:
        seen = (values != MISSING).astype(np.float64)
        # A row's information on a component goes as the square of its share in it.
        information = shares**2 * frequency
        own += [count(seen, weights) for weights in information]
        overall += count(seen, frequency)
        sizes += information.sum(axis=1)
    expected = np.multiply.outer(sizes, overall / sample.total)
    has_gaps = overall < sample.total * (1 - 1e-9)
    return np.asarray(
        has_gaps & (own <= np.minimum(_MOST_STRAY_ROWS, _MOST_STRAY_SHARE * expected))
    )


def describe_unasked(sample: Sample, unasked: Booleans) -> list[str]:
    """A note for each component that has no rows in some columns."""
    return [
        f"Component {j} has next to no rows with a value in "
        f"{label_columns(sample.names, sample.d, np.flatnonzero(own).tolist())}, so the data do "
        "not determine its parameters there. They are NaN, and are not counted in n_params."
        for j, own in enumerate(unasked)
        if own.any()
    ]


def name_components(chosen: Booleans) -> str:
    """How a note refers to some components."""
    components = np.flatnonzero(chosen).tolist()
    return f"component{'s' if len(components) > 1 else ''} {listed(components)}"
