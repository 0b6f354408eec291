"""How one mixture sits inside another, and so which test applies."""

import itertools
from dataclasses import replace

import numpy as np

from wilks._arguments import real_number
from wilks.inference import Relation
from wilks.mixture._bootstrap import ComponentTest, require_simulable
from wilks.mixture._checked import solve_checked
from wilks.mixture._engine import from_distribution
from wilks.mixture._estimate import Estimate
from wilks.mixture._fixed_law import chi_bar, exact_pvalue
from wilks.mixture._settings import MAX_ITER, Listing, Settings
from wilks.mixture._solution import Solution, Solver, better
from wilks.mixture.components import Normal, Uniform
from wilks.mixture.data._sample import Sample
from wilks.mixture.gaussian.models import has_equal_covariances, is_nested
from wilks.mixture.listed.engine import hints_for
from wilks.mixture.listed.slots import make_slots

# The chi-square for covariance models is trusted from this many rows per parameter in the
# smallest component.
_ROWS_PER_PARAMETER = 50
_LOGLIK_TOLERANCE = 1e-3


def relate(null: Estimate, alternative: Estimate, penalty: float | None) -> Relation:
    """The relation of two fits to the same data."""
    _require_like_settings(null, alternative)
    df = alternative.n_params - null.n_params
    if null.k > alternative.k or (null.k == alternative.k and df <= 0):
        order = f"The null has {null.name} and the alternative {alternative.name}: the smaller "
        return Relation(kind="not-nested", df=df, reason=order + "model must come first.")
    listed = null._settings.listing is not None or alternative._settings.listing is not None
    if (
        reason := _why_lists_differ(null, alternative)
        if listed
        else _why_models_differ(null, alternative)
    ):
        return Relation(kind="not-nested", df=df, reason=reason)
    notes = dict.fromkeys(null._sample.notes) | {
        f"With {fit.name}: {note}": None
        for fit in (null, alternative)
        for note in fit.notes
        if note not in null._sample.notes
    }
    if null.k == alternative.k:
        if penalty:
            raise ValueError(
                "penalty applies to a test for more components, and both fits have "
                f"{null.k}. Leave it out."
            )
        relate_like = _relate_like_lists if listed else _relate_like_models
        relation = relate_like(null, alternative, df, tuple(notes))
        return replace(relation, statistic=_gain_over_searched(null, alternative))
    test = plan(null, alternative, penalty)
    listing = test.settings.listing
    if (
        listing is not None
        and all(c._is_fixed for c in listing.components[null.k :])
        and not listing.repeated
    ):
        return _relate_fixed(null, test, listing, df, tuple(notes))
    return Relation(
        kind="unidentified",
        df=df,
        reason="An extra component's parameters are unidentified under the null, so no "
        f"chi-square law holds and the {'penalised ' if test.penalty else ''}statistic is "
        "calibrated by a parametric bootstrap.",
        statistic=test.statistic(),
        notes=tuple(notes),
    )


def _relate_like_models(
    null: Estimate, alternative: Estimate, df: int, notes: tuple[str, ...]
) -> Relation:
    """As many normals, under a freer covariance model."""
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
        notes=notes,
    )  # fmt: skip


def _gain_over_searched(null: Estimate, alternative: Estimate) -> float | None:
    """The statistic, if the null's own log-likelihood cannot be trusted to give it."""
    if not null._from_init:
        return None
    gain = alternative.loglik - _searched(null).loglik
    if gain < -_LOGLIK_TOLERANCE:
        raise ValueError(
            "A full search takes the null above the alternative, which contains it, so the "
            "alternative missed its maximum. Refit it with a larger n_starts."
        )
    return 2.0 * max(gain, 0.0)


def plan(null: Estimate, alternative: Estimate, penalty: float | None) -> ComponentTest:
    """The test of `null` against more components."""
    require_simulable(null._sample)
    if null._settings.listing is not None or alternative._settings.listing is not None:
        default_penalty(
            null._sample, (null if null._settings.listing else alternative)._settings, penalty
        )
        return _plan_lists(null, alternative)
    settings = alternative._settings
    chosen = replace(settings, constraint=settings.constraint or null._settings.constraint)
    return ComponentTest(
        sample=null._sample,
        null=_searched(null),
        null_settings=null._settings,
        settings=settings,
        k=alternative.k,
        penalty=default_penalty(null._sample, chosen, penalty),
    )


def default_penalty(sample: Sample, settings: Settings, penalty: float | None) -> float:
    """The caller's, or d + 1 for normals with free covariances under the default constraint."""
    if penalty and settings.listing:
        raise ValueError(
            "penalty applies only to normal components with no parameter and no `weights` fixed, "
            "and not under ShrinkingFloor. Leave it out."
        )
    if penalty is not None:
        return real_number("penalty", penalty, 0.0, 1e12)
    plain = settings.listing or settings.constraint or has_equal_covariances(settings.model)
    return 0.0 if plain else sample.d + 1.0


def _why_models_differ(null: Estimate, alternative: Estimate) -> str | None:
    if is_nested(null.covariance, null.k, alternative.covariance):
        return None
    return f"Covariance model {alternative.covariance} does not contain {null.covariance}."


def _as_list(fit: Estimate) -> Listing:
    listing = fit._settings.listing or Listing((Normal(),), repeated=True)
    return Listing(listing.first(fit.k), weights=listing.weights)


def _matching(null: Listing, alternative: Listing) -> list[int] | None:
    """An order of the alternative's components in which the first ones contain the null's."""
    from scipy.optimize import linear_sum_assignment

    # Among those that fit, prefer the least free, and then the same place in the list.
    costs = [
        [
            len(b._free) + 1e-4 * abs(i - j) if b._contains(a) else 1e9
            for j, b in enumerate(alternative.components)
        ]
        for i, a in enumerate(null.components)
    ]
    chosen = linear_sum_assignment(costs)[1].tolist()
    if max(row[j] for row, j in zip(costs, chosen, strict=True)) == 1e9:
        return None
    return [*chosen, *(j for j in range(len(alternative.components)) if j not in chosen)]


def _why_lists_differ(null: Estimate, alternative: Estimate) -> str | None:
    small, large = _as_list(null), _as_list(alternative)
    if any(fit.covariance == "E" and fit.k > 1 for fit in (null, alternative)):
        return "Equal variances cannot be compared with a list of components; use 'V'."
    ours, theirs = (s.columns[s.d :, : s.n_rows] for s in (null._sample, alternative._sample))
    if ours.size and theirs.size and not np.array_equal(ours, theirs):
        return "The two fits have different trials."
    order = _matching(small, large)
    if order is None:
        return f"The components {list(large.components)} do not contain {list(small.components)}."
    if large.weights is None:
        return None
    # With its weights fixed, an added component can vanish only by copying the null's.
    copies = null.k == 1 and all(c._contains(small.components[0]) for c in large.components)
    same = (
        small.weights is not None
        and null.k == alternative.k
        and np.allclose(small.weights, np.take(large.weights, order))
    )
    return None if copies or same else "The alternative's fixed weights rule out the null."


def _plan_lists(null: Estimate, alternative: Estimate) -> ComponentTest:
    """The alternative grows from the null, so its components are put in the null's order."""
    sample = (null if null._settings.listing is not None else alternative)._sample
    small, large = null._settings.listing, alternative._settings.listing
    if not (small is not None and large is not None and small.repeated and large.repeated):
        small, large = _as_list(null), _as_list(alternative)
        order = _matching(small, large) or []
        width = make_slots(large.components, hints_for(large.components, sample.d, sample)).width
        weights = large.weights and tuple(large.weights[j] for j in order)
        small = replace(small, width=width)
        large = Listing(tuple(large.components[j] for j in order), weights=weights, width=width)
    null_settings, solution = replace(null._settings, listing=small), _searched(null)
    if not small.repeated:
        start = from_distribution(
            sample, null_settings, replace(null, _solution=solution).distribution
        )
        solution = Solver(sample, null_settings, null.k).solve(None, given=[start])
    return ComponentTest(
        sample=sample,
        null=solution,
        null_settings=null_settings,
        settings=replace(alternative._settings, listing=large),
        k=alternative.k,
        penalty=0.0,
    )


def _relate_fixed(
    null: Estimate, test: ComponentTest, listing: Listing, df: int, notes: tuple[str, ...]
) -> Relation:
    """Only weights are added, so the null is identified, and on the boundary."""
    added, statistic = listing.components[null.k :], test.statistic()
    law, enough = None, False
    if df == len(added) and not _irregular(null):
        law, enough = chi_bar(null.distribution, added, null.n_obs)
        only_weights = (
            all(c._is_fixed for c in listing.components)
            and null._solution.parameters.weights.min() * null.n_obs > 20
        )
        law, enough = law if only_weights or df == 1 else None, enough and only_weights
    exact = exact_pvalue(test, statistic) if null.n_params == 0 else None
    consequence = "the bootstrap gives its law"
    if exact is not None or enough:
        consequence = (
            "its law is a mixture of chi-squares"
            if exact is None
            else "its law is found by enumeration"
        )
    return Relation(
        kind="boundary",
        df=df,
        reason=f"The added components are fixed, so the null is a zero weight, and {consequence}.",
        chi_bar=law,
        exact=exact,
        small_sample=not enough,
        statistic=statistic,
        notes=notes,
    )


def _irregular(fit: Estimate) -> bool:
    """Whether an estimated endpoint rules out the usual asymptotics."""
    return any(isinstance(c, Uniform) and not c._is_fixed for c in _as_list(fit).components)


def _relate_like_lists(
    null: Estimate, alternative: Estimate, df: int, notes: tuple[str, ...]
) -> Relation:
    """The same components, with more of their parameters free."""
    components = _as_list(null).components
    edge = any(
        isinstance(v := getattr(c, name, None), float) and (v == 0 or (name == "p" and v == 1))
        for c in components
        for name in ("rate", "p")
    )
    twins = any(
        a._contains(b) or b._contains(a)
        for a, b in itertools.combinations(components, 2)
        if a._is_fixed and b._is_fixed
    )
    if edge or twins or _irregular(alternative):
        reason = "A freed parameter is an endpoint or at one, so the test is simulated."
        return Relation(
            kind="unidentified" if twins else "boundary", df=df, reason=reason, notes=notes
        )
    small = bool(null._undetermined or alternative._undetermined) or bool(
        null.n_obs * null._solution.parameters.weights.min()
        < _ROWS_PER_PARAMETER * alternative.n_params
    )
    reason = "The null fixes parameters inside their range, " + (
        "but the sample is small for them, so the test is simulated."
        if small
        else "so the chi-square holds."
    )
    return Relation(kind="interior", df=df, reason=reason, small_sample=small, notes=notes)


def _searched(null: Estimate) -> Solution:
    """The null's maximum. A poor one from `init` would pass for evidence against the null."""
    if not null._from_init:
        return null._solution
    settings = replace(null._settings, max_iter=max(null._settings.max_iter, MAX_ITER))
    return better(solve_checked(null._sample, settings, null.k)[-1], null._solution)


def _require_like_settings(null: Estimate, alternative: Estimate) -> None:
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
