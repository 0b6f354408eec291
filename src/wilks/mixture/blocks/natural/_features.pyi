from enum import IntFlag

from wilks._arrays import Floats
from wilks._compiled.threads import Workers
from wilks.mixture.core._family import Family

class Shape(IntFlag):
    STEP = ...
    GROUP = ...

class Features(Family):
    def __init__(
        self,
        kernels: tuple[int, int],
        d: int,
        capacity: int,
        diagonal: bool,
        ends: Floats | None,
        workers: Workers | None,
    ) -> None: ...
