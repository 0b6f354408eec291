"""Threads for passes over the genes, with a progress bar, and kernels that Ctrl-C can stop."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

from wilks._arrays import Floats
from wilks._compiled.threads import Workers, check_interrupt
from wilks._progress import progress_bar

_POLL_SECONDS = 0.05


class Settings(NamedTuple):
    """What a result keeps, so that it can start workers like the caller's later."""

    n_jobs: int | None
    progress: bool | None


class GeneWorkers(Workers):
    """Workers that know whether the caller wants to see progress."""

    def __init__(self, n_jobs: int | None, progress: bool | None = False) -> None:
        super().__init__(n_jobs)
        self.settings = Settings(n_jobs, progress)

    def bar(
        self, genes: int, *, brief: bool
    ) -> contextlib.AbstractContextManager[Callable[[int], object]]:
        """The bar of one pass. A `brief` pass would end before an unrequested bar appeared."""
        show = self.settings.progress
        return progress_bar(genes, "gene", bool(show) if brief else show)


def run_stoppably(call: Callable[[], object], stop: Floats) -> None:
    """Run a long kernel aside, while this thread listens for Ctrl-C and passes it on in `stop`."""
    with ThreadPoolExecutor(1, "wilks") as aside:
        try:
            running = aside.submit(call)
            while not wait([running], _POLL_SECONDS).done:
                check_interrupt()
        finally:
            stop[0] = 1.0
    running.result()
