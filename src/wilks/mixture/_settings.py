"""The caller's choices about what to fit and how, checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wilks._arguments import Seed, choice, real_number, seed_from, whole_number
from wilks._text import counted
from wilks.mixture.components import FAMILIES, Binomial, Component, Normal
from wilks.mixture.constraints import Constraint, Floor, Ratio, ShrinkingFloor, SizeFloor
from wilks.mixture.data._labels import in_order_of
from wilks.mixture.gaussian.models import has_equal_covariances

MOST_COMPONENTS = 200
MAX_ITER = 5_000
TOL = 1e-8


@dataclass(frozen=True, slots=True, eq=False)
class Listing:
    """The components of any fit but a plain Gaussian one: a list, or one kind, `repeated`."""

    components: tuple[Component, ...]
    repeated: bool = False
    weights: tuple[float, ...] | None = None
    width: int = 0  # room in each record, so that a test's two models can share parameters

    def first(self, k: int) -> tuple[Component, ...]:
        return self.components * k if self.repeated else self.components[:k]

    @property
    def name(self) -> str:
        names = dict.fromkeys(type(component).__name__ for component in self.components)
        return " + ".join(names)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """None marks what the caller left at its default."""

    model: str  # the covariance model, or the listing's name
    listing: Listing | None = None
    constraint: Constraint | None = None
    ignores_missing: bool = False
    n_starts: int | None = None
    max_iter: int = MAX_ITER
    tol: float = TOL
    seed: int = 0
    # As the caller gave it, in the columns' order, so that a refit detects what the fit detected.
    resolution: Any = field(default="auto", repr=False, compare=False)

    @property
    def signature(self) -> str:
        listing = self.listing and (self.listing.components, self.listing.weights)
        return repr((replace(self, listing=None), listing))

    @property
    def exchangeable(self) -> bool:
        return self.listing is None or self.listing.repeated

    @property
    def has_size_floor(self) -> bool:
        return self.constraint is None or isinstance(self.constraint, SizeFloor)

    @property
    def ratio(self) -> float:
        return self.constraint.c if isinstance(self.constraint, Ratio) else 0.0

    def least_log_scale(self, n: float) -> float:
        if isinstance(self.constraint, ShrinkingFloor):
            return -math.pow(n, self.constraint.exponent)
        return math.log(self.constraint.scale) if isinstance(self.constraint, Floor) else -math.inf

    def starts_for(self, k: int, *, penalised: bool = False) -> int:
        """The starts of a search for k components. Smoother likelihoods need fewer."""
        if self.listing is None:
            smooth = penalised or has_equal_covariances(self.model)
        else:
            components = self.listing.first(k)
            if all(component._is_fixed for component in components):
                return 1  # The likelihood is concave in the weights.
            smooth = not any(c._has_free_scale or "center" in c._free for c in components)
        return self.n_starts or (4 + 4 * k if smooth else 20 + 10 * k)


def read_settings(
    components: Any,
    *,
    family: Any,
    weights: Any = None,
    constraint: Constraint | None,
    missing: str,
    n_starts: int | None,
    max_iter: int,
    tol: float,
    rng: Seed | None = None,
) -> tuple[Settings, int]:
    """Check the options; also returns the number of components. `model` is not yet set."""
    if not isinstance(constraint, Constraint | None):
        raise TypeError(
            "constraint must be SizeFloor(), Floor(scale), Ratio(c) or ShrinkingFloor(exponent), "
            f"not {constraint!r}."
        )
    if not isinstance(family, Component):
        if family is Binomial or str(family).strip().lower() == "binomial":
            raise ValueError("A binomial needs its trials: pass family=Binomial(trials=...).")
        named = (
            family.replace("_", "-").replace(" ", "-").strip("-")
            if isinstance(family, str)
            else family
        )
        is_kind = isinstance(family, type) and issubclass(family, Component)
        family = (family if is_kind else FAMILIES[choice("family", named, FAMILIES)])()
    if isinstance(components, Sequence | Component) and not isinstance(components, str):
        listing = Listing(tuple(components) if isinstance(components, Sequence) else (components,))
        if not all(isinstance(component, Component) for component in listing.components):
            raise TypeError(
                "components must be a number, or a list such as [Normal(0, 1), Normal()]."
            )
        _require_no_other_family(listing, family)
        k = whole_number("The number of components", len(listing.components), 1, MOST_COMPONENTS)
    else:
        k = whole_number("components", components, 1, MOST_COMPONENTS)
        listing = Listing((family,), repeated=True)
    if weights is not None:
        listing = Listing(listing.first(k), weights=tuple(read_weights(weights, k)))
    has_scale = any("scale" in c.parameters.values() for c in listing.components)
    if not (has_scale or isinstance(constraint, SizeFloor | None)):
        raise ValueError(
            f"{constraint!r} bounds a scale, and {listing.name} components have none. Leave "
            "constraint out."
        )
    settings = Settings(
        model=listing.name,
        listing=listing,
        constraint=constraint,
        ignores_missing=choice("missing", missing, ["raise", "ignore"]) == "ignore",
        n_starts=None if n_starts is None else whole_number("n_starts", n_starts, 1, 1_000_000),
        max_iter=whole_number("max_iter", max_iter, 1, 1_000_000_000),
        tol=real_number("tol", tol, 0.0),
        seed=0 if rng is None else seed_from(rng),
    )
    plain = all(type(c) is Normal and len(c._free) == 2 for c in listing.components)
    return replace(settings, listing=None) if plain and weights is None else settings, k


def _require_no_other_family(listing: Listing, family: Component) -> None:
    """Beside a list, `family` may only repeat what the list says."""
    is_default = type(family) is Normal and len(family._free) == 2
    if not is_default and not all(map(family._contains, listing.components)):
        raise ValueError(
            f"family={family!r} goes with a number of components, and the list "
            f"{list(listing.components)} already says what they are. Leave family out."
        )


def read_weights(weights: Any, k: int) -> list[float]:
    """k positive mixing weights that sum to one."""
    shares = np.array(in_order_of(range(k), weights, "weights"), dtype=np.float64)
    if shares.shape != (k,) or not (shares > 0).all() or not abs(shares.sum() - 1) < 1e-6:
        raise ValueError(
            f"weights must be {counted(k, 'positive number')} that sum to one, not "
            f"{shares.tolist()}."
        )
    return list(shares / shares.sum())
