"""Standard errors and confidence intervals for a fit's estimates."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks._arguments import Seed, choice, real_number, whole_number
from wilks._arrays import Floats, frozen
from wilks._compiled.streams import generator
from wilks._compiled.threads import check_interrupt
from wilks._text import Displayed, counted, shown, summary
from wilks.inference._checkpoint import identify
from wilks.inference._replication import MOST_REPLICATES, Execution, replicate
from wilks.inference.protocol import require_comparable

if TYPE_CHECKING:
    import pandas as pd

_KINDS = {"parametric": "parametric", "cases": "cases", "nonparametric": "cases"}


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Bootstrap(Displayed):
    """`replicates` has a row for each refit (NaN if it failed) and a column for each name."""

    names: Any
    estimates: Floats
    replicates: Floats
    kind: str
    seed: int

    @property
    def n_failed(self) -> int:
        return int(np.isnan(self.replicates).all(axis=1).sum())

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """Each estimate, its standard error, and its percentile interval."""
        import pandas as pd

        tail = 0.5 * (1 - real_number("level", level, 1e-6, 1 - 1e-9))
        draws = pd.DataFrame(self.replicates)
        columns = {"estimate": self.estimates, "se": draws.std().to_numpy()}
        # The order statistics (B + 1) tail and (B + 1)(1 - tail).
        shift = (2 * tail - 1) / max(len(draws) - 1, 1)
        for name, share in ("lower", max(tail + shift, 0)), ("upper", min(1 - tail - shift, 1)):
            columns[name] = draws.quantile(share).to_numpy()
        return pd.DataFrame(columns, self.names)

    def __repr__(self) -> str:
        title = (
            f"Bootstrap ({self.kind}), {counted(len(self.replicates), 'replicate')}, 95% intervals"
        )
        failed = [f"{counted(self.n_failed, 'replicate')} failed and count for nothing."] * bool(
            self.n_failed
        )
        return summary(title, [shown(self.to_frame(), float_format="%.4g", max_rows=40)], failed)


@dataclass(frozen=True, slots=True)
class _Refits:
    """The replicator that builds a whole fit each time."""

    fit: Any
    kind: str
    statistic: Callable[[Any], Any]
    width: int

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        values = np.full((stop - start, self.width), np.nan)
        for index in range(start, stop):
            check_interrupt()
            try:
                if hasattr(self.fit, "bootstrap_fit"):
                    refit = self.fit.bootstrap_fit(self.kind, generator(seed, index))
                else:
                    refit = self.fit.refit(self.fit.simulate(generator(seed, index)))
            except (ArithmeticError, ValueError):
                continue
            # A resample that lacks a level has fewer coefficients.
            if len(row := _labelled(self.statistic(refit))[1]) == self.width:
                values[index - start] = row
        return values


def _estimates_of(fit: Any) -> Any:
    return fit.estimates


def _labelled(value: Any) -> tuple[Any, Floats]:
    if isinstance(value, Mapping):
        return list(value), np.array(list(value.values()), dtype=np.float64)
    values = np.array(value, dtype=np.float64)
    named = values.ndim == 1 and hasattr(value, "iloc")
    return value.index if named else range(values.size), values.ravel()


def bootstrap(
    fit: Any,
    *,
    kind: str = "parametric",
    n_boot: int = 999,
    statistic: Callable[[Any], Any] | None = None,
    rng: Seed | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Bootstrap:
    """Standard errors and intervals for a fit's estimates. Other options are those of `lrt`.

    Parameters
    ----------
    kind
        "parametric" simulates from the fit. "cases" resamples the independent units: rows,
        subjects, or samples within their groups.
    statistic
        A function of a fit that gives a number, an array, a dict or a Series, in place of the
        fit's own `estimates`. A mixture's components keep their labels in every replicate.
    """
    kind = _KINDS[choice("kind", kind, _KINDS)]
    n_boot = whole_number("n_boot", n_boot, 2, MOST_REPLICATES)
    require_comparable({"the fit": fit})
    if statistic is None and not hasattr(fit, "estimates"):
        raise TypeError("This model has no `estimates`. Pass statistic, a function of a fit.")
    if kind == "cases" and not hasattr(fit, "bootstrap_fit"):
        raise ValueError("This model cannot resample its units. Use kind='parametric'.")
    names, estimates = _labelled((statistic or _estimates_of)(fit))
    task = fit.resampler(kind) if statistic is None and hasattr(fit, "resampler") else None
    own_statistic = statistic and float(np.nansum(estimates))
    replicates, seed = replicate(
        task or _Refits(fit, kind, statistic or _estimates_of, len(estimates)),
        n_boot,
        rng,
        Execution(n_jobs=n_jobs, executor=executor, progress=progress, checkpoint=checkpoint),
        identity=lambda: identify("bootstrap", fit, kind, own_statistic),
    )
    result = Bootstrap(
        names=names, estimates=frozen(estimates), replicates=replicates, kind=kind, seed=seed
    )
    if result.n_failed > n_boot - 2:
        raise ValueError("The model could not be refitted to its replicates. Try a smaller model.")
    return result
