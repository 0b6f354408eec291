from typing import Any

from wilks._arrays import Floats
from wilks.mixture.core._family import Family, Starts
from wilks.mixture.core._rows import Rows

class Search:
    def __init__(
        self, family: Family, starts: Starts, n_starts: int, max_iter: int, tol: float
    ) -> None: ...
    def fit(
        self, rows: Rows, base: Floats | None, given: Floats | None, n_starts: int
    ) -> tuple[Floats, dict[str, Any]]: ...

class LaterStarts(Starts):
    def __init__(self, starts: Starts, first: int) -> None: ...
