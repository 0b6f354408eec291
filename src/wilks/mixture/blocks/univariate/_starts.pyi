from wilks._arrays import Integers
from wilks.mixture.blocks.univariate._steps import Univariate
from wilks.mixture.core._family import Starts

class UnivariateStarts(Starts):
    def __init__(self, family: Univariate, seed: int, labelled: bool, order: Integers) -> None: ...
