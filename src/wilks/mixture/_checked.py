"""The one way from a sample to maxima, with the checks that every entry point needs."""

from collections.abc import Callable

from wilks._compiled.threads import Workers
from wilks.mixture._diagnostics import refusal
from wilks.mixture._engine import Parameters, obstacle
from wilks.mixture._settings import Settings
from wilks.mixture._solution import Solution, Solver
from wilks.mixture.data._sample import Sample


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
