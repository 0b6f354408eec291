from wilks._arrays import Floats
from wilks._compiled.threads import Workers
from wilks.mixture.core._curves import Curves
from wilks.mixture.core._family import Family

class Gaussian(Family):
    def __init__(
        self,
        kernel: tuple[int, int],
        model: str,
        capacity: int,
        spreads: Floats,
        least_variances: Floats,
        size_floor: bool,
        ratio: float,
        penalty: float,
        workers: Workers | None,
    ) -> None: ...
    def use_uneven_floors(self, curves: Curves) -> None: ...
