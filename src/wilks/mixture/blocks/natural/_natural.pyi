from wilks._arrays import Floats
from wilks.mixture.blocks.natural._features import Features
from wilks.mixture.blocks.natural._nodes import Nodes
from wilks.mixture.core._family import Family, Shortcut

class Natural(Shortcut):
    def __init__(
        self,
        normal: Family,
        features: Features,
        nodes: Nodes | None,
        cuts: Floats | None,
        tails: int,
    ) -> None: ...
