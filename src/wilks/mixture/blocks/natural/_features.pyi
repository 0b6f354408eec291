from enum import IntFlag

from wilks._arrays import Floats
from wilks._compiled.threads import Workers
from wilks.mixture.core._family import Family

class Shape(IntFlag):
    STEP = ...
    GROUP = ...

class Features(Family):
    def __init__(
        self, normal: Family, kernels: tuple[int, int], ends: Floats | None, workers: Workers | None
    ) -> None: ...
