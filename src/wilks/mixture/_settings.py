"""The caller's choices about how to fit, checked."""

from dataclasses import dataclass

from wilks._arguments import Seed, choice, real_number, seed_from, whole_number
from wilks.mixture.constraints import Constraint, Floor, SizeFloor
from wilks.mixture.gaussian.models import has_equal_covariances, model_code

MOST_COMPONENTS = 200
MAX_ITER = 5_000
TOL = 1e-8


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """None marks what the caller left at its default."""

    model: str
    constraint: Constraint | None = None
    n_starts: int | None = None
    max_iter: int = MAX_ITER
    tol: float = TOL
    seed: int = 0

    @property
    def has_size_floor(self) -> bool:
        return self.constraint is None or isinstance(self.constraint, SizeFloor)

    @property
    def least_scale(self) -> float:
        return self.constraint.scale if isinstance(self.constraint, Floor) else 0.0

    def starts_for(self, k: int, *, penalised: bool = False) -> int:
        """The starts of a search for k components. Smoother likelihoods need fewer."""
        if self.n_starts is not None:
            return self.n_starts
        if penalised or has_equal_covariances(self.model):
            return 4 + 4 * k
        return 20 + 10 * k


def read_settings(
    d: int,
    *,
    family: object,
    covariance: object,
    constraint: Constraint | None,
    n_starts: int | None,
    max_iter: int,
    tol: float,
    rng: Seed | None = None,
) -> Settings:
    """Check the options for data with `d` columns."""
    choice("family", family, ["normal", "gaussian"])
    if not isinstance(constraint, Constraint | None):
        raise TypeError(
            f"constraint must be SizeFloor(), Floor(scale) or Ratio(c), not {constraint!r}."
        )
    return Settings(
        model=model_code(covariance, d),
        constraint=constraint,
        n_starts=None if n_starts is None else whole_number("n_starts", n_starts, 1, 1_000_000),
        max_iter=whole_number("max_iter", max_iter, 1, 1_000_000_000),
        tol=real_number("tol", tol, 0.0),
        seed=0 if rng is None else seed_from(rng),
    )
