"""A progress bar for long work, shown only where a person is watching."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from wilks._arguments import switch

_DELAY_SECONDS = 1.0
_BEAT_SECONDS = 0.5


def _watched() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())


@contextlib.contextmanager
def progress_bar(total: int, unit: str, show: bool | None) -> Iterator[Callable[[int], object]]:
    """Give a function that advances the bar.

    With `show=None` the bar appears after a second, and only in a terminal or notebook.
    """
    show = switch("progress", show)
    if not (_watched() if show is None else show):
        yield lambda _: None
        return
    from tqdm import tqdm

    # tqdm's monitor is a thread that would outlive the call.
    unmonitored = type("Bar", (tqdm,), {"monitor_interval": 0})
    delay = 0.0 if show else _DELAY_SECONDS
    with unmonitored(total=total, unit=unit, delay=delay, leave=False, miniters=0) as bar:
        ended, turn = threading.Event(), threading.Lock()

        def advance(steps: int) -> None:
            with turn:
                bar.update(steps)

        def beat() -> None:
            """The bar must appear, and its clock run, however long one step takes."""
            while not ended.wait(_BEAT_SECONDS):
                advance(0)

        heart = threading.Thread(target=beat, name="wilks progress", daemon=True)
        heart.start()
        try:
            yield advance
        finally:
            ended.set()
            heart.join()
