"""Components of the user's own."""

import math
from typing import Any, ClassVar

import numpy as np

from wilks._arrays import Floats
from wilks.mixture.blocks.univariate import _custom
from wilks.mixture.components import Component, Entry, Hints

_KINDS = {
    "real": _custom.REAL,
    "positive": _custom.POSITIVE,
    "scale": _custom.SCALE,
    "probability": _custom.PROBABILITY,
}


class Custom(Component):
    """Subclass this for a univariate component that runs in the compiled loop.

    Set `parameters` to a dict of names to "real", "positive", "probability" or, for the one that
    constraints should bound, "scale". Define these static methods, which Numba must be able to
    compile:

    - `logpdf(x, *parameters)`, for one value;
    - `sample(rng, *parameters)`, which draws one value from a NumPy `Generator`;
    - optionally `estimate(x, weights)`, the weighted maximum-likelihood estimate as a tuple of
      floats. Without it, the estimate is found numerically.

    Set `discrete = True` for counts.
    """

    logpdf: ClassVar[Any]
    sample: ClassVar[Any]
    estimate: ClassVar[Any] = None

    def _kernel(self) -> Any:
        kind = type(self)
        if not (
            hasattr(kind, "logpdf")
            and hasattr(kind, "sample")
            and set(kind.parameters.values()) <= set(_KINDS)
        ):
            raise TypeError(
                f"{kind.__name__} needs logpdf, sample, and parameters of the kinds {list(_KINDS)}."
            )
        from numba.core.errors import NumbaError

        try:
            kinds = tuple(_KINDS[name] for name in kind.parameters.values())
            return _custom.custom_kernel(kind.logpdf, kind.sample, kind.estimate, kinds)
        except NumbaError as error:
            raise TypeError(
                f"Numba could not compile {kind.__name__}'s functions. Use only math and NumPy in "
                "them, with the parameters in order; the cause is above."
            ) from error

    def _entries(self, column: int, hints: Hints) -> list[Entry]:
        starts: dict[str, Any] = {
            "real": (hints.mean, float, hints.sd),
            "positive": (1.0, math.log),
            "scale": (hints.sd, math.log),
            "probability": (0.5, lambda p: math.log((p + 1e-300) / (1 - p + 1e-300))),
        }
        return [self._entry(name, column, *starts[kind]) for name, kind in self.parameters.items()]

    def _natural(self, stored: Floats) -> dict[str, Any]:
        restore: dict[str, Any] = {"real": np.array, "probability": lambda t: 1 / (1 + np.exp(-t))}
        pairs = zip(self.parameters.items(), stored, strict=False)
        return {name: restore.get(kind, np.exp)(value) for (name, kind), value in pairs}
