"""Ranking fits by information criteria, where no test applies."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks._arguments import choice
from wilks._text import summary
from wilks.inference.criteria import CRITERIA
from wilks.inference.protocol import Model, require_comparable

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """Fits to the same data, by name, and the criterion that ranks them."""

    fits: Mapping[Hashable, Any]
    by: str

    @property
    def best(self) -> Any:
        """The fit with the lowest criterion."""
        return min(self.fits.values(), key=CRITERIA[self.by])

    def to_frame(self) -> "pd.DataFrame":
        """A row for each fit, in the order given.

        `delta` is the criterion's excess over the best, and `weight` is exp(-delta / 2),
        scaled to sum to one.
        """
        import pandas as pd

        frame = pd.DataFrame(
            [
                {"loglik": fit.loglik, "n_params": fit.n_params}
                | {name: criterion(fit) for name, criterion in CRITERIA.items()}
                for fit in self.fits.values()
            ],
            index=pd.Index(list(self.fits), name="model", tupleize_cols=False),
        )
        frame["delta"] = frame[self.by] - frame[self.by].min()
        support = np.exp(-0.5 * frame["delta"])
        frame["weight"] = support / support.sum()
        return frame

    def __repr__(self) -> str:
        ranked = self.to_frame().sort_values(self.by, kind="stable")
        return summary(
            f"Models by {self.by.upper()}, best first", [ranked.to_string(float_format="%.3f")]
        )


def compare(fits: Iterable[Model] | Mapping[Any, Model], *, by: str = "bic") -> Comparison:
    """Rank fits to the same data by "aic", "aicc", "bic" or "sabic". They need not be nested.

    `fits` is a list, or a dict of names to fits.
    """
    by = choice("by", by, CRITERIA)
    if not isinstance(fits, Iterable):
        raise TypeError("compare takes one list or dict of fits, such as compare([a, b]).")
    if not isinstance(fits, Mapping):
        fits = list(fits)
        names: list[Any] = [getattr(fit, "name", index) for index, fit in enumerate(fits)]
        fits = dict(
            zip(names, fits, strict=True) if len(set(names)) == len(fits) else enumerate(fits)
        )
    if not fits:
        raise ValueError("There are no fits to compare. Pass a list or dict with at least one.")
    require_comparable({f"fit {name!r}": fit for name, fit in fits.items()})
    if all(np.all(np.isinf(CRITERIA[by](fit))) for fit in fits.values()):
        raise ValueError(
            f"{by.upper()} is infinite for every fit: they have too many parameters for so few "
            "observations. Rank them by 'bic', or fit smaller models."
        )
    return Comparison(fits=dict(fits), by=by)
