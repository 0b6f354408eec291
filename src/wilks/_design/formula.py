"""Evaluating a formula over a table, through formulaic.

formulaic runs a formula's function calls as Python, and cannot take every column name there. So
each column that a formula mentions is replaced by a placeholder, and names are restored afterwards.
It would also drop incomplete rows and keep unused levels, so columns are prepared first.
"""

import functools
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd

from wilks._arrays import Floats
from wilks._design.labels import (
    as_factor,
    as_floats,
    by_label,
    find_label,
    gaps_in,
    is_factor,
    native,
    plain,
    require_complete,
    tidy,
)
from wilks._design.namespace import Namespace, callers_names
from wilks._design.plain import Built, Terms, build_plain
from wilks._design.remembered import remembered
from wilks._text import listed

MOST_COLUMNS = 2_000
PLACEHOLDER = re.compile(r"_column([0-9]+)_")
# Columns that the caller has already taken from the table, which pandas is slow to do again.
Taken = Mapping[Hashable, pd.Series]
_parse = functools.lru_cache(formulaic.Formula)


def substitute(text: str, names: Iterable[Hashable]) -> tuple[str, list[Hashable]]:
    """`text` with a placeholder for each name in it, and the names in the placeholders' order.

    A name may be in backticks, or in another letter case where that is unambiguous.
    """
    mentions, rest = _mentions(text, names)
    parts, used = [], list[Hashable]()
    for before, word, name, doubtful in mentions:
        if doubtful and word in callers_names(word):
            parts.append(before + word)
            continue
        if name not in used:
            used.append(name)
        parts.append(f"{before}_column{used.index(name)}_")
    return "".join([*parts, rest]), used


class _Mention(NamedTuple):
    before: str  # the text since the last one
    word: str
    name: Hashable
    doubtful: bool  # In I(t - T), the caller's T, if she has one, is not the column t.


@remembered
def _mentions(text: str, names: Sequence[Hashable]) -> tuple[tuple[_Mention, ...], str]:
    """The words that can stand for columns, and the text after the last."""
    text = re.sub(r"""(?<![\w.])Q\(\s*(['"])(.*?)\1\s*\)""", r"`\2`", text)
    text, found, done = unicodedata.normalize("NFC", text), [], 0
    for match in _names_pattern(tuple(map(str, names))).finditer(text):
        if match.lastindex is None:
            continue
        word, doubtful = match.group(match.lastindex), False
        name = find_label(word, names, "column")
        if match.lastindex == 2:
            if not (attribute := re.match(r"\.(\w*)", text[match.end() :])):
                doubtful = word != name and name in re.findall(r"\w+", text)
            elif word in ("np", "pd") or not hasattr(pd.Series, attribute.group(1)):
                continue  # age.mean(), but not np.mean(age)
        found.append(_Mention(text[done : match.start()], word, name, doubtful))
        done = match.end()
    return tuple(found), text[done:]


def masked(text: str, names: Iterable[Hashable] = ()) -> str:
    """With filler for quotations and for names such as "dose (mg)", so only syntax shows."""

    def filler(match: re.Match[str]) -> str:
        return match.group() if match.group().isidentifier() else "_" * len(match.group())

    return _names_pattern(tuple(map(str, names))).sub(filler, text)


@functools.lru_cache(maxsize=32)
def _names_pattern(names: tuple[str, ...]) -> re.Pattern[str]:
    """Matches a name in backticks (group 1), a bare name (group 2), or quoted text."""
    known = {plain(name) for name in names}
    # A name such as "a + b" or "a:b" beside columns a and b needs backticks, as does a number.
    bare = [
        name
        for name in map(tidy, names)
        if name.isidentifier()
        or any(plain(w) not in known and not w.isdigit() for w in re.findall(r"\w+", name))
    ]
    spelled = "|".join(
        r"\s+".join(map(re.escape, name.split())) for name in sorted(bare, key=len, reverse=True)
    )
    pattern = rf"""`([^`]*)`|(?<![\w.])({spelled or "(?!)"})(?![\w(]|\s*=[^=])|'[^']*'|"[^"]*\x22"""
    return re.compile(pattern, re.IGNORECASE)


def restore(text: str, used: Sequence[Hashable]) -> str:
    """Undo `substitute`."""
    return PLACEHOLDER.sub(lambda match: str(used[int(match.group(1))]).strip(), text)


@dataclass(frozen=True, eq=False)
class Evaluated:
    """A formula's matrix, and what is needed to evaluate it again on other rows."""

    matrix: Floats
    names: tuple[str, ...]
    prepared: Mapping[Hashable, Any]  # the columns, under their own names
    levels: Mapping[Hashable, tuple[Any, ...]]  # of each variable that entered as a factor
    terms: frozenset[Hashable]  # the variables that stand bare in the formula
    origins: Mapping[Hashable, Any]  # of each date or duration, which is in days since then
    namespace: Namespace  # the caller's constants and functions, as they were
    text: str  # with placeholders
    built_spec: Any  # None if formulaic was not needed

    @functools.cached_property
    def variables(self) -> pd.DataFrame:
        return _table(self.prepared, len(self.matrix))

    @functools.cached_property
    def spec(self) -> Any:
        """formulaic's account of the columns."""
        if self.built_spec is not None:
            return self.built_spec
        renamed = with_placeholders(self.variables)
        return build(_parse(self.text), renamed, self.namespace).model_spec


def _table(prepared: Mapping[Hashable, Any], n_rows: int) -> pd.DataFrame:
    return pd.DataFrame(dict(prepared), index=pd.RangeIndex(n_rows))


def with_placeholders(variables: pd.DataFrame) -> pd.DataFrame:
    return variables.set_axis([f"_column{i}_" for i in range(variables.shape[1])], axis=1)


def evaluate(
    formula: str, data: pd.DataFrame, *, intercept: bool = True, taken: Taken | None = None
) -> Evaluated:
    """The matrix of a right-hand side such as "~ batch + condition"."""
    left, _, right = formula.partition("~") if _has_tilde(formula) else ("", "", formula)
    if left.strip():
        raise ValueError(f"The formula {formula!r} must have nothing before the '~'.")
    columns = data.columns.tolist()
    text, used = substitute(right, columns)
    namespace = callers_names(text)
    if outside := _one_value_a_row(namespace, data.index):
        data = data.assign(**outside)
        text, used = substitute(right, data.columns)
        namespace = callers_names(text)
    if "|" in text and has_bar(masked(text)):
        raise ValueError(f"The formula {formula!r} has a '|', but only fixed terms belong here.")
    given = {name: native(_one_column(data, name, taken)) for name in used}
    origins = {name: column.min() for name, column in given.items() if column.dtype.kind in "mM"}
    prepared = {
        name: _prepare(given[name], name, f"C(_column{i}_" in text) for i, name in enumerate(used)
    }
    text, values, spec = text if intercept else f"0 + {text}", list(prepared.values()), None
    try:
        factors, strays = _factors(text)
        if strays:
            raise ValueError(
                f"The formula {formula!r} could not be evaluated: {strays[0]!r} is not a "
                f"column. Add it to the table, or use one of {listed(columns, 20)}."
            )
        _require_modest(factors, values, formula)
        if (built := build_plain(factors, values, len(data))) is None:
            general = build(_parse(text), with_placeholders(_table(prepared, len(data))), namespace)
            built, spec = _described(general, len(data)), general.model_spec
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        cause = restore(str(error).splitlines()[0], used)
        raise ValueError(
            f"The formula {formula!r} could not be evaluated. {cause} The columns are "
            f"{listed(columns, 20)}."
        ) from error
    matrix, names = built.matrix, tuple(restore(name, used) for name in built.names)
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(
            f"The term {names[column]!r} is {matrix[row, column]} in row {data.index[row]!r}. "
            "Correct the value, or drop that row."
        )
    levels = {used[place]: own for place, own in built.levels.items()}
    terms = frozenset(used[place] for place in built.bare)
    return Evaluated(matrix, names, prepared, levels, terms, origins, namespace, text, spec)


def variables_of(formula: str, data: pd.DataFrame) -> dict[Hashable, pd.Series]:
    """The columns, and the caller's vectors, that a formula mentions. None may have a gap."""
    text, _ = substitute(formula, data.columns)
    if outside := _one_value_a_row(callers_names(text), data.index):
        data = data.assign(**outside)
    found = {name: _one_column(data, name) for name in substitute(formula, data.columns)[1]}
    for name, column in found.items():
        require_complete(gaps_in(column), column, name)
    return found


def _described(general: Any, n_rows: int) -> Built:
    spec = general.model_spec
    matrix = np.asarray(general, dtype=np.float64).reshape(n_rows, len(spec.column_names))
    levels = {
        int(found.group(1)): tuple(state.levels)
        for factor, state in spec.factor_contrasts.items()
        if (found := re.match(rf"(?:C\()?{PLACEHOLDER.pattern}(?:[,)]|$)", factor.expr))
    }
    bare = [PLACEHOLDER.fullmatch(factor.expr) for factor in spec.factors]
    return Built(matrix, spec.column_names, levels, [int(f.group(1)) for f in bare if f])


def build(parsed: Any, renamed: pd.DataFrame, namespace: Namespace) -> Any:
    """formulaic's matrix, with every row kept."""
    with np.errstate(all="ignore"):
        return parsed.get_model_matrix(
            renamed, context=namespace, output="numpy", na_action="ignore"
        )


def has_bar(signs: str) -> bool:
    """Whether `masked` text has a '|' outside every call, inside which it would be Python's."""
    in_call: list[bool] = []
    for sign in re.findall(r"[\w.]*\(|[)|]", signs):
        if sign == ")":
            del in_call[-1:]
        elif sign != "|":
            in_call.append(sign != "(")
        elif not any(in_call):
            return True
    return False


def _has_tilde(formula: str) -> bool:
    """Whether there is a '~' before any call, inside which it would be Python's negation."""
    before = formula.partition("~")[0]
    return before != formula and before.count("(") == before.count(")")


def _one_value_a_row(namespace: Namespace, index: pd.Index) -> dict[str, Any]:
    """The caller's vectors that serve as columns."""
    found = {}
    for name, value in namespace.items():
        if isinstance(value, pd.Series) and len(value) >= len(index):
            found[name] = by_label(value, index, name).array
        elif isinstance(value, np.ndarray | pd.Categorical) and value.shape == index.shape:
            found[name] = value
    return found


def _one_column(data: pd.DataFrame, name: Hashable, taken: Taken | None = None) -> pd.Series:
    column = taken[name] if taken and name in taken else data[name]
    if column.ndim != 1:
        raise ValueError(f"More than one column is called {name!r}. Rename or drop all but one.")
    return column


@functools.lru_cache
def _factors(text: str) -> tuple[Terms, tuple[str, ...]]:
    """Each term's factors; and the bare names that are no column, whatever the caller has."""
    terms = [term.factors for term in _parse(text)]
    strays = tuple(
        factor.expr
        for term in terms
        for factor in term
        if factor.eval_method.value == "lookup" and not PLACEHOLDER.search(factor.expr)
    )
    return tuple(tuple(f.expr for f in term if f.expr != "1") for term in terms), strays


def _prepare(column: pd.Series, name: Hashable, coded: bool) -> Any:
    values: Any
    if is_factor(column):
        values = as_factor(column, name)
        _require_labels(values.categories, name)
    elif column.dtype.kind in "mM":
        values = ((column - column.min()) / pd.Timedelta(days=1)).to_numpy()
    else:
        values = as_floats(column)
        if coded and (values == np.round(values)).all() and (np.abs(values) < 2**53).all():
            values = values.astype(np.int64)  # So that C(x) has levels 1 and 2, not 1.0 and 2.0.
    require_complete(pd.isna(values), column, name)
    return values


def _require_labels(levels: pd.Index, name: Hashable) -> None:
    """Refuse a column of numbers that one stray word has turned into text."""
    if len(levels) <= 5:
        return
    numeric = pd.notna(pd.to_numeric(levels.to_numpy(), errors="coerce"))
    if numeric.mean() > 0.8 and not numeric.all():
        raise ValueError(
            f"Column {name!r} holds numbers but also the text {listed(levels[~numeric])}. "
            "Convert it with pandas.to_numeric, or if it is a factor, give its levels names."
        )


def _require_modest(terms: Terms, variables: Sequence[Any], formula: str) -> None:
    """Refuse, before it is built, a matrix with a column for every row's own label."""
    for term in terms:
        width = 1
        for factor in term:
            for found in PLACEHOLDER.finditer(factor):
                values = variables[int(found.group(1))]
                if isinstance(values, pd.Categorical):
                    width *= len(values.categories)
                elif factor.startswith("C("):
                    width *= len(pd.unique(values))
        if width > MOST_COLUMNS:
            raise ValueError(
                f"A term of {formula!r} has {width:,} columns, over the limit of {MOST_COLUMNS:,}. "
                "Check that no identifier or number is being read as a factor."
            )
