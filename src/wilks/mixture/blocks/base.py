"""What the engine asks of a block: the law of some columns within each component.

A block's methods see only its own columns. Its parameters are a row of `values` for each component,
laid out as its compiled family likes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from wilks._arrays import Booleans, Floats, Integers
from wilks._compiled.threads import Workers
from wilks.mixture._settings import MOST_COMPONENTS, Options, name_family
from wilks.mixture.components import Binomial, Component
from wilks.mixture.core._family import Family, Flag, Shortcut, Starts
from wilks.mixture.data._input import Columns, Table
from wilks.mixture.data._sample import Role, Sample
from wilks.mixture.errors.chart import Chart
from wilks.mixture.identification.masks import Undetermined

_MOST_RESPONSIBILITIES = 500_000_000
# The flags of a component that a constraint holds.
BINDING = Flag.ON_SIZE_FLOOR | Flag.ON_SCALE_FLOOR | Flag.ON_RATIO

# The columns (k, d), or with True the pairs of them (k, d, d), for which a component has no rows.
Unseen = Callable[[bool], Booleans]


class Parameters(NamedTuple):
    """A mixture: weights (k), its block's values (k, any), and each component's `Flag` bits.

    With `membership`, `logits` (k, covariates) move the weights row by row; else they are (k, 0).
    """

    weights: Floats
    values: Floats
    flags: Integers
    logits: Floats

    @classmethod
    def plain(cls, weights: Floats, values: Floats) -> Self:
        """With no flags, and the same weights in every row."""
        return cls(weights, values, np.zeros(len(weights), np.int64), np.zeros((len(weights), 0)))


def starts_for(k: int, *, smooth: bool) -> int:
    """The default starts of a search for k components. Smoother likelihoods need fewer."""
    return 4 + 4 * k if smooth else 20 + 10 * k


@dataclass(frozen=True, kw_only=True, eq=False)
class Block(ABC):
    """The law of `d` columns."""

    d: int

    @classmethod
    @abstractmethod
    def claim(cls, options: Options, d: int, covariance: str | None) -> Self | None:
        """The block that fits the caller's components to `d` columns, if it is of this kind."""

    @classmethod
    @abstractmethod
    def of_law(cls, components: Sequence[Component]) -> Self | None:
        """The block that evaluates components with nothing free, if it is of this kind."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The covariance model, or else the kinds of component."""

    @property
    def column_kinds(self) -> tuple[str, ...]:
        """What each column is fitted as, in the words of `family`."""
        return (name_family(self.templates(MOST_COMPONENTS)),) * self.d

    @property
    def signature(self) -> Any:
        """What a checkpoint compares, beyond the name."""
        return None

    @property
    def covariance(self) -> str | None:
        """The covariance model, if there is a choice of them."""
        return None

    def with_covariance(self, code: str) -> Self:
        """The same columns under another covariance model, with values laid out alike."""
        return self

    @property
    def covariance_columns(self) -> int:
        """How many columns that model covers."""
        return self.d

    def split(self, values: Floats) -> Iterator[tuple["Block", list[int], Floats]]:
        """Itself, or the blocks that it is a product of: each with its columns and its values."""
        yield self, list(range(self.d)), values

    @property
    def exchangeable(self) -> bool:
        """Whether the components are alike, so that their order means nothing."""
        return True

    @property
    def takes_gaps(self) -> bool:
        """Whether its compiled family reads missing values itself."""
        return True

    @property
    @abstractmethod
    def roles(self) -> tuple[Role, ...]:
        """How each column is read."""

    @property
    def n_given(self) -> int:
        """How many columns, such as trials, `encode` adds after the block's own."""
        return int(any(isinstance(kind, Binomial) for kind in self.templates(MOST_COMPONENTS)))

    @property
    def support(self) -> Floats:
        """The open range of each column, shape (d, 2), which rounding must not leave."""
        return np.tile([-np.inf, np.inf], (self.d, 1))

    @abstractmethod
    def encode(
        self, table: Table, missing: bool, frequency: Floats | None = None
    ) -> tuple[Columns, Self]:
        """The columns as the kernels read them, then any given ones such as trials.

        The block that comes back knows what it learned from them, such as the items' levels.
        """

    def with_trials(self, trials: Floats) -> Self:
        """For other rows, if its components have a number of trials for each."""
        return self

    def require_support(self, data: Columns, table: Table) -> None:  # noqa: B027
        """Raise at a value that no such component could produce."""

    def decode(self, columns: Floats) -> list[Any]:
        """Simulated columns (d, n), with NaN for gaps, in the caller's labels and types."""
        return list(columns)

    def as_frame(self, columns: Floats, names: Sequence[Hashable] | None) -> Any:
        """The same as a data frame."""
        import pandas as pd

        frame = pd.DataFrame(dict(enumerate(self.decode(columns)))).infer_objects()
        return frame if names is None else frame.set_axis(list(names), axis=1)

    def as_data(self, columns: Floats, names: Sequence[Hashable] | None) -> Any:
        """The same as one array: (n, d), or (n,) for one column."""
        decoded = self.decode(columns)
        return decoded[0] if self.d == 1 else np.array(decoded).T

    @abstractmethod
    def family(
        self, sample: Sample, options: Options, k: int, penalty: float, workers: Workers | None
    ) -> Family:
        """The compiled family that fits up to k components."""

    def shortcut(
        self, family: Any, sample: Sample, workers: Workers | None, *, rough: bool
    ) -> Shortcut | None:
        """A faster E-step for that family on its own. If `rough`, it may use single precision."""
        return None

    @abstractmethod
    def starts(self, family: Any, sample: Sample, options: Options) -> Starts:
        """Where the search over that family begins."""

    @abstractmethod
    def evaluator(self, k: int, incomplete: bool) -> Family:
        """A family that only evaluates and simulates."""

    @abstractmethod
    def n_starts(self, k: int, penalised: bool) -> int:
        """The default starts."""

    def has_many_maxima(self, k: int) -> bool:
        """Whether a fit of k components needs regrowth, however many of its starts agree."""
        return False

    @property
    def default_penalty(self) -> float | None:
        """The test's penalty under the default constraint; None if the block takes none."""
        return None

    @abstractmethod
    def count_parameters(self, k: int) -> int:
        """Those of k components, without their weights."""

    @property
    def parameters_by_column(self) -> Integers:
        """One component's free parameters in each column, where the columns share none."""
        return np.full(self.d, self.count_parameters(1) // self.d)

    @abstractmethod
    def obstacle(self, sample: Sample, options: Options, k: int) -> str | None:
        """Why k components cannot be fitted, if they cannot."""

    def no_maximum(self, sample: Sample) -> str | None:
        """Why a fit to rows with gaps that ended singular is no fit at all, if that is so."""
        return None

    def why_not_within(self, other: "Block", k: int) -> str | None:
        """Why k such components are not always among those of `other`, if they are not."""
        if type(other) is type(self) and other.name == self.name:
            return None
        return f"{other.name} components do not contain {self.name} ones."

    def undetermined(
        self, sample: Sample, options: Options, k: int, unseen: Unseen
    ) -> Undetermined | None:
        """The parameters that could take other values at no cost, if there are any."""
        return None

    def filled(
        self, sample: Sample, components: Sequence[Component], unasked: Booleans
    ) -> list[Component]:
        """The components, with a neutral law in the columns (k, d) where one has no rows."""
        return list(components)

    @abstractmethod
    def components(self, values: Floats, centre: Floats) -> list[Component]:
        """The components in the caller's units. `centre` was taken from the columns."""

    @abstractmethod
    def values_of(self, components: Sequence[Component], centre: Floats) -> Floats:
        """The reverse of `components`."""

    @abstractmethod
    def templates(self, k: int) -> Sequence[Component]:
        """k components with their free parameters left out."""

    def moments(self, values: Floats, centre: Floats) -> tuple[Floats, Floats]:
        """The means (k, d) and covariances (k, d, d)."""
        return moments_of(self.components(values, centre))

    def estimates(self, values: Floats, centre: Floats, names: Sequence[Any]) -> list[Floats]:
        """For each component, its `Component._estimates` in a stack of fits (n, k, any)."""
        fits = [self.components(fit, centre) for fit in values]
        return [
            np.array([list(component._estimates(names).values()) for component in each])
            for each in zip(*fits, strict=True)
        ]

    def chart(self, values: Floats, sample: Sample) -> Chart:
        """Free coordinates around a fit, for its errors. A product's are those of its parts."""
        raise NotImplementedError(f"{self.name} components have no chart. Use wilks.bootstrap.")

    @abstractmethod
    def distances(self, ours: Floats, j: int, others: Floats) -> Floats:
        """From component j of `ours` to each component of a stack of fits."""

    @abstractmethod
    def units(self, values: Floats) -> Floats:
        """The size of a difference in each value that matters."""


def too_many_responsibilities(sample: Sample, k: int) -> str | None:
    """The obstacle of a family that keeps every row's."""
    if k * sample.n_rows <= _MOST_RESPONSIBILITIES:
        return None
    return (
        f"{k} components times {sample.n_rows:,} distinct rows exceed the limit of "
        f"{_MOST_RESPONSIBILITIES:,}. Use fewer of either."
    )


def moments_of(components: Sequence[Component]) -> tuple[Floats, Floats]:
    """The means (k, d) and covariances (k, d, d)."""
    means, spreads = zip(*(map(np.atleast_1d, c._moments()) for c in components), strict=True)
    return np.array(means), np.array([np.diag(v) if v.ndim == 1 else v for v in spreads])
