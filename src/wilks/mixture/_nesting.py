"""How one mixture sits inside another, and so which test applies."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wilks._arguments import real_number
from wilks.inference import Relation
from wilks.mixture._bootstrap import ComponentTest, require_simulable
from wilks.mixture._settings import MAX_ITER
from wilks.mixture._solution import Solution, Solver, better
from wilks.mixture.gaussian.models import has_equal_covariances, is_nested

if TYPE_CHECKING:
    from wilks.mixture._result import MixtureFit

# The chi-square for covariance models is trusted from this many rows per parameter in the
# smallest component.
_ROWS_PER_PARAMETER = 50


def relate(null: "MixtureFit", alternative: "MixtureFit", penalty: float | None) -> Relation:
    """The relation of two fits to the same data."""
    _require_like_settings(null, alternative)
    df = alternative.n_params - null.n_params
    if null.k > alternative.k or (null.k == alternative.k and df <= 0):
        reason = f"The null has {null.name} and the alternative {alternative.name}: the smaller "
        return Relation(kind="not-nested", df=df, reason=reason + "model must come first.")
    if not is_nested(null.covariance, null.k, alternative.covariance):
        reason = f"Covariance model {alternative.covariance} does not contain {null.covariance}."
        return Relation(kind="not-nested", df=df, reason=reason)
    notes = dict.fromkeys(null._sample.notes) | {
        f"With {fit.name}: {note}": None
        for fit in (null, alternative)
        for note in fit.notes
        if note not in null._sample.notes
    }
    if null.k == alternative.k:
        rows = null.n_obs * null.weights.min()
        small = rows < _ROWS_PER_PARAMETER * alternative.n_params / null.k
        doubtful = bool(small or null.constraint_binds or alternative.constraint_binds)
        return Relation(
            kind="interior",
            df=df,
            small_sample=doubtful,
            reason="The covariance models are nested"
            + (", but small or constrained components make the chi-square unsafe." if doubtful
               else " and the components are large, so the chi-square holds."),
            notes=tuple(notes),
        )  # fmt: skip
    test = plan(null, alternative, penalty)
    return Relation(
        kind="unidentified",
        df=df,
        reason="An extra component's parameters are unidentified under the null, so no "
        f"chi-square law holds and the {'penalised ' if test.penalty else ''}statistic is "
        "calibrated by a parametric bootstrap.",
        statistic=test.statistic(),
        notes=tuple(notes),
    )


def plan(null: "MixtureFit", alternative: "MixtureFit", penalty: float | None) -> ComponentTest:
    """The test of `null` against more components."""
    require_simulable(null._sample)
    settings = alternative._settings
    if penalty is None:
        chosen = settings.constraint or null._settings.constraint
        plain = chosen is not None or has_equal_covariances(settings.model)
        penalty = 0 if plain else null._sample.d + 1
    return ComponentTest(
        sample=null._sample,
        null=_searched(null),
        null_settings=null._settings,
        settings=settings,
        k=alternative.k,
        penalty=real_number("penalty", penalty, 0.0, 1e12),
    )


def _searched(null: "MixtureFit") -> Solution:
    """The null's maximum. A poor one from `init` would pass for evidence against the null."""
    if not null._from_init and null.converged:
        return null._solution
    settings = replace(null._settings, max_iter=max(null._settings.max_iter, MAX_ITER))
    *_, solution = Solver(null._sample, settings, null.k).chain(null.k)
    return better(solution, null._solution)


def _require_like_settings(null: "MixtureFit", alternative: "MixtureFit") -> None:
    if null.constraint != alternative.constraint:
        raise ValueError(
            f"The null was fitted under {null.constraint} and the alternative under "
            f"{alternative.constraint}. Refit both with the same constraint."
        )
    if not np.array_equal(null.resolution, alternative.resolution):
        raise ValueError(
            f"The null was fitted with resolution {null.resolution.tolist()} and the alternative "
            f"with {alternative.resolution.tolist()}. Refit both with the same resolution."
        )
