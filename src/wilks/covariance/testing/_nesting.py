"""How one covariance model sits inside another, decided numerically.

Generic covariances of the null are matched by the alternative. If all match exactly, the models
are nested. A bound that binds there means a boundary, and a loss of rank means that a parameter
is unidentified. So a user's structure needs no table of relations.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from wilks._arrays import Floats
from wilks.covariance._solve import Solution
from wilks.covariance.fitting._geometry import Face, face_at, generic_point
from wilks.covariance.model._model import Model
from wilks.covariance.testing._dense_pair import DensePair
from wilks.covariance.testing._exact import exact_law
from wilks.covariance.testing._matching import share_subjects
from wilks.covariance.testing._pair import Pair
from wilks.covariance.testing._scaled import ScaledTest
from wilks.covariance.testing._sparse_pair import SparsePair
from wilks.covariance.testing._wild import WildBootstrap
from wilks.inference import Relation
from wilks.inference.laws.cones import orthant_weights, semidefinite_weights

# (correlation, seed, sign) of each draw. Opposite signs reach negative covariances.
_DRAWS = (0.4, 1, 1), (-0.35, 1, -1)
_CLOSE = 1e-4
# Chi-bar-square laws are approached slowly, from below.
_FEWEST_FOR_CHI_BAR = 200
# The scale is a fourth moment, so it takes many subjects to count as known.
_FEWEST_FOR_KNOWN_SCALE = 400
# With fewer subjects, in all or in a typical group, their tails cannot be told from the effect.
_FEWEST_FOR_SCALING, _FEWEST_IN_A_GROUP = 5, 3


def pair_of(null: Solution, alternative: Solution) -> Pair:
    """The dense engine has the tests that go by subject, so it is used wherever they can be."""
    ours, theirs = null.model.study, alternative.model.study
    if (
        share_subjects(ours, theirs)
        and ((ours.subject_named and theirs.subject_named) or _can_scale(alternative.model))
        and (large := alternative.dense)
        and (small := null.dense)
    ):
        return DensePair(small, large)
    return SparsePair(null, alternative)


def relate(pair: Pair) -> Relation:
    """The relation of the pair's null to its alternative."""
    null, alternative = pair.null, pair.alternative
    small, large = null.model.name, alternative.model.name
    df = alternative.rank - null.rank + pair.widths[1] - pair.widths[0]
    swapped = " The null has more parameters: are the two swapped?" if df < 0 else ""
    if not pair.means_are_nested:
        formulas = [solution.model.study.formula for solution in (alternative, null)]
        reason = "The mean {!r} does not contain {!r}.".format(*formulas)
        return Relation(kind="not-nested", df=df, reason=reason + swapped)
    likelihood = null.likelihood()
    images, ranks = [], []
    for draw in _DRAWS:
        theta, information, same = pair.embed(generic_point(null.model, likelihood, *draw)[0])
        if not same:
            reason = f"Some covariances of {small} are impossible under {large}."
            return Relation(kind="not-nested", df=df, reason=reason + swapped)
        images.append((face_at(alternative.model, theta, information, _CLOSE), information))
        ranks.append(pair.rank_at(theta, information))
    if df <= 0:
        reason = (
            f"{small} and {large} have the same number of parameters, so there is nothing to test."
        )
        return Relation(kind="not-nested", df=df, reason=reason)
    statistic, estimate = pair.maximum()
    if max(ranks) < alternative.rank:
        reason = f"A parameter of {large} has no effect under {small}, so the test is simulated."
        relation = Relation(kind="unidentified", df=df, reason=reason)
    else:
        relation = _for_normal_errors(pair, df, images)
    relation = replace(relation, statistic=statistic, replicator=pair.bootstrap)
    if alternative.rank == null.rank:  # Only the means differ, and tails do not matter.
        return relation
    if isinstance(pair, SparsePair):
        return replace(relation, wild=_wild(relation, pair))
    return _with_scaling(relation, pair, estimate)


def _for_normal_errors(pair: Pair, df: int, images: list[tuple[Face, Floats]]) -> Relation:
    null, alternative = pair.null, pair.alternative
    large = alternative.model.name
    face, information = min(images, key=lambda image: len(image[0].constrained))
    doubt = _doubt(pair, df, face)
    if not face.constrained:
        reason = f"The null is interior, but {doubt}, so the test is simulated."
        return Relation(
            kind="interior",
            df=df,
            reason=reason
            if doubt
            else "The null is interior and the sample large, so the chi-square holds.",
            small_sample=bool(doubt),
        )
    if not null.face.constrained:
        face, information = face_at(alternative.model, *pair.image[:2], _CLOSE), pair.image[1]
    law = _chi_bar(face, information, df)
    exact = (
        exact_law(alternative)
        if df == 1 and _adds_one_variance(null.model, alternative.model)
        else None
    )
    if exact is not None:
        consequence = "and for one variance component the finite-sample law is known"
    elif doubt or law is None:
        consequence = (
            f"and {doubt or 'the weights of its law are unknown'}, so the test is simulated"
        )
    else:
        consequence = "so the statistic follows a mixture of chi-squares"
    return Relation(
        kind="boundary",
        df=df,
        reason=f"The null is on the boundary of {large}, {consequence}.",
        chi_bar=law,
        exact=exact,
        small_sample=bool(doubt),
    )


def _can_scale(model: Model) -> bool:
    sizes = np.bincount(model.subject_groups)
    return bool(sizes.sum() >= _FEWEST_FOR_SCALING and np.median(sizes) >= _FEWEST_IN_A_GROUP)


def _with_scaling(relation: Relation, pair: Pair, estimate: Floats) -> Relation:
    """Add the scaled test, unless the subjects are too few."""
    assert relation.statistic is not None
    model = pair.alternative.model
    sizes = np.bincount(model.subject_groups)
    if not _can_scale(model):
        note = "Too few subjects show the errors' tails, so the test takes the errors as normal."
        return relation if relation.exact is not None else replace(relation, notes=(note,))
    has_law = relation.kind == "interior" or relation.chi_bar is not None
    simulated = relation.small_sample or not has_law or sizes.min() < _FEWEST_FOR_KNOWN_SCALE
    scaling = ScaledTest(
        bootstrap=pair.bootstrap,
        statistic=relation.statistic,
        estimate=estimate,
        df=relation.df,
        small_sample=bool(simulated),
        reason=f"{_place(relation, model)} "
        "A ratio of covariance structures grows with the errors' tails, so it is scaled by them, "
        + (
            "and the test is simulated."
            if simulated
            else "and the sample is large enough for its law."
        ),
    )
    return replace(relation, scaling=scaling)


def _wild(relation: Relation, pair: SparsePair) -> WildBootstrap:
    return WildBootstrap(
        pair.bootstrap,
        f"{_place(relation, pair.alternative.model)} The ratio's law depends on the tails of the "
        "residuals and the random effects, so the test is simulated from the data's own.",
    )


def _place(relation: Relation, alternative: Model) -> str:
    places = {"interior": "interior", "boundary": f"on the boundary of {alternative.name}"}
    return f"The null is {places.get(relation.kind, 'such that a parameter is unidentified')}."


def _adds_one_variance(null: Model, alternative: Model) -> bool:
    sizes = [
        (len(m.form.lower), len(m.bounds[0]), m.form.exchangeable) for m in (null, alternative)
    ]
    return sizes == [(1, 1, True), (1, 2, True)] and alternative.group is None


def _doubt(pair: Pair, df: int, face: Face) -> str | None:
    """Why the asymptotic law is unsafe, if it is."""
    if pair.null.face.constrained:
        return "another parameter is estimated at its bound"
    model, (count, needed, units) = pair.alternative.model, pair.units(df)
    if count < max(needed, _FEWEST_FOR_CHI_BAR * bool(face.constrained)):
        return f"there are too few {units} for the asymptotic law"
    if face.constrained and getattr(model.form, "typical_gap", 1.0) > 1.0 + 1e-6:
        return "near zero correlation only the closest pairs of times are informative"
    return None


def _chi_bar(face: Face, information: Floats, df: int) -> Mapping[int, float] | None:
    """Self and Liang (1987): the free parameters add their degrees of freedom to the cone's."""
    constrained = face.constrained
    if len(constrained) > df or (face.cones and len(constrained) > 3):
        return None
    turned = face.axes.T @ information @ face.axes
    scales = np.sqrt(np.diag(turned)) + 1e-150
    inverse = np.linalg.pinv(turned / scales / scales[:, None], rtol=1e-11, hermitian=True)
    covariance = (inverse / scales / scales[:, None])[constrained][:, constrained]
    return _ChiBar(covariance, bool(face.cones), df)


class _ChiBar(Mapping[int, float]):
    """Weights by degrees of freedom. Some take longer than a test, so they wait until needed."""

    def __init__(self, covariance: Floats, semidefinite: bool, df: int) -> None:
        self._covariance, self._semidefinite = covariance, semidefinite
        self._dfs = range(df - len(covariance), df + 1)

    @cached_property
    def _weights(self) -> dict[int, float]:
        find = semidefinite_weights if self._semidefinite else orthant_weights
        return dict(zip(self._dfs, find(self._covariance).tolist(), strict=True))

    def __getitem__(self, df: int) -> float:
        return self._weights[df]

    def __iter__(self) -> Iterator[int]:
        return iter(self._dfs)

    def __len__(self) -> int:
        return len(self._dfs)

    def __repr__(self) -> str:
        return repr(self._weights)
