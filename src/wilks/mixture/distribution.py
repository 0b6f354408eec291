"""A mixture as a probability distribution."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wilks._arguments import Seed, choice, seed_from, whole_number
from wilks._arrays import Floats, Integers, frozen
from wilks._text import counted
from wilks.mixture._settings import MOST_COMPONENTS, read_weights
from wilks.mixture.blocks.base import Block, moments_of
from wilks.mixture.blocks.limits.families import through_limits, with_exact_tails
from wilks.mixture.blocks.limits.limits import Limits, clip
from wilks.mixture.blocks.registry import block_of_law
from wilks.mixture.blocks.univariate._interface import IMPOSSIBLE
from wilks.mixture.components import Binomial, Component, Independent, aligned
from wilks.mixture.core._family import Family
from wilks.mixture.core._replicates import Simulator
from wilks.mixture.core._rows import MISSING, Rows
from wilks.mixture.data._input import MOST_VALUES, read_table
from wilks.mixture.data._sample import Role, are_gaps_scattered

ROWS_AT_ONCE = 16_384


@dataclass(frozen=True, slots=True, eq=False, init=False)
class Mixture:
    """Components with every parameter given, and their weights, which are equal if omitted.

    With `names`, or parameters that are Series, the columns of a data frame are matched by name.
    With `missing="ignore"`, here or in a call, a row with NaN is judged by the values that it has.
    With a fit's `limits`, a value at or beyond one has the probability of all that lies beyond, and
    draws are clipped there.
    """

    components: tuple[Component, ...]
    weights: Floats
    names: tuple[Hashable, ...] | None
    missing: str
    limits: Limits | None

    def __init__(
        self,
        components: Sequence[Component],
        weights: ArrayLike | None = None,
        *,
        names: Sequence[Hashable] | None = None,
        missing: str = "raise",
        limits: Limits | None = None,
    ) -> None:
        components = tuple(components)
        k = whole_number("The number of components", len(components), 1, MOST_COMPONENTS)
        if not all(isinstance(component, Component) for component in components):
            raise TypeError("components must be a list such as [Normal(0, 1), Normal(3, 1)].")
        if free := [component for component in components if not component._is_fixed]:
            raise ValueError(
                f"Every parameter of a Mixture must be given, but {free[0]!r} lacks one."
            )
        if len({component._columns for component in components}) > 1:
            raise ValueError("The components must be for the same number of columns.")
        if names is None:
            labels = next((c._names for c in components if c._names), None)
            names = None if labels is None or labels == tuple(range(len(labels))) else labels
        elif len(names := tuple(names)) != components[0]._columns:
            raise ValueError(
                f"names has {counted(len(names), 'name')}, and the components are for "
                f"{counted(components[0]._columns, 'column')}. Give one name for each column."
            )
        components = aligned(components, names)
        if names is not None and isinstance(components[0], Independent):
            components = tuple(component._with(_names=tuple(names)) for component in components)
        if limits is not None and not (
            isinstance(limits, Limits) and len(limits.ends) == components[0]._columns
        ):
            raise ValueError("limits must be `fit.distribution.limits`, for the same columns.")
        object.__setattr__(self, "limits", limits)
        shares = read_weights(np.full(k, 1 / k) if weights is None else weights, k)
        object.__setattr__(self, "components", components)
        object.__setattr__(self, "weights", frozen(np.array(shares)))
        object.__setattr__(self, "names", None if names is None else tuple(names))
        object.__setattr__(self, "missing", choice("missing", missing, ["raise", "ignore"]))

    @property
    def means(self) -> Floats:
        """Shape (k, d)."""
        return moments_of(self.components)[0]

    @property
    def covariances(self) -> Floats:
        """Shape (k, d, d)."""
        return moments_of(self.components)[1]

    def logpdf(self, x: Any, *, missing: str | None = None) -> Any:
        """The log-density of each row, or of one value."""
        logs = np.concatenate([logs for _, logs in self._classify(x, missing, strict=False)])
        logs[logs < 0.5 * IMPOSSIBLE] = -np.inf
        return logs.item() if np.isscalar(x) else logs

    def predict_proba(self, x: Any, *, missing: str | None = None) -> Floats:
        """Each row's probability of coming from each component, shape (n, k)."""
        return np.concatenate([shares.T for shares, _ in self._classify(x, missing)])

    def predict(self, x: Any, *, missing: str | None = None) -> Integers:
        """Each row's most probable component."""
        return np.concatenate([shares.argmax(axis=0) for shares, _ in self._classify(x, missing)])

    def sample(self, n: int, rng: Seed | None = None, *, return_labels: bool = False) -> Any:
        """Draw `n` rows: shape (n, d), (n,) for one column, or a data frame for mixed columns.

        Optionally also their components.
        """
        d = self.components[0]._columns
        n = whole_number("n", n, 1, MOST_VALUES // d)
        block = self._block
        family, theta = self._compiled(block, False)
        # With a template the rows come in random order, rather than one component after another.
        template = np.zeros((d, n))
        for parts in zip(*(component._factors for component in self.components), strict=True):
            if binomials := [part for part in parts if isinstance(part, Binomial)]:
                if np.size(binomials[0].trials) not in (1, n):
                    raise ValueError(
                        f"n must be {np.size(binomials[0].trials)}, the number of rows with trials."
                    )
                template = np.vstack([template, np.broadcast_to(binomials[0].trials, n)])
        zeros, labels = np.zeros(len(template)), np.zeros(n, np.intp)
        simulator = Simulator(
            family, theta, n, zeros, zeros, [zeros[:0]] * len(zeros), block.support, template
        )
        x = block.as_data(simulator.simulate(seed_from(rng), 0, labels)[:d], self.names)
        return (x, labels) if return_labels else x

    @property
    def _block(self) -> Block:
        block = block_of_law(self.components)
        return with_exact_tails(block) if self.limits else block

    def _compiled(
        self, block: Block, incomplete: bool, scattered: bool = False
    ) -> tuple[Family, Floats]:
        limited = through_limits(block, self.limits, np.zeros(block.d), scattered)
        family = limited.evaluator(len(self.weights), incomplete)
        return family, family.pack(
            self.weights, block.values_of(self.components, np.zeros(block.d))
        )

    def _classify(
        self, x: Any, missing: str | None, strict: bool = True
    ) -> Iterator[tuple[Floats, Floats]]:
        d = self.components[0]._columns
        ignores = choice("missing", missing or self.missing, ["raise", "ignore"]) == "ignore"
        table = read_table(self._as_rows(x), self.names)
        if len(table.columns) != d:
            raise ValueError(
                f"The mixture has {counted(d, 'column')} but the data have {len(table.columns)}. "
                "Pass the same columns that it was fitted to."
            )
        data, block = self._block.encode(replace(table, names=self.names or table.names), ignores)
        if self.limits:
            clip(data.values[:d, : data.n], self.limits.ends, self.limits.spreads)
        discrete = [c for c, role in enumerate(block.roles) if role is Role.DISCRETE]
        has_gaps = ignores and bool(data.values.max() == MISSING)
        scattered = has_gaps and are_gaps_scattered(data.values[:d, : data.n])
        family, theta = self._compiled(block, has_gaps, scattered)
        for first in range(0, data.n, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, data.n - first)
            values = data.values[:d, first : first + count]
            empty = np.flatnonzero(has_gaps and (values == MISSING).all(axis=0))
            values[:, empty] = 0.0  # No kernel needs to know of rows that hold nothing.
            shares, logs = family.classify(Rows.view(data.values, None, first, count, count), theta)
            if discrete:
                counts = values[discrete]
                logs[((counts < 0) | (counts != np.floor(counts))).any(axis=0)] = IMPOSSIBLE
            shares[:, empty], logs[empty] = self.weights[:, None], 0.0
            if strict and (logs < 0.5 * IMPOSSIBLE).any():
                raise ValueError(
                    f"No component can have produced {table.place(first + int(logs.argmin()))}. "
                    "Drop it, or add a component that covers it."
                )
            yield shares, logs

    def _as_rows(self, x: Any) -> Any:
        """One value, or one row of several columns, as a table; a table as it is."""
        d = self.components[0]._columns
        if np.isscalar(x):
            return [x]
        if d > 1 and hasattr(x, "iloc") and x.ndim == 1 and self.names:
            return x.to_frame().T if set(self.names) <= set(x.index) else x
        is_row = d > 1 and isinstance(x, list | tuple | np.ndarray) and np.shape(x) == (d,)
        return [x] if is_row and not getattr(getattr(x, "dtype", None), "names", None) else x
