"""Reading `random`: each term's columns, and the groups that share its coefficients."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wilks._arrays import Floats, Integers
from wilks._design import Design, contains, read_design
from wilks._design.labels import find_label, identify, plain
from wilks._text import listed
from wilks.covariance.model._study import Study

_MOST_RANDOM_COLUMNS = 12


@dataclass(frozen=True, slots=True, eq=False)
class RandomTerm:
    """Random coefficients for each subject, or for each group within a subject.

    They are fitted as coefficients of `z`, whose columns are uncorrelated with unit mean square.
    """

    factor: Hashable  # its key in `random`
    inner: tuple[Hashable, ...]  # the columns that name groups within a subject, if any
    design: Design
    columns: Floats  # the formula's own
    z: Floats
    codes: Integers | None  # of `inner`

    @property
    def size(self) -> int:
        return self.design.rank * (self.design.rank + 1) // 2

    @property
    def to_natural(self) -> Floats:
        """Takes coefficients of `z` to those of the formula's columns."""
        return np.asarray(self.design.inverse_triangle * np.sqrt(len(self.design.basis)))

    def written(self, *grouping: Hashable) -> str:
        """In lme4's notation."""
        return f"({self.design.label.lstrip('~ ')} | {_nested(*grouping)})"


def grouping_columns(key: Hashable, columns: pd.Index) -> list[Hashable]:
    """The columns that a key of `random` names: one, or several joined by colons."""
    whole = not isinstance(key, str) or plain(key) in map(plain, columns)
    parts = [key] if whole else [part.strip().strip("`") for part in str(key).split(":")]
    return list(dict.fromkeys(find_label(part, columns, "column") for part in parts))


def read_terms(study: Study, random: Any) -> tuple[RandomTerm, ...]:
    """The terms of a formula for the subject, or of a dict of groups to formulas."""
    if random is None:
        return ()
    formulas = random if isinstance(random, Mapping) else {study.subject: random}
    if not formulas:
        raise ValueError("random is empty. Give it a formula such as '~ 1', or leave it out.")
    terms = tuple(_read_term(study, key, formula) for key, formula in formulas.items())
    if len({term.factor for term in terms}) < len(terms):
        raise ValueError(
            f"Two of the keys {listed(formulas)} of random are one column. Join their formulas."
        )
    return terms


def units_of(subjects: Integers, codes: Integers | None) -> Integers:
    """For each row, a number for its subject and its group within that."""
    return subjects if codes is None else subjects * (codes.max() + 1) + codes


def _nested(*names: Hashable) -> str:
    return ":".join(map(str, names))


def _read_term(study: Study, key: Hashable, formula: Any) -> RandomTerm:
    if not isinstance(formula, str):
        raise TypeError(
            f"random must be a formula such as '~ 1 + time', or a dict of groups to formulas, not "
            f"{formula!r}."
        )
    design, names = read_design(formula, study.data), grouping_columns(key, study.data.columns)
    if aliases := design.describe_aliases():
        raise ValueError(
            f"The random effects are not identified: {'; '.join(aliases)}. Drop a term."
        )
    if not 0 < design.rank <= _MOST_RANDOM_COLUMNS:
        raise ValueError(
            f"random={formula!r} has {design.rank} columns, and must have 1 to "
            f"{_MOST_RANDOM_COLUMNS}. For a variance and covariance of every visit, use a "
            "structure."
        )
    factor = names[0] if len(names) == 1 else _nested(*names)
    inner, codes = tuple(name for name in names if name != study.subject), None
    for name in inner:
        own = identify(study.data[name], name)[0]
        codes = own if codes is None else pd.factorize(units_of(codes, own))[0]
    units = pd.factorize(units_of(study.subjects, codes))[0]
    if study.subject not in names and codes is not None and units.max() > codes.max():
        raise ValueError(_not_nested(study, factor, formula, units.max() < study.n_subjects))
    if units.max() < study.design.rank:
        indicators = np.eye(units.max() + 1)[units] * design.basis[:, :1]
        if contains(study.design.basis, indicators / np.abs(indicators).max()):
            raise ValueError(
                f"The model is not identified: the mean already has a coefficient for every "
                f"{factor!r}, which leaves nothing to its random effect. Drop one of the two."
            )
    z = design.basis * np.sqrt(len(study.y))
    return RandomTerm(factor, inner, design, design.matrix, z, codes)


def _not_nested(study: Study, factor: Hashable, formula: str, encloses: bool) -> str:
    subject = study.subject
    if encloses:
        return (
            f"Each {factor!r} holds whole subjects, so they are not independent. Make the "
            f"outermost grouping the subject: subject={factor!r}, random={{{factor!r}: "
            f"{formula!r}, {_nested(factor, subject)!r}: '~ 1'}}."
        )
    return (
        f"The labels of {factor!r} recur across subjects, so random={{{factor!r}: ...}} is "
        f"ambiguous. If each {subject!r} has groups of its own, write the nested key "
        f"{_nested(subject, factor)!r}. If subjects share them, the effects are crossed, which "
        f"cannot be fitted: put {factor!r} in the mean as a factor instead."
    )
