from wilks._arrays import Integers
from wilks.mixture.blocks.gaussian._steps import Gaussian
from wilks.mixture.core._family import Starts

class GaussianStarts(Starts):
    def __init__(self, family: Gaussian, seed: int, order: Integers) -> None: ...
