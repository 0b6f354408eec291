from wilks._arrays import Integers
from wilks.mixture.core._family import Starts
from wilks.mixture.gaussian._steps import Gaussian

class GaussianStarts(Starts):
    def __init__(self, family: Gaussian, seed: int, order: Integers) -> None: ...
