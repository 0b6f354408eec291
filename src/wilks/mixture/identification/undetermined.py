"""The parameters of a fit that could take other values at no cost in likelihood."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wilks._arrays import Booleans, Floats
from wilks._text import listed
from wilks.mixture._diagnostics import name_components, shares_by_block
from wilks.mixture._engine import Parameters
from wilks.mixture._settings import Listing, Settings
from wilks.mixture.components import Bernoulli, Categorical, Component
from wilks.mixture.core._rows import MISSING
from wilks.mixture.data._input import label_columns
from wilks.mixture.data._sample import Sample
from wilks.mixture.identification._classes import deficiency
from wilks.mixture.identification._covariances import open_covariances
from wilks.mixture.listed.engine import is_zero, outcomes

# A class that is never asked an item still gets slivers of other classes' rows, and a stray or
# two. It has no rows of its own if they amount to no more than this many, and to no more than
# this share of what it would have if gaps fell on all classes alike.
_MOST_STRAY_ROWS = 2.5
_MOST_STRAY_SHARE = 0.05
_MOST_NAMED = 6


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Undetermined:
    """Masks over a fit's parameters, and by how many they lower its count."""

    n_lost: int
    weights: Booleans  # (k,)
    columns: Booleans  # (k, d): a normal's means, or all of another component's parameters
    covariances: Booleans | None = None  # (k, d, d)
    unasked: Booleans | None = None  # (k, d): the items of latent classes that have no rows
    notes: tuple[str, ...]


def find_undetermined(
    sample: Sample, settings: Settings, parameters: Parameters
) -> Undetermined | None:
    """None if the data determine every parameter."""
    listing, k = settings.listing, len(parameters.weights)
    if listing is None:
        return _of_normals(sample, settings, parameters) if sample.incomplete else None
    if k == 1:
        return None
    components = listing.first(k)
    are_items = all(isinstance(c, Categorical | Bernoulli) or is_zero(c) for c in components)
    if are_items and len(sample.columns) == sample.d and outcomes(sample, components):
        return _of_classes(sample, settings, listing, parameters) or _of_twins(sample, listing, k)
    # Distinct members of the other families are linearly independent. For binomials that holds
    # up to the number of trials, and the fit refuses more.
    return _of_twins(sample, listing, k)


def _without_rows(
    sample: Sample, settings: Settings, parameters: Parameters, *, pairs: bool
) -> Booleans:
    """The columns (k, d), or the pairs of them (k, d, d), for which a component has no rows."""
    k, d = len(parameters.weights), sample.d

    def count(seen: Floats, weights: Floats) -> Floats:
        return np.asarray((seen * weights) @ seen.T if pairs else seen @ weights)

    own, overall = np.zeros((k, d, d) if pairs else (k, d)), np.zeros((d, d) if pairs else d)
    sizes = np.zeros(k)
    for values, shares, frequency in shares_by_block(sample, settings, parameters):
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


def _of_normals(sample: Sample, settings: Settings, parameters: Parameters) -> Undetermined | None:
    unseen = _without_rows(sample, settings, parameters, pairs=True)
    means = np.diagonal(unseen, axis1=1, axis2=2)
    unseen = unseen | means[:, :, None] | means[:, None, :]
    if not unseen.any():
        return None
    lost, entries = open_covariances(settings.model, unseen)
    if not (lost or means.any()):
        return None
    notes = _describe_unasked(sample, means)
    apart = np.triu(entries & ~means[:, :, None] & ~means[:, None, :], 1)
    if apart.any():
        names = sample.column_names
        pairs = [f"({names[a]}, {names[b]})" for a, b in np.argwhere(apart.any(axis=0))]
        if len(pairs) > _MOST_NAMED:
            pairs[_MOST_NAMED:] = [f"and {len(pairs) - _MOST_NAMED:,} more"]
        notes.append(
            f"In {name_components(apart.sum(axis=(1, 2)) > 0)}, no row has both columns of "
            f"{', '.join(pairs)}, so the data do not determine their covariance. It is NaN, and is "
            "not counted in n_params."
        )
    return Undetermined(
        n_lost=lost + int(means.sum()),
        weights=np.zeros(len(means), bool),
        columns=means,
        covariances=entries,
        notes=tuple(notes),
    )


def _describe_unasked(sample: Sample, unasked: Booleans) -> list[str]:
    return [
        f"Component {j} has next to no rows with a value in "
        f"{label_columns(sample.names, sample.d, np.flatnonzero(own).tolist())}, so the data do "
        "not determine its parameters there. They are NaN, and are not counted in n_params."
        for j, own in enumerate(unasked)
        if own.any()
    ]


def _of_classes(
    sample: Sample, settings: Settings, listing: Listing, parameters: Parameters
) -> Undetermined | None:
    k, d = len(parameters.weights), sample.d
    components = listing.first(k)
    n_levels = np.array(outcomes(sample, components))
    values = sample.columns[:, : sample.n_rows]
    fixed = [_probabilities(c, d) if c._is_fixed else None for c in components]
    unasked, patterns = np.zeros((k, d), bool), np.ones((1, d), bool)
    if sample.incomplete:
        unasked = _without_rows(sample, settings, parameters, pairs=False)
        unasked &= np.array([own is None for own in fixed])[:, None] & (n_levels > 1)
        seen = (values != MISSING).T  # Rows with the same gaps are side by side.
        patterns = seen[np.append(True, (seen[1:] != seen[:-1]).any(axis=1))]
    in_use = n_levels
    if not any(fixed):  # A level that nobody chose helps to tell no classes apart.
        in_use = np.array(
            [np.count_nonzero(np.bincount(v[v != MISSING].astype(int))) for v in values]
        )
    lost, weights, items = deficiency(in_use, patterns, fixed, listing.weights is None, unasked)
    if not (lost or unasked.any()):
        return None
    notes = _describe_unasked(sample, unasked)
    if lost:
        which = ["the weights"] if weights.any() else []
        if items.any():
            columns = np.flatnonzero(items.any(axis=0)).tolist()
            which.append(f"the probabilities of {label_columns(sample.names, d, columns)}")
        notes.append(
            f"The model is not identified: the Jacobian's rank falls short of its parameters by "
            f"{lost}, so the data do not determine {' or '.join(which)}. Those are NaN, and "
            "n_params is the rank. Predictions use one of many equally good solutions. Use fewer "
            "classes, or more items that are answered together."
        )
    return Undetermined(
        n_lost=lost + int((unasked * (n_levels - 1)).sum()),
        weights=weights,
        columns=items | unasked,
        unasked=unasked if unasked.any() else None,
        notes=tuple(notes),
    )


def _probabilities(component: Component, d: int) -> Sequence[Floats]:
    if isinstance(component, Categorical):
        return list(component.probabilities)
    return [np.array([1 - p, p]) for p in np.resize(getattr(component, "p", 0.0), d)]


def _of_twins(sample: Sample, listing: Listing, k: int) -> Undetermined | None:
    """Fixed components that are one distribution share a weight that nothing divides."""
    if listing.weights is not None:
        return None
    fixed = [(j, c) for j, c in enumerate(listing.first(k)) if c._is_fixed]
    pairs = [
        (i, j)
        for (i, a), (j, b) in itertools.combinations(fixed, 2)
        if a._contains(b) or (is_zero(a) and is_zero(b))
    ]
    if not pairs:
        return None
    twins, lost = np.isin(np.arange(k), pairs), len({j for _, j in pairs})
    note = (
        f"Components {listed(np.flatnonzero(twins))} repeat a fixed distribution, so the data do "
        f"not determine their weights. Those are NaN, and n_params is lower by {lost}."
    )
    return Undetermined(
        n_lost=lost, weights=twins, columns=np.zeros((k, sample.d), bool), notes=(note,)
    )
