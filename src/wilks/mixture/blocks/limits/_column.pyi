from wilks._arrays import Floats
from wilks.mixture.blocks.limits._limited import Limited
from wilks.mixture.core._family import Family

class LimitedColumn(Limited):
    def __init__(
        self,
        inner: Family,
        starter: Family,
        ends: Floats,
        cuts: Floats,
        nodes: Floats,
        log_widths: Floats,
        normaliser: int,
    ) -> None: ...
