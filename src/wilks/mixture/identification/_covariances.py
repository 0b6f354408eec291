"""Which covariances are determined when some pairs of columns are never seen together."""

import itertools

import numpy as np

from wilks._arrays import Booleans, Floats
from wilks.mixture.blocks.gaussian.models import count_parameters, is_diagonal

_MOST_JACOBIAN_ENTRIES = 2_000_000
_ZERO_SHORTFALL, _ZERO_LOADING = 1e-11, 1e-7


def open_covariances(model: str, unseen: Booleans) -> tuple[int, Booleans]:
    """The parameters lost, and the entries (k, d, d) left open, if these entries have no rows.

    A model's constraints may fix an entry through the other components or columns.
    """
    k, d, _ = unseen.shape
    if model in ("VVV", "V"):
        return int(np.triu(unseen).sum()), unseen
    rows, columns = np.diag_indices(d) if is_diagonal(model) else np.triu_indices(d)
    gaps, n_free = unseen[:, rows, columns], count_parameters(model, d, k) - (k - 1 + k * d)
    too_large = gaps.size * n_free > _MOST_JACOBIAN_ENTRIES
    if model in ("EEE", "E") or (too_large and model[1:] in ("EE", "EI")):
        shared = unseen.all(axis=0) & (np.eye(d, dtype=bool) | (not is_diagonal(model)))
        return int(np.triu(shared).sum()), np.broadcast_to(shared, unseen.shape)
    if too_large:
        # Each constraint fixes at most one entry.
        lost, moved = max(int(gaps.sum()) - (gaps.size - n_free), 0), gaps
    else:
        tangents = _tangents(model, k, d, rows, columns)
        basis = np.linalg.svd(tangents, full_matrices=False)[0][:, :n_free]
        # A direction is lost if all of its length lies in entries that no row informs.
        directions, lengths, _ = np.linalg.svd(basis[gaps.ravel()], full_matrices=False)
        directions, moved = directions[:, lengths > 1 - _ZERO_SHORTFALL], gaps.copy()
        lost, moved[gaps] = directions.shape[1], np.linalg.norm(directions, axis=1) > _ZERO_LOADING
    entries = np.zeros_like(unseen)
    entries[:, rows, columns] = entries[:, columns, rows] = moved & (lost > 0)
    return lost, entries


def _tangents(model: str, k: int, d: int, rows: np.ndarray, columns: np.ndarray) -> Floats:
    """How each volume, shape and orientation parameter moves the entries, at a random point."""
    rng = np.random.default_rng(0)

    def drawn(letter: str, *shape: int) -> Floats:
        values = rng.uniform(-1, 1, (k if letter == "V" else 1, *shape)) * (letter != "I")
        return np.broadcast_to(values, (k, *shape))

    shapes = drawn(model[1], d)
    values = np.exp(drawn(model[0], 1) + shapes - shapes.mean(axis=1, keepdims=True))
    axes = np.linalg.qr(drawn(model[2], d, d) + np.eye(d))[0]
    left, right = axes[:, rows], axes[:, columns]
    along = left * right * values[:, None]  # (k, entries, d): each axis's part of each entry
    moves = [along.sum(axis=2, keepdims=True), along[..., 1:] - along[..., :1]]
    if model[2] != "I":
        a, b = np.array(list(itertools.combinations(range(d), 2))).T
        turned = left[..., a] * right[..., b] + left[..., b] * right[..., a]
        moves.append(turned * (values[:, a] - values[:, b])[:, None])
    blocks = [
        move if letter == "E" else move[:, :, None] * np.eye(k)[:, None, :, None]
        for letter, move in zip(model, moves, strict=False)
        if letter != "I"
    ]
    return np.hstack([block.reshape(k * len(rows), -1) for block in blocks])
