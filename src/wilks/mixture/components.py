"""The distributions that a mixture is made of.

In a list passed to `fit`, a parameter that is given is fixed and one that is omitted is estimated.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from wilks._arrays import Booleans, Floats, frozen
from wilks._compiled.jit import jit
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

    def __init__(self, *values: Any, **named: Any) -> None:
        given = dict(zip(self.parameters, values, strict=False)) | named
        if len(given) < len(values) + len(named) or given.keys() - self.parameters.keys():
            raise TypeError(f"{type(self).__name__} takes {', '.join(self.parameters)}, once each.")
        for name, kind in self.parameters.items():
            self.__dict__[name] = _read_parameter(name, given.get(name), kind)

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
        copy = object.__new__(type(self))
        found = {
            k: v.item() if v.size == 1 else frozen(v.copy())
            for k, v in self._natural(stored).items()
        }
        copy.__dict__.update(found | {k: v for k, v in self.__dict__.items() if v is not None})
        return copy

    def _allows(self, x: Floats) -> Any:
        """Which values a component of this kind could produce."""
        return (x >= 0) & (x == np.floor(x)) if self.discrete else np.ones(x.shape, bool)

    def _moments(self) -> tuple[Any, Any]:
        """The mean and variance of each column."""
        raise AttributeError(f"{type(self).__name__} has no means or covariances; see to_frame().")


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
        matrix, d = None, max(np.size(mean), np.size(sd))  # type: ignore[arg-type]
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
        self.__dict__.update(_matrix=matrix, log_sd=None if sd is None else np.log(self.sd))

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
        shape = self._entry("shape", column, 1.0, math.log, 1.0, -20.0, 21.0)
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
        self.__dict__["trials"] = _read_parameter("trials", trials, "non-negative")
        if self.trials is None or np.any(self.trials % 1):
            raise ValueError("trials must be a whole number, or one for each row.")

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        unit = 2.5 / math.sqrt(max(np.mean(self.trials), 1))
        return [self._entry("p", column, 0.5, lambda p: _log(p) - _log(1 - p), unit, -700.0, 700.0)]

    def _natural(self, stored: Floats) -> dict[str, Any]:
        return {"p": np.exp(-np.logaddexp(0, -stored[0]))}

    def _moments(self) -> tuple[Any, Any]:
        return np.mean(self.trials) * self.p, np.mean(self.trials) * self.p * (1 - self.p)


class Categorical(Component):
    """A latent class: independent answers to several items.

    `probabilities` has a list for each item, in the order of its `levels`, or is one such list.
    Levels default to those in the data, or with fixed probabilities to 0, 1, 2 and so on.
    """

    parameters: ClassVar = {"probabilities": "probability"}
    discrete, _function, _order = True, _discrete.categorical, (-1,)

    def __init__(self, probabilities: Any = None, levels: Any = None) -> None:
        if probabilities is not None:
            if np.isscalar(probabilities[0]):
                probabilities, levels = [probabilities], None if levels is None else [levels]
            probabilities = tuple(
                frozen(np.array(item, dtype=np.float64)) for item in probabilities
            )
            if not all(
                item.ndim == 1 and item.min() >= 0 and abs(item.sum() - 1) < 1e-6
                for item in probabilities
            ):
                raise ValueError("probabilities must be, for each item, numbers that sum to one.")
            levels = [range(len(item)) for item in probabilities] if levels is None else levels
            if list(map(len, levels)) != list(map(len, probabilities)):
                raise ValueError(
                    "levels must be a list for each item, as long as its probabilities."
                )
        levels = None if levels is None else tuple(map(tuple, levels))
        self.__dict__.update(probabilities=probabilities, levels=levels)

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
            not self._is_fixed or repr(self.__dict__) == repr(other.__dict__)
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


def _is_covariance(matrix: Floats) -> bool:
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        return False
    scales = np.sqrt(np.diag(matrix))
    correlation = matrix / scales / scales[:, None]
    return bool(
        np.allclose(correlation, correlation.T, rtol=0, atol=1e-6)
        and np.linalg.eigvalsh(correlation)[0] > 0
    )
