"""The one way from a sample to maxima, with the checks that every entry point needs."""

from collections.abc import Callable

from wilks._compiled.threads import Workers
from wilks.mixture._engine import Parameters, build_evaluator, obstacle
from wilks.mixture._settings import Settings
from wilks.mixture._solution import Solution, Solver
from wilks.mixture.data._sample import Sample
from wilks.mixture.gaussian.engine import no_maximum
from wilks.mixture.listed._interface import IMPOSSIBLE


def solve_checked(
    sample: Sample,
    settings: Settings,
    k: int,
    *,
    start: Parameters | None = None,
    workers: Workers | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> list[Solution]:
    """The maximum for k components, after the smaller ones that its search needed.

    `start` is the only start, unless the settings ask for a number of them.
    """
    if reason := obstacle(sample, settings, k):
        raise ValueError(reason)
    solver, solutions = Solver(sample, settings, k, workers), []
    if start is not None and (settings.n_starts is None or k == 1):
        solutions.append(solver.solve(None, given=[start]))
        advance(k)
    else:
        for solution in solver.chain(k, [] if start is None else [start]):
            solutions.append(solution)
            advance(1)
    if reason := refusal(sample, settings, solutions[-1]):
        raise ValueError(reason)
    return solutions


def refusal(sample: Sample, settings: Settings, solution: Solution) -> str | None:
    """Why a solution is no fit at all: its likelihood is unbounded, or zero."""
    if solution.singular and sample.incomplete and settings.listing is None:
        return no_maximum(sample, settings.model)
    if not solution.loglik <= 0.5 * IMPOSSIBLE * min(1.0, _least_frequency(sample)):
        return None
    parameters = solution.parameters
    family = build_evaluator(sample, settings, len(parameters.weights))
    worst = family.classify(sample.rows(), family.pack(*parameters))[1].argmin()
    value = ", ".join(f"{v:g}" for v in sample.observed()[0][worst])
    return (
        f"No component can have produced the row with the value {value}. Correct it, widen the "
        "fixed components, or add one that covers it."
    )


def _least_frequency(sample: Sample) -> float:
    return 1.0 if sample.frequency is None else float(sample.frequency[: sample.n_rows].min())
