from collections.abc import Sequence

from wilks._arrays import Floats
from wilks.mixture.core._curves import Curves

class Margins:
    def __init__(
        self,
        columns: Sequence[int],
        levels: Sequence[Floats],
        shares: Sequence[Floats],
        places: Curves,
        n: int,
        by_rank: bool,
    ) -> None: ...
