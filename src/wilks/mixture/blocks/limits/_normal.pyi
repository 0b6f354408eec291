from wilks._arrays import Floats, Integers
from wilks.mixture.blocks.limits._limited import Limited
from wilks.mixture.core._family import Family

class LimitedGaussian(Limited):
    def __init__(
        self,
        inner: Family,
        kernel: tuple[int, int, int],
        diagonal: bool,
        ends: Floats,
        cuts: Floats,
        order: Integers,
        has_gaps: bool,
    ) -> None: ...
