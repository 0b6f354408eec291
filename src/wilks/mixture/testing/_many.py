"""The same test for many small data sets."""

import os
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks._arguments import Seed, choice, seed_from, whole_number
from wilks._arrays import Floats, Integers
from wilks._compiled.streams import generator
from wilks._compiled.threads import check_interrupt
from wilks._progress import progress_bar
from wilks._text import Displayed, counted, shown, summary
from wilks.inference.batches import multiplicity
from wilks.inference.batches.own_nulls import OwnNulls
from wilks.inference.laws.tails import count_hits_of_each
from wilks.inference.running.checkpoint import Identity, identify
from wilks.inference.running.replication import MOST_REPLICATES, Execution, replicate
from wilks.mixture._diagnostics import why_no_maximum
from wilks.mixture._model import read_data
from wilks.mixture._settings import MAX_ITER, MOST_COMPONENTS, TOL, Families, Options, read_options
from wilks.mixture._solve import solve_checked
from wilks.mixture.blocks.gaussian.block import GaussianBlock
from wilks.mixture.blocks.limits.reading import by_column, is_for_all
from wilks.mixture.constraints import Constraint, Floor, ShrinkingFloor
from wilks.mixture.data._input import read_table
from wilks.mixture.data._kept import split_columns
from wilks.mixture.data._labels import in_order_of, labels_of
from wilks.mixture.margins.choice import margins_signature
from wilks.mixture.testing._bootstrap import ComponentTest
from wilks.mixture.testing._nesting import default_penalty
from wilks.mixture.testing._skew import allowance

if TYPE_CHECKING:
    import pandas as pd

_SHARED_REPLICATES = 100_000
# A shared null costs as much as this many of a column's own, stopped early.
_FEWEST_SHARING = 20
_MOST_AT_ONCE = 4_000
_NOTES_PRINTED = 3


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class ManyTests(Displayed):
    """Arrays over the data sets. One that cannot be tested has NaN, and its reason in `notes`."""

    names: list[Any]
    statistic: Floats
    pvalue: Floats
    padj: Floats
    n_boot: Any
    notes: list[str]
    seed: int

    def to_frame(self) -> "pd.DataFrame":
        """A row for each data set, with its statistic, p-values, replicates and note."""
        import pandas as pd

        columns = {name: getattr(self, name) for name in ("statistic", "pvalue", "padj", "n_boot")}
        return pd.DataFrame(
            columns | {"note": self.notes}, pd.Index(self.names, tupleize_cols=False)
        )

    def __repr__(self) -> str:
        leaders = self.to_frame().drop(columns="note").sort_values("pvalue").head()
        title = (
            f"{counted(len(self.names), 'mixture test')}: {np.count_nonzero(self.padj <= 0.05):,} "
            f"with padj at most 0.05, {np.count_nonzero(np.isnan(self.pvalue)):,} not tested"
        )
        notes = [
            f"{name}: {note}" for name, note in zip(self.names, self.notes, strict=True) if note
        ]
        if len(notes) > _NOTES_PRINTED:
            notes[_NOTES_PRINTED:] = [
                f"to_frame() has notes on {len(notes) - _NOTES_PRINTED:,} more."
            ]
        return summary(title, [shown(leaders, float_format="%.4g")], notes)


@dataclass(frozen=True, slots=True)
class _Draws:
    """The replicates of data sets, each from a seed of its own."""

    tests: list[ComponentTest]

    def __call__(self, seed: int, members: Integers, start: int, stop: int) -> Floats:
        rows = []
        for index in members.tolist():
            check_interrupt()
            rows.append(self.tests[index](seed_from(generator(seed, index)), start, stop))
        return np.array(rows)


def lrt_many(
    columns: Any,
    k: int,
    *,
    adjust: str | None = "bh",
    penalty: float | None = None,
    n_boot: int = 9_999,
    family: Families = "auto",
    covariance: str | None = None,
    constraint: Constraint | None = None,
    resolution: Any = "auto",
    bounds: Any = "auto",
    margins: str = "auto",
    missing: str = "raise",
    n_starts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> ManyTests:
    """`lrt` for each column of a table, or each item of a list or dict, with adjusted p-values.

    Against one univariate normal, with no rounding or limit, the null law depends only on n. Twenty
    or more data sets of one size then share a null of 100,000 replicates, or `n_boot` if that is
    more. Any other has its own, of at most `n_boot`, stopped early. `checkpoint` is a folder.
    A dict or Series for `resolution` or `bounds` names the data sets, or else the columns of each.

    Returns
    -------
    A `ManyTests`, with a row for each data set in `to_frame()`.
    """
    k = whole_number("k", k, 1, MOST_COMPONENTS - 1)
    n_boot = whole_number("n_boot", n_boot, 1, MOST_REPLICATES)
    adjust = choice("adjust", adjust or "none", multiplicity.METHODS)
    options, _ = read_options(
        k + 1,
        family=family,
        constraint=constraint,
        bounds=bounds,
        margins=margins,
        missing=missing,
        n_starts=n_starts,
        max_iter=max_iter,
        tol=tol,
    )
    data, of_table = _read_items(columns)
    resolutions, limits = _resolution_of_each(resolution, data), _bounds_of_each(bounds, data)
    tests: dict[int, ComponentTest] = {}
    statistics, notes = np.full(len(data), np.nan), [""] * len(data)
    with progress_bar(len(data), "fit", progress) as advance:
        for index, (_, x) in enumerate(data):
            try:
                own = replace(options, resolution=resolutions[index], bounds=limits[index])
                test = _plan(x, own, k, covariance, penalty)
                statistics[index] = _observe(test)
                notes[index] = " ".join([*of_table, *_notes_on(test)])
                tests[index] = test
            except ValueError as error:
                notes[index] = str(error)
            advance(1)
    if not tests:
        raise ValueError(f"No data set could be tested. {notes[0] if notes else 'There are none.'}")

    def run(name: str, task: Any, count: int, seed: Seed | None, unit: str) -> tuple[Floats, int]:
        path = None if checkpoint is None else os.path.join(checkpoint, f"{name}.npz")
        execution = Execution(n_jobs=n_jobs, executor=executor, progress=progress, checkpoint=path)

        def identity() -> Identity:
            digests = [_digest(test) for test in tests.values()]
            return identify(
                name, digests, k, n_boot, penalty, options.signature, covariance or "VVV"
            )

        return replicate(task, count, seed, execution, identity=identity, unit=unit)

    sizes = {index: _pivotal_size(test) for index, test in tests.items()}
    tallies = Counter(sizes.values())
    shared = sorted(n for n, count in tallies.items() if n and count >= _FEWEST_SHARING)
    pvalues, used = np.full(len(data), np.nan), np.zeros(len(data), np.int64)
    for n in shared:
        members = [index for index in tests if sizes[index] == n]
        count = max(n_boot, _SHARED_REPLICATES)
        draws, rng = run(f"null-{n}", tests[members[0]], count, rng, "replicate")
        pvalues[members] = (1 + count_hits_of_each(statistics[members], draws)) / (1 + len(draws))
        used[members] = len(draws)
    if alone := [index for index in tests if sizes[index] not in shared]:
        task = OwnNulls(
            statistics=statistics[alone],
            draw=_Draws([tests[index] for index in alone]),
            n_boot=n_boot,
            most_at_once=_MOST_AT_ONCE,
        )
        rows, rng = run("own", task, len(alone), rng, "test")
        pvalues[alone], used[alone] = rows.T
    return ManyTests(
        names=[name for name, _ in data],
        statistic=statistics,
        pvalue=pvalues,
        padj=multiplicity.adjust(pvalues, adjust),
        n_boot=used,
        notes=notes,
        seed=seed_from(rng),
    )


def _plan(
    x: Any, options: Options, k: int, covariance: str | None, penalty: float | None
) -> ComponentTest:
    sample, own = read_data(x, options, covariance, None)
    if reason := own.obstacle(sample, k + 1):
        raise ValueError(reason)
    chosen = default_penalty(own, penalty)
    null = solve_checked(sample, own, k)[-1]
    if reason := why_no_maximum(sample, own, null):
        raise ValueError(reason)
    return ComponentTest(
        sample=sample,
        null=null,
        null_settings=own,
        settings=own,
        k=k + 1,
        penalty=chosen,
        allowance=allowance(sample, own, null.parameters, penalty),
    )


def _observe(test: ComponentTest) -> float:
    if np.isnan(statistic := test.statistic()):
        raise ValueError(f"The fit of {test.k} components failed. Look for extreme outliers.")
    return statistic


def _resolution_of_each(resolution: Any, data: list[tuple[Any, Any]]) -> list[Any]:
    if labels_of(resolution) is None or not data or len(read_table(data[0][1]).columns) > 1:
        return [resolution] * len(data)
    return list(in_order_of([name for name, _ in data], resolution, "resolution"))


def _bounds_of_each(bounds: Any, data: list[tuple[Any, Any]]) -> list[Any]:
    if is_for_all(bounds) or not data or len(read_table(data[0][1]).columns) > 1:
        return [bounds] * len(data)
    return by_column(bounds, [name for name, _ in data])


def _notes_on(test: ComponentTest) -> tuple[str, ...]:
    if (limits := test.settings.limits) is None:
        return test.sample.notes
    return (f"The data are {limits.describe(test.sample.column_names)}.", *test.sample.notes)


def _digest(test: ComponentTest) -> str:
    limits = test.settings.limits
    margins = margins_signature(test.sample, test.settings)
    return f"{test.sample.digest}{limits.pairs if limits else ''}{margins}"


def _read_items(columns: Any) -> tuple[list[tuple[Any, Any]], tuple[str, ...]]:
    """The data sets with their names, and notes that hold for all."""
    if isinstance(columns, Mapping):
        return list(columns.items()), ()
    if hasattr(columns, "columns") or (isinstance(columns, np.ndarray) and columns.ndim == 2):
        return split_columns(columns)
    if not isinstance(columns, list | tuple):
        raise TypeError("columns must be a table, or a list or dict of data sets.")
    return list(enumerate(columns)), ()


def _pivotal_size(test: ComponentTest) -> int | None:
    """The number of rows, if it alone determines the null law."""
    sample, settings = test.sample, test.settings
    plain = (
        test.k == 2
        and type(settings.block) is GaussianBlock
        and not (sample.is_rounded or sample.incomplete or settings.limits)
    )
    unitless = not isinstance(settings.constraint, Floor | ShrinkingFloor)
    # With several columns, the starts depend on their correlations.
    return round(sample.total) if plain and unitless and sample.d == 1 else None
