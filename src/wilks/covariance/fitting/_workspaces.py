"""Keeping a replicate loop's compiled objects from one chunk to the next."""

from collections.abc import Callable
from typing import Any

from wilks._arrays import Floats

# It fills a row for each replicate, given the seed and the first one's number.
Loop = Callable[[int, int, Floats], None]


class Workspaces:
    """Idle loops. Building one factorises its start, which can cost more than a replicate.

    A loop serves one thread at a time, and its replicates do not depend on those before them.
    """

    def __init__(self) -> None:
        self._idle: list[Loop] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def fill(self, build: Callable[[], Loop], seed: int, start: int, rows: Floats) -> Floats:
        """Returns `rows`. A loop that was interrupted is not used again."""
        try:
            loop = self._idle.pop()
        except IndexError:
            loop = build()
        loop(seed, start, rows)
        self._idle.append(loop)
        return rows
