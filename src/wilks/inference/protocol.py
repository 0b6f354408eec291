"""All that inference knows about a model."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from wilks._arrays import Floats


class Replicator(Protocol):
    """A picklable task that computes bootstrap statistics, ideally without the GIL."""

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        """The values of replicates `start` to `stop` - 1; NaN marks a failed refit.

        Replicate i must depend on `seed` and i alone.
        """


class Scaling(Replicator, Protocol):
    """A replicator of statistics that are scaled to hold without normal errors.

    A row has the plain statistic, the factor by which the errors' tails inflate it, and then one or
    more scaled versions of it. Each version has the plain statistic's asymptotic law.
    """

    @property
    def small_sample(self) -> bool:
        """Whether the data are too few for that law."""

    @property
    def reason(self) -> str:
        """As in `Relation`."""

    def observed(self) -> Floats:
        """The data's own row."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Relation:
    """How a null model sits inside an alternative.

    Attributes
    ----------
    kind
        "interior"; "boundary" if the null puts a parameter at the end of its range;
        "unidentified" if a parameter of the alternative has no effect under the null;
        or "not-nested".
    df
        The number of parameters that the null fixes.
    reason
        One sentence on why, which the test reports.
    chi_bar
        On a boundary, the asymptotic law as {degrees of freedom: weight}, if it is known.
    exact
        The finite-sample law, if it is known: the p-value itself, or a task that draws from it.
    small_sample
        Whether the data are too few for the asymptotic law.
    scaling
        If the laws above need normal errors, a test that does not. It is then the default.
    statistic
        The observed statistic, if it is not simply twice the gap between the two fits.
    notes
        What a reader should know before trusting the test.
    if_rejected
        Gives further notes, which cost something and matter only if the test rejects.
    """

    kind: Literal["interior", "boundary", "unidentified", "not-nested"]
    df: int
    reason: str
    chi_bar: Mapping[int, float] | None = None
    exact: float | Replicator | None = None
    small_sample: bool = False
    scaling: Scaling | None = None
    statistic: float | None = None
    notes: tuple[str, ...] = ()
    if_rejected: Callable[[], tuple[str, ...]] | None = None


class Model(Protocol):
    """A fitted model.

    It may also have `replicator(alternative, **options)`, which returns a `Replicator`, or
    None to fall back on `simulate` and `refit`.

    Two more members are optional. `unusable` is a reason why the fit must not be compared, or
    None. `loglik_constant` is a part of `loglik` that depends only on how the model was written,
    and is left out of comparisons. A refit fails if it is `unusable`, or has `converged` False.
    `aicc_sizes` is the (k, n) of AICc's correction, if not `n_params` and `n_obs`.

    `wilks.bootstrap` needs `estimates`, a mapping of names to values, and can use
    `resampler(kind)` and `bootstrap_fit(kind, rng)`. `wilks.power` needs `resized(n)`. A checkpoint
    also compares `signature`, a description of the settings. The manual describes each.

    A batch of models has arrays for its numbers, and `labels` for its members. In place of
    `relation`, `simulate` and `refit` it has `test_each(alternative, execution, **options)`, which
    `wilks.lrt` calls with all its options.
    """

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood."""

    @property
    def n_params(self) -> int:
        """The number of identifiable parameters."""

    @property
    def n_obs(self) -> float:
        """The number of independent units."""

    @property
    def fingerprint(self) -> Hashable:
        """The data and the likelihood's basis. Fits compare only when theirs are equal.

        With a named tuple, errors say which field differs, and add what its `remedies` has for it.
        """

    def relation(self, alternative: Any, /) -> Relation:
        """How this model sits inside `alternative`. It receives `lrt`'s further options."""

    def simulate(self, rng: np.random.Generator, /) -> Any:
        """A data set like the one fitted, drawn from the fit."""

    def refit(self, data: Any, /) -> "Model":
        """The same model, fitted the same way to data from `simulate`."""


def loglik_beside(fit: Model, other: Model) -> Any:
    """The log-likelihood of `fit`, with the constant of `other` in place of its own."""
    return fit.loglik + (
        getattr(other, "loglik_constant", 0.0) - getattr(fit, "loglik_constant", 0.0)
    )


def refit_failed(refit: Any, fit: Any) -> bool:
    """Whether a refit is no maximum. A batch marks its members' failures in its own numbers."""

    def stopped_short(model: Any) -> bool:
        converged = getattr(model, "converged", True)
        return isinstance(converged, bool | np.bool_) and not converged

    # A usable fit that has not converged was asked for a fixed number of iterations.
    return bool(getattr(refit, "unusable", None)) or (
        stopped_short(refit) and not stopped_short(fit)
    )


def require_comparable(fits: Mapping[Any, Model]) -> None:
    """Raise unless every fit's likelihood is of the same data."""
    for name, fit in fits.items():
        if not hasattr(type(fit), "fingerprint") and not hasattr(fit, "fingerprint"):
            raise TypeError(
                f"{name} is of type {type(fit).__name__}, not a fitted model. "
                "Pass the result of a fit function."
            )
        if reason := getattr(fit, "unusable", None):
            raise ValueError(f"The likelihood of {name} cannot be compared. {reason}")
    (first_name, first), *others = fits.items()
    for name, fit in others:
        ours, theirs = first.fingerprint, fit.fingerprint
        if ours == theirs:
            continue
        differences = ["data"]
        if type(ours) is not type(theirs):
            differences = ["kind of model"]
        elif fields := getattr(ours, "_fields", ()):
            differences = [f for f in fields if getattr(ours, f) != getattr(theirs, f)]
        sizes = f" ({first.n_obs} observations against {fit.n_obs})"
        raise ValueError(
            f"The likelihoods of {first_name} and {name} are not comparable: they differ in "
            f"their {differences[0].replace('_', ' ')}{sizes if first.n_obs != fit.n_obs else ''}. "
            + getattr(ours, "remedies", {}).get(
                differences[0], "Refit both on the same rows and values, by the same method."
            )
        )
