from wilks._arrays import Floats, Integers
from wilks._compiled.threads import Workers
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
    def pack(
        self, weights: Floats, means: Floats, covariances: Floats, flags: Integers | int = 0
    ) -> Floats: ...
    def unpack(self, theta: Floats) -> tuple[Floats, Floats, Floats, Integers]: ...
