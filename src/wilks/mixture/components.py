"""The distributions that a mixture is made of.

In a list passed to `fit`, a parameter that is given is fixed and one that is omitted is estimated.
"""

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from wilks._arrays import Booleans, Floats, frozen
from wilks._compiled.jit import jit
from wilks.mixture.data._labels import in_order_of, labels_of
from wilks.mixture.listed import _continuous, _discrete
from wilks.mixture.listed._interface import IMPOSSIBLE, KERNEL

MOST_LEVELS = 100
_RANGES: dict[str, tuple[str, Callable[[Floats], Booleans]]] = {
    "real": ("a finite number", np.isfinite),
    "positive": ("a positive number", lambda x: (x > 0) & (x < np.inf)),
    "scale": ("a positive number", lambda x: (x > 0) & (x < np.inf)),
    "non-negative": ("a number of 0 or more", lambda x: (x >= 0) & (x < np.inf)),
    "probability": ("a number from 0 to 1", lambda x: (x >= 0) & (x <= 1)),
}


class Hints(NamedTuple):
    """A column's rough size, for starting values."""

    mean: float = 0.0
    sd: float = 1.0
    least: float = -1.0
    greatest: float = 1.0
    n_levels: int = 0


class Entry(NamedTuple):
    """One number of a kernel. `unit` is a change that one row would just notice."""

    value: float
    free: bool
    unit: float = 1.0
    lower: float = -1e300
    upper: float = 1e300


@functools.cache
def _compiled(function: Callable[..., float]) -> Any:
    return jit(KERNEL, callback=True)(function)


def _log(value: float) -> float:
    return math.log(value) if value > 0 else IMPOSSIBLE


class Component:
    """The base of all components. A parameter is a number, one for each column, or None."""

    parameters: ClassVar[dict[str, str]]
    discrete: ClassVar[bool] = False
    _function: ClassVar[Any]
    # Unlisted components are ordered by these multiples of the weight and the kernel's numbers.
    _order: ClassVar[tuple[float, ...]] = (0, 1)
    _support: ClassVar[str] = "any number"
    # The columns' labels, if the parameters came with any.
    _names: tuple[Hashable, ...] | None = None

    def __init__(self, *values: Any, **named: Any) -> None:
        given = dict(zip(self.parameters, values, strict=False)) | named
        if len(given) < len(values) + len(named) or given.keys() - self.parameters.keys():
            raise TypeError(f"{type(self).__name__} takes {', '.join(self.parameters)}, once each.")
        names = self.__dict__["_names"] = _first_labels(given.values())
        for name, kind in self.parameters.items():
            value = in_order_of(names, given.get(name), name)
            self.__dict__[name] = _read_parameter(name, value, kind)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("Components cannot be changed. Make a new one.")

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")

    def __repr__(self) -> str:
        given = {
            name: value for name in self.parameters if (value := getattr(self, name)) is not None
        }
        shown = (
            f"{k}={f'{v:g}' if isinstance(v, float) else np.asarray(v, object).tolist()}"
            for k, v in given.items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    def _free(self) -> list[str]:
        return [name for name in self.parameters if getattr(self, name) is None]

    @property
    def _is_fixed(self) -> bool:
        return not self._free

    @property
    def _has_free_scale(self) -> bool:
        return any(self.parameters[name] == "scale" for name in self._free)

    @property
    def _columns(self) -> int:
        """The columns that its parameters describe; one value serves any number."""
        return max(np.size(getattr(self, name)) for name in self.parameters)

    def _count_free(self, hints: Sequence[Hints]) -> int:
        return len(self._free) * len(hints)

    def _contains(self, other: "Component") -> bool:
        """Whether it can take every value that `other` can."""
        return type(self) is type(other) and all(
            getattr(self, name) is None or np.array_equal(getattr(self, name), getattr(other, name))
            for name in self.parameters
        )

    def _kernel(self) -> Any:
        return _compiled(type(self)._function)

    def _entry(
        self,
        name: str,
        column: int,
        default: float,
        store: Callable[[float], float] = float,
        *more: float,
    ) -> Entry:
        value = getattr(self, name)
        value = default if value is None else value if np.ndim(value) == 0 else value[column]
        return Entry(store(value), getattr(self, name) is None, *more)

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        raise NotImplementedError

    def _natural(self, stored: Floats) -> dict[str, Any]:
        """The parameters, from the kernel's numbers (width, columns)."""
        raise NotImplementedError

    def _estimated(self, stored: Floats, hints: Sequence[Hints]) -> Self:
        """A copy with the free parameters filled in."""
        found = {
            k: v.item() if v.size == 1 else frozen(v.copy())
            for k, v in self._natural(stored).items()
        }
        return self._with(**{k: v for k, v in found.items() if self.__dict__.get(k) is None})

    def _with(self, **changes: Any) -> Self:
        """A copy with other values, which are not checked."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__ | changes)
        return copy

    def _for_columns(self, names: Sequence[Hashable] | None, called: str | None = None) -> Self:
        """With labelled parameters in the order of the columns `names`."""
        if names is None or self._names in (None, tuple(names)):
            return self
        assert self._names is not None
        places = _places(self._names, names, called or type(self).__name__)
        return self._with(**self._picked(places), _names=tuple(names))

    def _picked(self, places: list[int]) -> dict[str, Any]:
        """The values that differ by column, for these columns."""
        return {
            name: frozen(value[np.ix_(*[places] * value.ndim)])
            for name, value in self.__dict__.items()
            if isinstance(value, np.ndarray)
        }

    def _filled(self, columns: Booleans, source: "Component | None") -> Self:
        """With the parameters of some columns taken from `source`, or else NaN."""
        return self._with(
            **{
                name: frozen(
                    np.where(
                        columns, getattr(source, name) if source else np.nan, getattr(self, name)
                    )
                )
                for name in self.parameters
            }
        )

    def _allows(self, x: Floats) -> Any:
        """Which values a component of this kind could produce."""
        return (x >= 0) & (x == np.floor(x)) if self.discrete else np.ones(x.shape, bool)

    def _moments(self) -> tuple[Any, Any]:
        """The mean and variance of each column."""
        raise AttributeError(f"{type(self).__name__} has no means or covariances; see to_frame().")


def _first_labels(values: Any) -> tuple[Hashable, ...] | None:
    """The labels of the first of these that has several."""
    found = (labels for value in values if (labels := labels_of(value)) is not None)
    return next((tuple(labels) for labels in found if len(labels) > 1), None)


def _places(own: Sequence[Any], wanted: Sequence[Any], name: str) -> list[int]:
    """Where each wanted label is among our own."""
    return list(in_order_of(wanted, {label: place for place, label in enumerate(own)}, name))


def _read_parameter(name: str, value: Any, kind: str) -> Any:
    if value is None:
        return None
    array, (description, is_valid) = np.array(value, dtype=np.float64), _RANGES[kind]
    if array.ndim > 1 or not array.size or not is_valid(array).all():
        raise ValueError(f"{name} must be {description}, or one for each column, not {value!r}.")
    return array.item() if array.size == 1 else frozen(array)


class Normal(Component):
    """`Normal(mean=0, sd=1)`, or for several columns `Normal(mean=[0, 0], covariance=...)`.

    `log_sd` stays accurate where `sd` underflows.
    """

    parameters: ClassVar = {"mean": "real", "sd": "scale"}
    _function = _continuous.normal

    def __init__(
        self,
        mean: ArrayLike | None = None,
        sd: ArrayLike | None = None,
        *,
        covariance: ArrayLike | None = None,
    ) -> None:
        names = _first_labels([mean, sd, covariance])
        mean, sd = in_order_of(names, mean, "mean"), in_order_of(names, sd, "sd")
        covariance = in_order_of(names, covariance, "covariance")
        if hasattr(covariance, "columns"):
            covariance = in_order_of(names, covariance, "covariance", axis=1)
        matrix, d = None, max(np.size(mean), np.size(sd))
        if covariance is not None:
            matrix = np.array(covariance, dtype=np.float64, ndmin=2)
            if sd is not None or matrix.shape != (d, d) or not _is_covariance(matrix):
                raise ValueError(
                    f"covariance must be a finite, symmetric, positive definite {d} by {d} matrix, "
                    f"to match the mean, and takes the place of sd. Got {matrix.tolist()}."
                )
            matrix, sd = frozen(0.5 * (matrix + matrix.T)), np.sqrt(np.diag(matrix))
        super().__init__(mean, sd)
        if mean is not None and np.size(self.mean) < d:
            raise ValueError(f"mean must be {d} numbers, to match sd.")
        log_sd = None if sd is None else np.log(self.sd)
        self.__dict__.update(_matrix=matrix, _names=names, log_sd=log_sd)

    @property
    def covariance(self) -> Any:
        if self._matrix is not None or self.sd is None:
            return self._matrix
        return np.eye(self._columns) * np.square(self.sd)

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        return [
            self._entry("mean", column, hints.mean, float, hints.sd),
            self._entry("log_sd", column, math.log(hints.sd)),
        ]

    def _natural(self, stored: Floats) -> dict[str, Any]:
        return {"mean": stored[0], "sd": np.exp(stored[1]), "log_sd": stored[1]}

    def _estimated(self, stored: Floats, hints: Sequence[Hints]) -> Self:
        copy = super()._estimated(stored, hints)
        copy.__dict__["_matrix"] = None
        return copy

    def _moments(self) -> tuple[Any, Any]:
        return self.mean, self.covariance


class StudentT(Component):
    """Student's t, shifted by `loc` and stretched by `scale`. A free `df` is from 1 to 1,000."""

    parameters: ClassVar = {"df": "positive", "loc": "real", "scale": "scale"}
    _function, _order = _continuous.student_t, (0, 0, 1)

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        return [
            self._entry("df", column, 6.0, math.log, 3.0, 0.0, math.log(_continuous.MOST_DF)),
            self._entry("loc", column, hints.mean, float, hints.sd),
            self._entry("scale", column, hints.sd, math.log),
        ]

    def _natural(self, stored: Floats) -> dict[str, Any]:
        return {"df": np.exp(stored[0]), "loc": stored[1], "scale": np.exp(stored[2])}

    def _moments(self) -> tuple[Any, Any]:
        return self.loc, self.scale**2 * self.df / (self.df - 2) if self.df > 2 else np.inf


class Uniform(Component):
    """Uniform on [center - half_width, center + half_width).

    `log_half_width` stays accurate where `half_width` underflows.
    """

    parameters: ClassVar = {"center": "real", "half_width": "scale"}
    _function = _continuous.uniform

    def __init__(self, center: float | None = None, half_width: float | None = None) -> None:
        super().__init__(center, half_width)
        self.__dict__["log_half_width"] = None if half_width is None else np.log(self.half_width)

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        centre = self._entry(
            "center", column, 0.5 * (hints.least + hints.greatest), float, 1e-6 * hints.sd
        )
        reach = max(
            centre.value - hints.least,
            math.nextafter(hints.greatest - centre.value, math.inf),
            1e-300,
        )
        return [
            centre,
            self._entry("log_half_width", column, math.log(reach), float, 1e-6),
            self._entry("half_width", column, reach, float, hints.sd),
        ]

    def _natural(self, stored: Floats) -> dict[str, Any]:
        return {"center": stored[0], "log_half_width": stored[1], "half_width": stored[2]}

    def _moments(self) -> tuple[Any, Any]:
        return self.center, self.half_width**2 / 3


class Gamma(Component):
    """With mean `shape` * `scale`. Constraints apply to its standard deviation."""

    parameters: ClassVar = {"shape": "scale", "scale": "scale"}
    _function, _order, _support = _continuous.gamma, (0, 1, 1), "positive numbers"

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        most = math.log(_continuous.MOST_SHAPE)
        shape = self._entry("shape", column, 1.0, math.log, 1.0, -20.0, most)
        return [shape, self._entry("scale", column, hints.sd, math.log, 1.0, -700.0, 700.0)]

    def _natural(self, stored: Floats) -> dict[str, Any]:
        return {"shape": np.exp(stored[0]), "scale": np.exp(stored[1])}

    def _allows(self, x: Floats) -> Any:
        return x > 0

    def _moments(self) -> tuple[Any, Any]:
        return self.shape * self.scale, self.shape * self.scale**2


class Exponential(Component):
    """With mean 1 / `rate`."""

    parameters: ClassVar = {"rate": "scale"}
    _function, _order, _support = _continuous.gamma, (0, 0, 1), "numbers of 0 or more"

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        return [
            Entry(0.0, False),
            self._entry("rate", column, 1 / hints.sd, lambda rate: -math.log(rate)),
        ]

    def _natural(self, stored: Floats) -> dict[str, Any]:
        return {"rate": np.exp(-stored[1])}

    def _allows(self, x: Floats) -> Any:
        return x >= 0

    def _moments(self) -> tuple[Any, Any]:
        return 1 / self.rate, 1 / self.rate**2


class Poisson(Component):
    """`Poisson(0)` is a point mass at zero."""

    parameters: ClassVar = {"rate": "non-negative"}
    discrete, _function, _support = True, _discrete.poisson, "whole numbers of 0 or more"

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        return [
            self._entry("rate", column, hints.mean + 0.01, _log, 0.0, _discrete.LEAST_LOG, 140.0)
        ]

    def _natural(self, stored: Floats) -> dict[str, Any]:
        return {"rate": np.exp(stored[0])}

    def _moments(self) -> tuple[Any, Any]:
        return self.rate, self.rate


class NegativeBinomial(Component):
    """With variance mean + dispersion * mean^2."""

    parameters: ClassVar = {"mean": "positive", "dispersion": "positive"}
    discrete, _function, _support = True, _discrete.negative_binomial, Poisson._support

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        return [
            self._entry("mean", column, hints.mean + 0.01, _log, 0.5, _discrete.LEAST_LOG, 140.0),
            self._entry("dispersion", column, 0.2, _log, 4.0, *_discrete.LOG_DISPERSIONS),
        ]

    def _natural(self, stored: Floats) -> dict[str, Any]:
        return {"mean": np.exp(stored[0]), "dispersion": np.exp(stored[1])}

    def _moments(self) -> tuple[Any, Any]:
        return self.mean, self.mean + self.dispersion * self.mean**2


class Bernoulli(Component):
    """One with probability `p`, else zero."""

    parameters: ClassVar = {"p": "probability"}
    discrete, _function, _order, _support = True, _discrete.categorical, (0, 0, 1), "0 and 1"

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        stores = (lambda p: _log(1 - p)), _log
        return [
            self._entry("p", column, 0.5, store, 0.0, _discrete.LEAST_LOG, 0.0) for store in stores
        ]

    def _natural(self, stored: Floats) -> dict[str, Any]:
        return {"p": np.exp(stored[1])}

    def _allows(self, x: Floats) -> Any:
        return (x == 0) | (x == 1)

    def _moments(self) -> tuple[Any, Any]:
        return self.p, self.p * (1 - self.p)


class Binomial(Component):
    """Successes in `trials`, which is one number or one for each row, each with probability `p`."""

    parameters: ClassVar = {"p": "probability"}
    discrete, _function, _support = True, _discrete.binomial, Poisson._support

    def __init__(self, trials: ArrayLike, p: float | None = None) -> None:
        super().__init__(p)
        counts = _read_parameter("trials", in_order_of(None, trials, "trials"), "non-negative")
        if counts is None or np.any(counts % 1):
            raise ValueError("trials must be a whole number, or one for each row.")
        rows = labels_of(trials) if np.ndim(counts) else None
        self.__dict__.update(trials=counts, _row_labels=rows, _mean_trials=float(np.mean(counts)))

    def _for_rows(self, index: Any) -> Self:
        """With trials that follow the rows labelled `index`, and keep those labels."""
        if index is None or not np.ndim(self.trials):
            return self
        if self._row_labels is None:
            return self._with(_row_labels=index) if len(index) == len(self.trials) else self
        import pandas as pd

        trials = in_order_of(index, pd.Series(self.trials, self._row_labels), "trials")
        return self._with(trials=frozen(np.array(trials)), _row_labels=index)

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        unit = 2.5 / math.sqrt(max(self._mean_trials, 1))
        return [self._entry("p", column, 0.5, lambda p: _log(p) - _log(1 - p), unit, -700.0, 700.0)]

    def _natural(self, stored: Floats) -> dict[str, Any]:
        return {"p": np.exp(-np.logaddexp(0, -stored[0]))}

    def _moments(self) -> tuple[Any, Any]:
        return self._mean_trials * self.p, self._mean_trials * self.p * (1 - self.p)


class Categorical(Component):
    """A latent class: independent answers to several items.

    `probabilities` has a list for each item, in the order of its `levels`, or is one such list.
    Levels default to those in the data, or with fixed probabilities to 0, 1, 2 and so on.
    A dict or Series in place of a list names the items, or an item's levels.
    """

    parameters: ClassVar = {"probabilities": "probability"}
    discrete, _function, _order = True, _discrete.categorical, (-1,)

    def __init__(self, probabilities: Any = None, levels: Any = None) -> None:
        if probabilities is not None and np.isscalar(_values_of(probabilities)[0]):
            probabilities, levels = [probabilities], None if levels is None else [levels]
        names = _first_labels([probabilities, levels])
        if levels is not None:
            levels = _values_of(in_order_of(names, levels, "levels"))
            if any(np.isscalar(item) for item in levels):
                levels = [levels]
        if probabilities is not None:
            probabilities = _values_of(probabilities)
            if levels is None:
                levels = [_first_labels([item]) or range(len(item)) for item in probabilities]
            if len(levels) == len(probabilities):
                pairs = zip(levels, probabilities, strict=True)
                probabilities = [in_order_of(own, item, "probabilities") for own, item in pairs]
            probabilities = tuple(
                frozen(np.array(item, dtype=np.float64)) for item in probabilities
            )
            if not all(
                item.ndim == 1 and item.min() >= 0 and abs(item.sum() - 1) < 1e-6
                for item in probabilities
            ):
                raise ValueError("probabilities must be, for each item, numbers that sum to one.")
            if list(map(len, levels)) != list(map(len, probabilities)):
                raise ValueError(
                    "levels must be a list for each item, as long as its probabilities."
                )
        levels = None if levels is None else tuple(map(tuple, levels))
        self.__dict__.update(probabilities=probabilities, levels=levels, _names=names)

    def _picked(self, places: list[int]) -> dict[str, Any]:
        return {
            name: tuple(items[place] for place in places)
            for name in ("probabilities", "levels")
            if (items := getattr(self, name)) is not None
        }

    def _for_levels(self, levels: Sequence[Sequence[Any]]) -> Self:
        """With each item's probabilities in the order of these levels, and scaled to sum to one."""
        levels = tuple(map(tuple, levels))
        if self.probabilities is None or levels == self.levels:
            return self._with(levels=levels)
        items = zip(self.probabilities, self.levels, levels, strict=True)
        shares = [p[_places(own, wanted, "Categorical")] for p, own, wanted in items]
        scaled = tuple(frozen(p / (p.sum() or 1.0)) for p in shares)
        return self._with(probabilities=scaled, levels=levels)

    def _filled(self, columns: Booleans, source: Component | None) -> Self:
        others = source.probabilities if source else [p * np.nan for p in self.probabilities]
        items = zip(columns, others, self.probabilities, strict=True)
        return self._with(probabilities=tuple(new if used else own for used, new, own in items))

    def __repr__(self) -> str:
        shown = (
            "" if self.probabilities is None else [p.round(4).tolist() for p in self.probabilities]
        )
        return f"Categorical({shown})"

    @property
    def _columns(self) -> int:
        return 1 if self.levels is None else len(self.levels)

    def _count_free(self, hints: Sequence[Hints]) -> int:
        return 0 if self._is_fixed else sum(column.n_levels - 1 for column in hints)

    def _contains(self, other: Component) -> bool:
        return isinstance(other, Categorical) and (
            not self._is_fixed
            or (
                other._is_fixed
                and self.levels == other.levels
                and np.array_equal(np.hstack(self.probabilities), np.hstack(other.probabilities))
            )
        )

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        shares = (
            self.probabilities[column]
            if self._is_fixed
            else np.ones(hints.n_levels) / hints.n_levels
        )
        return [Entry(_log(p), not self._is_fixed, 0.0, _discrete.LEAST_LOG, 0.0) for p in shares]

    def _estimated(self, stored: Floats, hints: Sequence[Hints]) -> Self:
        shares = [
            np.exp(logs[: column.n_levels]) for logs, column in zip(stored.T, hints, strict=True)
        ]
        return type(self)(shares, self.levels)


FAMILIES: dict[str, type[Component]] = {
    "normal": Normal,
    "gaussian": Normal,
    "t": StudentT,
    "student-t": StudentT,
    "uniform": Uniform,
    "exponential": Exponential,
    "gamma": Gamma,
    "poisson": Poisson,
    "negative-binomial": NegativeBinomial,
    "bernoulli": Bernoulli,
    "categorical": Categorical,
}


def _values_of(items: Any) -> list[Any]:
    """The values of a list, dict or Series, or the rows of a frame."""
    if hasattr(items, "iterrows"):
        return [row for _, row in items.iterrows()]
    return list(items.values() if isinstance(items, Mapping) else items)


def describe(component: Component, names: Any) -> dict[Any, float]:
    """A listed component's parameters, by column where there are several."""
    if isinstance(component, Categorical):
        items = zip(names, component.levels, component.probabilities, strict=False)
        return {
            f"{name}={level}": p for name, *pairs in items for level, p in zip(*pairs, strict=True)
        }
    return {
        parameter if len(names) == 1 else f"{parameter}({name})": value
        for parameter in component.parameters
        for name, value in zip(
            names, np.resize(getattr(component, parameter), len(names)), strict=True
        )
    }


def aligned(
    components: Sequence[Component], names: Sequence[Hashable] | None
) -> tuple[Component, ...]:
    """The components with one order of columns, that of `names` if given, and one of levels."""
    names = names or next((c._names for c in components if c._names), None)
    parts = [component._for_columns(names) for component in components]
    given = [c.levels for c in parts if isinstance(c, Categorical) and c.levels is not None]
    if not given:
        return tuple(parts)
    if any(list(map(set, levels)) != list(map(set, given[0])) for levels in given):
        raise ValueError("The Categorical components have different levels. Give all the same.")
    return tuple(c._for_levels(given[0]) if isinstance(c, Categorical) else c for c in parts)


def _is_covariance(matrix: Floats) -> bool:
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        return False
    scales = np.sqrt(np.diag(matrix))
    correlation = matrix / scales / scales[:, None]
    return bool(
        np.allclose(correlation, correlation.T, rtol=0, atol=1e-6)
        and np.linalg.eigvalsh(correlation)[0] > 0
    )
