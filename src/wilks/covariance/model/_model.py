"""A covariance model for a study: a structure, random effects, and perhaps one for each group."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from wilks._arrays import Floats, Integers, frozen
from wilks._design.labels import as_factor, require_complete
from wilks._structures.definitions import read_structure
from wilks._structures.forms import Form, require_modest
from wilks._text import listed
from wilks.covariance._triangles import triangle, triangle_places
from wilks.covariance.model._groupings import units_of
from wilks.covariance.model._notation import read_random
from wilks.covariance.model._random import RandomTerm, read_terms
from wilks.covariance.model._reading import offering_to_drop
from wilks.covariance.model._study import Study

_RESERVE_STARTS = 30
# The first starts' correlation between neighbouring occasions.
_CORRELATIONS = 0.35, 0.85, -0.4


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """Each group's parameters are the structure's, then each term's lower triangle.

    The `outer` terms' follow the last group's. Their levels reach beyond a subject.
    """

    structure: str
    study: Study
    form: Form
    terms: tuple[RandomTerm, ...]
    group: Hashable | None
    groups: Integers  # of each row
    group_labels: tuple[Any, ...]
    outer: tuple[RandomTerm, ...] = ()

    @property
    def name(self) -> str:
        return self._written([term.name for term in (*self.terms, *self.outer)])

    @property
    def signature(self) -> str:
        """As checkpoints hold it. Every inner group is nested, so it goes without the subject."""
        within = [t.written(*t.inner or [self.study.subject]) for t in self.terms]
        return self._written([*within, *(f"outer{term.name}" for term in self.outer)])

    def _written(self, terms: list[str]) -> str:
        if self.structure != "independent" or not terms:
            terms.append(self.structure)
        return " + ".join(terms) + ("" if self.group is None else f" by {self.group}")

    @cached_property
    def n_random(self) -> int:
        return sum(term.size for term in self.terms)

    @property
    def per_group(self) -> int:
        return len(self.form.lower) + self.n_random

    @cached_property
    def blocks(self) -> list[tuple[int, int]]:
        """The first parameter and the order of every random-effects matrix."""
        return sorted(
            (first, term.design.rank) for term, firsts in self.term_parameters for first in firsts
        )

    @cached_property
    def term_parameters(self) -> list[tuple[RandomTerm, list[int]]]:
        """Every term, with its first parameter in each group; an outer term has only one."""
        found, first, n_groups = [], len(self.form.lower), len(self.group_labels)
        for term in self.terms:
            found.append((term, [first + group * self.per_group for group in range(n_groups)]))
            first += term.size
        first = n_groups * self.per_group
        for term in self.outer:
            found.append((term, [first]))
            first += term.size
        return found

    def levels(self, term: RandomTerm) -> Integers:
        """Each row's level of a term, numbered from zero without gaps."""
        if term.codes is None:
            return self.study.subjects
        if term in self.outer:
            return term.codes
        if term not in self._inner_levels:
            self._inner_levels[term] = pd.factorize(units_of(self.study.subjects, term.codes))[0]
        return self._inner_levels[term]

    @cached_property
    def _inner_levels(self) -> dict[RandomTerm, Integers]:
        return {}

    @property
    def without_effects(self) -> "Model":
        return replace(self, terms=(), outer=())

    def replacing(self, term: RandomTerm, *others: RandomTerm) -> "Model":
        """The model with a term dropped, or with narrower ones of its grouping in its place."""
        terms, outer = (
            tuple(new for old in own for new in (others if old is term else [old]))
            for own in (self.terms, self.outer)
        )
        return replace(self, terms=terms, outer=outer)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """Matrices above 1 by 1 are bounded as cones instead."""
        lower = [[-np.inf if t.size > 1 else 0.0] * t.size for t, _ in self.term_parameters]
        upper = [[np.inf] * len(own) for own in lower]
        return self._joined(self.form.lower, lower), self._joined(self.form.upper, upper)

    def _joined(self, structure: Floats, terms: list[Any]) -> Floats:
        """All parameters, from the structure's and each term's."""
        within, outer = terms[: len(self.terms)], terms[len(self.terms) :]
        return np.concatenate([structure, *within] * len(self.group_labels) + outer)

    def start(self, rho: float, variances: Floats | None = None) -> Floats:
        """Parameters that split the residual variance between the structure and the terms."""
        if variances is None:
            variances = np.full(len(self.form.values), self.study.variance)
        share = 0.4 if self.term_parameters else 0.0
        own = self.form.start((1 - share) * variances, rho)
        total = share * variances.sum() / len(variances)
        return self._joined(own, [shares * total for shares in self._even_shares])

    @cached_property
    def _even_shares(self) -> list[Floats]:
        """Random parameters that share a variance of one among uncorrelated effects."""
        ranks = [term.design.rank for term, _ in self.term_parameters]
        return [_identity(k) / (k * len(ranks)) for k in ranks]

    @property
    def n_first(self) -> int:
        """The starts that are always tried. The rest are for when those disagree."""
        # Random effects and a structure can each stand in for the other.
        return self.form.n_starts + 3 * bool(self.terms and not self.form.exchangeable)

    @property
    def n_starts(self) -> int:
        return self.n_first + (_RESERVE_STARTS if len(self.bounds[0]) <= 100 else 2)

    @cached_property
    def starts(self) -> Floats:
        """They depend on the data through one variance alone, so replicates can use them too."""
        return self.draw_starts(self.n_starts, self.study.variance)

    @cached_property
    def first_starts(self) -> Floats:
        """The first `n_first` of `starts`, which are all that most fits need."""
        if self.n_first == 1:
            return self.start(_CORRELATIONS[0])[None]
        return self.draw_starts(self.n_first, self.study.variance)

    def draw_starts(self, count: int, variance: float) -> Floats:
        """The first `count` starts, for residuals of this variance."""
        draws = _start_draws(count, len(self.form.values))
        return np.array([self.start(rho, variance * own) for rho, own in draws])

    @property
    def subject_groups(self) -> Integers:
        """Each subject's group."""
        groups = np.zeros(self.study.n_subjects, np.intp)
        groups[self.study.subjects] = self.groups
        return groups

    def random_matrices(self, theta: Floats) -> list[Floats]:
        """Each block's matrix, in the basis `z`."""
        return [theta[..., first + triangle_places(k)] for first, k in self.blocks]


@lru_cache(maxsize=4)
def _start_draws(count: int, m: int) -> tuple[tuple[float, Floats], ...]:
    """Each start's correlation, and a factor for each occasion's variance."""
    generator, draws = np.random.default_rng(0), []
    for index in range(count):
        rho = _CORRELATIONS[index] if index < len(_CORRELATIONS) else generator.uniform(-0.8, 0.98)
        draws.append((rho, frozen(generator.lognormal(0, 2.0 if index else 0.0, m))))
    return tuple(draws)


@lru_cache
def _identity(k: int) -> Floats:
    return frozen(np.equal(*triangle(k)).astype(np.float64))


@offering_to_drop
def read_model(study: Study, structure: Any, random: Any, group: Hashable | None) -> Model:
    """Check the options against the study."""
    subject = study.subject if study.subject_named else None
    bars = [*study.bars, *read_random(random, subject, list(study.table.arrays))]
    if structure is None and not bars and study.subject_named:
        raise ValueError(
            "Name a covariance structure, such as structure='unstructured' or 'ar1', or give "
            "random effects, such as random='~ 1'."
        )
    structure = read_structure("independent" if structure is None else structure)
    if not study.subject_named and (structure.name != "independent" or group is not None):
        option = f"structure={structure.name!r}" if group is None else f"group={group!r}"
        raise ValueError(
            f"{option} describes the covariance within subjects, so it needs subject, the column "
            "that names them."
        )
    form = structure._over(study.occasions, study.variance)
    if structure.name != "independent" and study.occasions.axes:
        _require_one_row_each(study, structure.name)
    terms, outer = read_terms(study, bars, form.exchangeable)
    groups, labels = np.zeros(len(study.y), np.intp), (None,)
    if group is not None:
        groups, labels = _read_groups(study, group)
    model = Model(
        structure=structure.name,
        study=study,
        form=form,
        terms=terms,
        group=group,
        groups=groups,
        group_labels=labels,
        outer=outer,
    )
    require_modest(model.per_group * len(labels) + sum(t.size for t in outer), len(form.values))
    return model


def _require_one_row_each(study: Study, structure: str) -> None:
    codes = study.occasions.codes
    repeated = pd.Index(study.subjects * (codes.max() + 1) + codes).duplicated()
    if repeated.any():
        row = int(repeated.argmax())
        subject = study.subject_labels.tolist()[study.subjects[row]]
        raise ValueError(
            f"Subject {subject!r} has more than one row at visit "
            f"{study.occasions.labels.tolist()[codes[row]]!r}, and {structure!r} allows one. "
            "Remove or average the repeats, or check that subjects in different groups have "
            "different names."
        )


def _read_groups(study: Study, group: Hashable) -> tuple[Integers, Any]:
    column = study.column(group)
    factor = as_factor(column, group)
    require_complete(factor.isna(), column, group)
    codes, of_subject = factor.codes.astype(np.intp), np.zeros(study.n_subjects, np.intp)
    of_subject[study.subjects] = codes
    if (mixed := np.unique(study.subjects[of_subject[study.subjects] != codes])).size:
        raise ValueError(
            f"group={group!r} changes within subject {listed(study.subject_labels[mixed])}. Each "
            "subject must stay in one group."
        )
    return codes, tuple(factor.categories)
