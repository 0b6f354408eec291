"""A model's covariance, row by row: its levels, whitened residuals and simulations."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from wilks._arrays import Floats, Integers
from wilks.covariance._markov_powers import MARKOV, times_markov_power
from wilks.covariance._solve import own_view
from wilks.covariance.dense._patterns import Bucket, buckets
from wilks.covariance.model._groupings import units_of
from wilks.covariance.model._model import Model
from wilks.covariance.model._random import RandomTerm
from wilks.covariance.model._study import Study


def unweighted(study: Study, values: Floats) -> Floats:
    """From the engines' scale to the response's."""
    return values if study.root_weights is None else values / study.root_weights


def structure_parameters(model: Model, theta: Floats) -> Floats:
    """A view with a row for each group."""
    within = theta[: model.per_group * len(model.group_labels)]
    return within.reshape(-1, model.per_group)[:, : len(model.form.lower)]


def times_residual_root(model: Model, theta: Floats, values: Floats, power: float) -> Floats:
    """R^power values, for every subject's residual structure R; `values` is (rows, columns)."""
    study, by_group = model.study, structure_parameters(model, theta)
    least = 1e-12 * study.variance  # A residual variance can be zero beside random effects.
    if model.form.exchangeable:
        sizes = np.bincount(study.subjects)[study.subjects, None]
        means = (
            np.column_stack([np.bincount(study.subjects, c) for c in values.T])[study.subjects]
            / sizes
        )
        variance = by_group[model.groups, :1]
        rho = by_group[model.groups, 1:2] if len(model.form.lower) == 2 else 0.0
        within, between = (
            np.maximum(variance * (1 + c * rho), least) ** power for c in (-1, sizes - 1)
        )
        return np.asarray(within * (values - means) + between * means)
    view, entries, out = own_view(model), model.form.entries(), np.empty_like(values)
    found = list(buckets(study.subjects, [view]))
    is_markov = model.structure in MARKOV and by_group[:, 0].min() > 1e4 * least
    if is_markov and _bands_are_quicker(found, values.size):
        result = times_markov_power(model, by_group, values, power)
        if result is not None:
            return result
    for bucket in found:
        places = zip(view.occasions(bucket.examples), view.groups(bucket.examples), strict=True)
        for rows, (occasions, group) in zip(
            np.split(bucket.rows, bucket.bounds[1:-1]), places, strict=True
        ):
            matrix = entries.matrix(by_group[group], occasions, model.form.values[occasions])
            sizes, axes = np.linalg.eigh(matrix)
            out[rows] = (axes * np.maximum(sizes, least) ** power @ axes.T) @ values[rows]
    return out


def _bands_are_quicker(found: list[Bucket], n_values: int) -> bool:
    """Than an eigendecomposition for each pattern. Both sides are in rough nanoseconds."""
    shapes = (bucket.examples.shape for bucket in found)
    return sum(count * (30_000 + m * m * (50 + 0.2 * m)) for count, m in shapes) > 300 * n_values


def term_matrices(model: Model, theta: Floats) -> list[Floats]:
    """For each term, its matrix in every group, as (groups, k, k). Outer terms' are all alike."""
    firsts = [first for first, _ in model.blocks]
    matrices = dict(zip(firsts, model.random_matrices(theta), strict=True))
    n_groups = len(model.group_labels)
    return [
        np.array([matrices[first] for first in own] * (n_groups // len(own)))
        for _, own in model.term_parameters
    ]


def term_units(model: Model, term: RandomTerm) -> tuple[Integers, Integers]:
    """Each row's level of a term, with a subject's levels together, and the first row of each."""
    outer = term in model.outer
    keys = model.levels(term) if outer else units_of(model.study.subjects, term.codes)
    _, firsts, units = np.unique(keys, return_index=True, return_inverse=True)
    return units, firsts


def by_level(model: Model, values: list[Floats]) -> dict[Hashable, pd.DataFrame]:
    """For each grouping, the values of its terms side by side, with a row for each level."""
    parts: dict[Hashable, list[pd.DataFrame]] = {}
    for (term, _), own in zip(model.term_parameters, values, strict=True):
        table = pd.DataFrame(own, _level_labels(model, term), term.design.names)
        parts.setdefault(term.factor, []).append(table)
    return {factor: pd.concat(tables, axis=1) for factor, tables in parts.items()}


def _level_labels(model: Model, term: RandomTerm) -> pd.Index:
    study, (_, firsts) = model.study, term_units(model, term)
    labels: list[pd.Index] = [pd.Index(study.data[name].iloc[firsts]) for name in term.inner]
    if term not in model.outer:
        index = study.subject_labels[study.subjects[firsts]]
        if study.row_names is not None:
            index = study.row_names.take(index.to_numpy()).to_flat_index().rename(study.subject)
        labels.insert(0, index)
    return labels[0] if len(labels) == 1 else pd.MultiIndex.from_arrays(labels)


def draw_errors(model: Model, theta: Floats, generator: np.random.Generator) -> Floats:
    """Random effects and residuals for every row."""
    noise = generator.standard_normal((len(model.study.y), 1))
    errors = times_residual_root(model, theta, noise, 0.5)[:, 0]
    for (term, _), matrices in zip(model.term_parameters, term_matrices(model, theta), strict=True):
        (units, firsts), (sizes, axes) = term_units(model, term), np.linalg.eigh(matrices)
        root = axes * np.sqrt(np.maximum(sizes, 0))[:, None]
        effects = root[model.groups[firsts]] @ generator.standard_normal(
            (len(firsts), root.shape[1], 1)
        )
        errors += (term.z * effects[units, :, 0]).sum(axis=1)
    return unweighted(model.study, errors)
