"""How one mixture sits inside another, and so which test applies."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from wilks._arguments import real_number
from wilks.inference import Relation
from wilks.mixture._model import Settings
from wilks.mixture._simulation import require_simulable
from wilks.mixture._solved import Solved
from wilks.mixture.blocks.student.block import StudentBlock
from wilks.mixture.testing import _items, _lists, _skew
from wilks.mixture.testing._bootstrap import ROWS_PER_PARAMETER, ComponentTest, searched

_LOGLIK_TOLERANCE = 1e-3

Fit = TypeVar("Fit", bound=Solved)


def relate(null: Solved, alternative: Solved, penalty: float | None) -> Relation:
    """The relation of two fits to the same data."""
    require_like_settings(null, alternative)
    df = alternative.n_params - null.n_params
    if reason := why_out_of_order(null, alternative):
        return Relation(kind="not-nested", df=df, reason=reason)
    lists = _lists.has_list(null) or _lists.has_list(alternative)
    if lists:
        reason = _lists.why_lists_differ(null, alternative)
    else:
        reason = null._settings.block.why_not_within(alternative._settings.block, null.k)
    shared = on_shared_rows(null, alternative)
    if reason or isinstance(shared, str):
        return Relation(kind="not-nested", df=df, reason=reason or str(shared))
    null, alternative = shared
    notes = notes_of(null, alternative)
    if null.k == alternative.k:
        if penalty:
            raise ValueError(
                "penalty applies to a test for more components, and both fits have "
                f"{null.k}. Leave it out."
            )
        if _adds_covariates(null, alternative):
            return _relate_covariates(null, alternative, df, notes)
        frees_values = lists or (
            isinstance(null._settings.block, StudentBlock)
            and null.covariance == alternative.covariance
        )
        relate_like = _lists.relate_like_lists if frees_values else _relate_like_models
        relation = relate_like(null, alternative, df, notes)
        return replace(relation, statistic=_gain_over_searched(null, alternative))
    test = _plan(null, alternative, penalty)
    if fixed := _lists.relate_fixed(null, test, df, notes):
        return replace(fixed, replicator=test)
    return Relation(
        kind="unidentified",
        df=df,
        reason=why_bootstrap(penalised=test.penalty > 0) + _skew.describe_allowance(test.allowance),
        replicator=test,
        statistic=test.statistic(),
        if_rejected=_items.if_rejected(null._settings)
        or _skew.if_rejected(test, null, alternative),
        notes=notes,
    )


def why_out_of_order(null: Solved, alternative: Solved) -> str | None:
    if null.k < alternative.k or (null.k == alternative.k and null.n_params < alternative.n_params):
        return None
    return (
        f"The null has {null.name} and the alternative {alternative.name}: the smaller model must "
        "come first."
    )


def why_bootstrap(*, penalised: bool) -> str:
    return (
        "An extra component's parameters are unidentified under the null, so no chi-square law "
        f"holds and the {'penalised ' if penalised else ''}statistic is calibrated by a parametric "
        "bootstrap."
    )


def notes_of(null: Solved, alternative: Solved) -> tuple[str, ...]:
    """Those on the data, and then each fit's own."""
    own = (
        f"With {fit.name}: {note}"
        for fit in (null, alternative)
        for note in fit.notes
        if note not in null._sample.notes
    )
    return tuple(dict.fromkeys([*null._sample.notes, *own]))


def on_shared_rows(null: Fit, alternative: Fit) -> tuple[Fit, Fit] | str:
    """Both fits on one sample, if either has covariates; or why the null's are not the other's."""
    if not (null._settings.membership.covariates or alternative._settings.membership.covariates):
        return null, alternative
    from wilks.mixture.membership.nesting import share_rows  # It imports pandas.

    return share_rows(null, alternative)


def _adds_covariates(null: Solved, alternative: Solved) -> bool:
    small, large = (fit._settings.membership.count_slopes(fit.k) for fit in (null, alternative))
    return small < large


def _relate_covariates(
    null: Solved, alternative: Solved, df: int, notes: tuple[str, ...]
) -> Relation:
    """As many classes, whose weights depend on more covariates."""
    covariates = alternative._settings.membership.covariates
    assert covariates is not None
    # Rows whose class is in doubt say less about what predicts it.
    rows = null.n_obs * null._solution.parameters.weights.min() * null.entropy
    is_regular = rows > ROWS_PER_PARAMETER * covariates.width and not (
        alternative._separation or null.constraint_binds or alternative.constraint_binds
    )
    test = _plan(null, alternative, 0.0)
    # The null is a start that the alternative's own search lacked, and either may have done better.
    statistic = float(np.fmax(test.statistic(), 2.0 * (alternative.loglik - test.null.loglik)))
    return Relation(
        kind="interior",
        df=df,
        small_sample=not is_regular,
        reason="The null sets effects on membership to zero, "
        + ("and the classes are large and distinct, so the chi-square holds." if is_regular
           else "but the classes are too small or indistinct for the chi-square."),
        replicator=test,
        statistic=statistic,
        notes=notes,
    )  # fmt: skip


def _relate_like_models(
    null: Solved, alternative: Solved, df: int, notes: tuple[str, ...]
) -> Relation:
    """As many normals, under a freer covariance model."""
    rows = null.n_obs * null._solution.parameters.weights.min()
    small = rows < ROWS_PER_PARAMETER * alternative.n_params / null.k
    doubtful = bool(small or null.constraint_binds or alternative.constraint_binds)
    return Relation(
        kind="interior",
        df=df,
        small_sample=doubtful,
        reason="The covariance models are nested"
        + (", but small or constrained components make the chi-square unsafe." if doubtful
           else " and the components are large, so the chi-square holds."),
        notes=notes,
    )  # fmt: skip


def _gain_over_searched(null: Solved, alternative: Solved) -> float | None:
    """The statistic, if the fits' own log-likelihoods cannot be trusted to give it."""
    is_quick = alternative._solution.is_quick
    if not (null._from_init or null._solution.is_quick or is_quick):
        return None
    gain = (searched(alternative) if is_quick else alternative).loglik - searched(null).loglik
    if gain < -_LOGLIK_TOLERANCE:
        raise ValueError(
            "A full search takes the null above the alternative, which contains it, so the "
            "alternative missed its maximum. Refit it with a larger n_starts."
        )
    return 2.0 * max(gain, 0.0)


def plan(null: Solved, alternative: Solved, penalty: float | None) -> ComponentTest:
    """The test of `null` against more components."""
    shared = on_shared_rows(null, alternative)
    if isinstance(shared, str):
        raise ValueError(f"The null model is not nested in the alternative. {shared}")
    return _plan(*shared, penalty)


def _plan(null: Solved, alternative: Solved, penalty: float | None) -> ComponentTest:
    require_simulable(null._sample)
    if with_lists := [fit for fit in (null, alternative) if _lists.has_list(fit)]:
        default_penalty(with_lists[0]._settings, penalty)
        return _lists.plan_lists(null, alternative)
    settings = alternative._settings
    chosen = replace(settings, constraint=settings.constraint or null._settings.constraint)
    solution = searched(null)
    return ComponentTest(
        sample=null._sample,
        null=solution,
        null_settings=null._settings,
        settings=settings,
        k=alternative.k,
        penalty=default_penalty(chosen, penalty),
        allowance=_skew.allowance(null._sample, null._settings, solution.parameters, penalty),
    )


def default_penalty(settings: Settings, penalty: float | None) -> float:
    """The caller's, or under the default constraint the block's own."""
    default = settings.block.default_penalty
    if penalty and default is None:
        raise ValueError(
            "penalty applies only to normal, t and skew-t components with no location, scale or "
            "`weights` fixed, and not under ShrinkingFloor. Leave it out."
        )
    if penalty is not None:
        return real_number("penalty", penalty, 0.0, 1e12)
    return 0.0 if default is None or settings.constraint else default


def require_like_settings(null: Solved, alternative: Solved) -> None:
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
