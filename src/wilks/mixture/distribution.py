"""A mixture as a probability distribution."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wilks._arguments import Seed, whole_number
from wilks._arrays import Floats, Integers, frozen
from wilks._text import counted
from wilks.mixture._input import MOST_VALUES, read_columns
from wilks.mixture._rows import Rows
from wilks.mixture._settings import MOST_COMPONENTS
from wilks.mixture.components import Normal
from wilks.mixture.gaussian.engine import build_evaluator

ROWS_PER_BLOCK = 16_384


@dataclass(frozen=True, slots=True, eq=False, init=False)
class Mixture:
    """Components and their weights, which are equal if omitted.

    With `names`, the columns of a data frame are matched by name.
    """

    components: tuple[Normal, ...]
    weights: Floats
    names: tuple[Hashable, ...] | None

    def __init__(
        self,
        components: Sequence[Normal],
        weights: ArrayLike | None = None,
        *,
        names: Sequence[Hashable] | None = None,
    ) -> None:
        components = tuple(components)
        k = whole_number("The number of components", len(components), 1, MOST_COMPONENTS)
        if not all(isinstance(component, Normal) for component in components):
            raise TypeError("components must be a list such as [Normal(0, 1), Normal(3, 1)].")
        if len({component.covariance.shape for component in components}) > 1:
            raise ValueError("The components' means differ in length. Give all the same columns.")
        shares = np.full(k, 1 / k) if weights is None else np.array(weights, dtype=np.float64)
        if shares.shape != (k,) or not (shares > 0).all() or not abs(shares.sum() - 1) < 1e-6:
            raise ValueError(
                f"weights must be {counted(k, 'positive number')} that sum to one, not "
                f"{shares.tolist()}."
            )
        object.__setattr__(self, "components", components)
        object.__setattr__(self, "weights", frozen(shares / shares.sum()))
        object.__setattr__(self, "names", None if names is None else tuple(names))

    @property
    def means(self) -> Floats:
        """Shape (k, d)."""
        return np.array([np.atleast_1d(component.mean) for component in self.components])

    @property
    def covariances(self) -> Floats:
        """Shape (k, d, d)."""
        return np.array([component.covariance for component in self.components])

    def logpdf(self, x: Any) -> Any:
        """The log-density of each row, or of one number."""
        logs = np.concatenate([logs for _, logs in self._classify(x)])
        return logs.item() if np.isscalar(x) else logs

    def predict_proba(self, x: Any) -> Floats:
        """Each row's probability of coming from each component, shape (n, k)."""
        return np.concatenate([shares.T for shares, _ in self._classify(x)])

    def predict(self, x: Any) -> Integers:
        """Each row's most probable component."""
        return np.concatenate([shares.argmax(axis=0) for shares, _ in self._classify(x)])

    def sample(self, n: int, rng: Seed | None = None, *, return_labels: bool = False) -> Any:
        """Draw `n` rows: shape (n, d), or (n,) for one column. Optionally also their components."""
        means = self.means
        k, d = means.shape
        n = whole_number("n", n, 0, MOST_VALUES // d)
        generator = np.random.default_rng(rng)
        labels = generator.choice(k, size=n, p=self.weights)
        x = generator.standard_normal((n, d))
        for j, factor in enumerate(np.linalg.cholesky(self.covariances)):
            own = labels == j
            x[own] = means[j] + x[own] @ factor.T
        x = x[:, 0] if d == 1 else x
        return (x, labels) if return_labels else x

    def _classify(self, x: Any) -> Iterator[tuple[Floats, Floats]]:
        means = self.means
        k, d = means.shape
        if np.isscalar(x) or (
            d > 1 and isinstance(x, list | tuple | np.ndarray) and np.shape(x) == (d,)
        ):
            x = [x]
        data = read_columns(x, self.names)
        if len(data.values) != d:
            raise ValueError(
                f"The mixture has {counted(d, 'column')} but the data have {len(data.values)}. "
                "Pass the same columns that it was fitted to."
            )
        family = build_evaluator(d, k)
        theta = family.pack(self.weights, means, self.covariances)
        for first in range(0, data.n, ROWS_PER_BLOCK):
            count = min(ROWS_PER_BLOCK, data.n - first)
            yield family.classify(Rows.view(data.values, None, first, count, count), theta)
