"""What a fit says about single rows: predicted random effects, whitened residuals, simulations."""

import numpy as np
import pandas as pd

from wilks._arrays import Floats, Integers
from wilks.covariance._solve import own_view
from wilks.covariance.dense._patterns import buckets
from wilks.covariance.model._model import Model
from wilks.covariance.model._random import RandomTerm, units_of


def times_residual_root(model: Model, theta: Floats, values: Floats, power: float) -> Floats:
    """R^power values, for every subject's residual structure R; `values` is (rows, columns)."""
    study, by_group = model.study, theta.reshape(-1, model.per_group)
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
    for bucket in buckets(study.subjects, [view]):
        places = zip(view.occasions(bucket.examples), view.groups(bucket.examples), strict=True)
        for rows, (occasions, group) in zip(
            np.split(bucket.rows, bucket.bounds[1:-1]), places, strict=True
        ):
            matrix = entries.matrix(by_group[group], occasions, model.form.values[occasions])
            sizes, axes = np.linalg.eigh(matrix)
            out[rows] = (axes * np.maximum(sizes, least) ** power @ axes.T) @ values[rows]
    return out


def _roots(model: Model, theta: Floats) -> list[Floats]:
    """For each term, a square root of its matrix in every group, as (groups, k, k)."""
    matrices = model.random_matrices(theta)
    decompositions = (
        np.linalg.eigh(matrices[i :: len(model.terms)]) for i in range(len(model.terms))
    )
    return [axes * np.sqrt(np.maximum(sizes, 0))[:, None] for sizes, axes in decompositions]


def _units(model: Model, term: RandomTerm) -> tuple[Integers, Integers]:
    """Each row's subject, or group within one, and the first row of each."""
    keys = units_of(model.study.subjects, term.codes)
    _, firsts, units = np.unique(keys, return_index=True, return_inverse=True)
    return units, firsts


def predict_effects(model: Model, theta: Floats, residuals: Floats) -> list[Floats]:
    """For each term, the best linear unbiased prediction that applies to every row, in `z`.

    With b = L u, the prediction of u is a ridge regression of R^(-1/2) residuals on R^(-1/2) Z L.
    """
    view, roots = own_view(model), _roots(model, theta)
    effects = [np.empty_like(term.z) for term in model.terms]
    layouts = []
    for bucket in buckets(model.study.subjects, [view]):
        groups = view.groups(bucket.rows)
        scaled = [
            view.loadings(t, bucket.rows) @ r[groups, None]
            for t, r in zip(model.terms, roots, strict=True)
        ]
        layouts.append((bucket.rows, groups, scaled))
    widths = [sum(z[0, 0].size for z in scaled) for *_, scaled in layouts]
    columns = np.zeros((len(residuals), 1 + max(widths)))
    columns[:, 0] = residuals
    for (rows, _, scaled), width in zip(layouts, widths, strict=True):
        columns[rows, 1 : 1 + width] = np.concatenate(
            [z.reshape(*rows.shape, -1) for z in scaled], axis=2
        )
    columns = times_residual_root(model, theta, columns, -0.5)
    for (rows, groups, scaled), width in zip(layouts, widths, strict=True):
        products = columns[rows, 1 : 1 + width].mT @ columns[rows, : 1 + width]
        solved = np.linalg.solve(products[..., 1:] + np.eye(width), products[..., :1])[..., 0]
        pieces = np.split(solved, np.cumsum([z[0, 0].size for z in scaled])[:-1], axis=1)
        for term, root, z, piece, out in zip(
            model.terms, roots, scaled, pieces, effects, strict=True
        ):
            b = piece.reshape(len(rows), *z.shape[2:]) @ root[groups].mT
            out[rows] = b[np.arange(len(rows))[:, None], view.inner_groups(term, rows)]
    return effects


def effects_table(model: Model, term: RandomTerm, effects: Floats) -> pd.DataFrame:
    """A term's predictions, in the units of its formula, with a row for each subject or group."""
    study, (_, firsts) = model.study, _units(model, term)
    index = study.subject_labels[study.subjects[firsts]]
    if study.row_names is not None:
        index = study.row_names.take(index.to_numpy()).to_flat_index().rename(study.subject)
    if term.inner:
        inner = [study.data[name].iloc[firsts] for name in term.inner]
        index = pd.MultiIndex.from_arrays([index, *inner])
    return pd.DataFrame(effects[firsts] @ term.to_natural.T, index, term.design.names)


def draw_errors(model: Model, theta: Floats, generator: np.random.Generator) -> Floats:
    """Random effects and residuals for every row."""
    noise = generator.standard_normal((len(model.study.y), 1))
    errors = times_residual_root(model, theta, noise, 0.5)[:, 0]
    for term, root in zip(model.terms, _roots(model, theta), strict=True):
        units, firsts = _units(model, term)
        effects = root[model.groups[firsts]] @ generator.standard_normal(
            (len(firsts), root.shape[1], 1)
        )
        errors += (term.z * effects[units, :, 0]).sum(axis=1)
    return errors
