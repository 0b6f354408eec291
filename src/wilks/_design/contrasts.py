"""Linear functions of a design's coefficients, as people write them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from wilks._arrays import Floats
from wilks._design.formula import substitute
from wilks._design.labels import find_label
from wilks._design.matrix import Design
from wilks._text import listed


@dataclass(frozen=True, slots=True, eq=False)
class Contrast:
    """Rows of weights on the kept coefficients, and what each row means."""

    rows: Floats
    labels: tuple[str, ...]


def read_contrast(contrast: Any, design: Design) -> Contrast:
    """A contrast from any of these.

    - (factor, level, baseline), averaged over any terms that interact with the factor;
    - the name of a coefficient or a factor, or an expression such as "g[T.b] - g[T.c]";
    - a dict of coefficient names to weights, or a vector or matrix of weights;
    - a list of the first two kinds, to be tested together.
    """
    if isinstance(contrast, str):
        return _from_text(contrast, design)
    if isinstance(contrast, Mapping | pd.Series):
        row = np.zeros((1, len(design.every_name)))
        for name, weight in contrast.items():
            row[0, design.every_name.index(find_label(name, design.every_name, "coefficient"))] = (
                weight
            )
        return labelled(estimable(row, design), design)
    if isinstance(contrast, Sequence) and len(contrast):
        if len(contrast) == 3 and isinstance(contrast[0], str) and not _all_terms(contrast, design):
            return _between_levels(design, *contrast)
        if isinstance(contrast[0], str) or (
            isinstance(contrast[0], tuple) and isinstance(contrast[0][0], str)
        ):
            parts = [read_contrast(part, design) for part in contrast]
            return Contrast(np.vstack([p.rows for p in parts]), sum((p.labels for p in parts), ()))
    rows = np.array(contrast, dtype=np.float64, ndmin=2)
    if rows.ndim != 2 or rows.shape[1] not in (design.rank, len(design.every_name)):
        raise ValueError(
            f"A contrast needs a weight for each of the {design.rank} coefficients, "
            f"{listed(design.names, 20)}. Its shape is {np.shape(contrast)}."
        )
    return labelled(rows if rows.shape[1] == design.rank else estimable(rows, design), design)


def labelled(rows: Floats, design: Design) -> Contrast:
    """Name each row by its coefficients, or by the levels that it compares."""
    if not (np.isfinite(rows).all() and rows.any(axis=1).all()):
        raise ValueError("Each row of a contrast needs finite weights, not all of them zero.")
    baselines = dict(phrase.split(" = ", 1) for phrase in design.describe_baselines())
    directions = {
        f"{str(factor).strip()}[T.{level}]": f"{factor}: {level} over {baselines[str(factor)]}"
        for factor, levels in design.levels.items()
        if str(factor) in baselines
        for level in levels
    }
    labels = []
    for row in rows:
        terms = [
            f"{weight:+.4g}"[0] + ("" if abs(weight) == 1 else f" {abs(weight):.4g} *") + f" {name}"
            for weight, name in sorted(zip(row, design.names, strict=True), key=lambda t: t[0] < 0)
            if weight
        ]
        label = " ".join(terms).removeprefix("+ ")
        # Beside an interaction, a main effect compares the levels only at the others' baselines.
        interacts = any(label in name.split(":") for name in design.every_name if name != label)
        labels.append(label if interacts else directions.get(label, label))
    return Contrast(rows, tuple(labels))


def estimable(rows: Floats, design: Design) -> Floats:
    """Weights on every column, as weights on the kept ones."""
    if not design.can_estimate(rows).all():
        raise ValueError(
            f"The data cannot estimate this contrast: {'; '.join(design.describe_aliases())}. "
            "Drop one of the confounded terms, or compare other levels."
        )
    return rows[:, list(design.kept)]


def _all_terms(parts: Sequence[Any], design: Design) -> bool:
    names = [*design.every_name, *map(str, design.levels)]
    return all(
        isinstance(part, str) and any(name in part for name in names) for part in parts
    ) and (parts[0] not in design.levels or parts[1] not in design.levels[parts[0]])


def _between_levels(design: Design, factor: Any, level: Any, baseline: Any) -> Contrast:
    factor = find_label(factor, design.levels, "factor")
    level, baseline = (find_label(x, design.levels[factor], "level") for x in (level, baseline))
    if level == baseline:
        raise ValueError(f"The contrast compares {level!r} with itself. Name two levels.")
    assert design.formula is not None
    means = []
    for value in level, baseline:
        rows = design.formula.variables.copy()
        rows.loc[:, factor] = value
        means.append(design.formula.at(rows).mean(axis=0))
    row = estimable((means[0] - means[1])[None], design)
    return Contrast(row, (f"{factor}: {level} over {baseline}",))


def _from_text(text: str, design: Design) -> Contrast:
    for factor, levels in design.levels.items():
        if text.strip() == str(factor).strip():
            return read_contrast([(factor, level, levels[0]) for level in levels[1:]], design)
    if text in design.every_name:
        return read_contrast({text: 1.0}, design)
    expression, used = substitute(text, design.every_name)
    try:
        parsed = LinearConstraints.from_spec(expression, [f"_column{i}_" for i in range(len(used))])
    except (FormulaicError, KeyError, RuntimeError, ValueError) as error:
        raise ValueError(
            f"The contrast {text!r} is not a linear expression in the coefficients, which are "
            f"{listed(design.every_name, 20)}."
        ) from error
    if parsed.constraint_values.any():
        raise ValueError(f"The contrast {text!r} has a constant, but is tested against zero.")
    rows = np.zeros((len(parsed.constraint_matrix), len(design.every_name)))
    rows[:, [design.every_name.index(str(name)) for name in used]] = parsed.constraint_matrix
    return labelled(estimable(rows, design), design)
