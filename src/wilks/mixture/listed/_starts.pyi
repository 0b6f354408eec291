from wilks._arrays import Integers
from wilks.mixture.core._family import Starts
from wilks.mixture.listed._steps import Listed

class ListedStarts(Starts):
    def __init__(self, family: Listed, seed: int, labelled: bool, order: Integers) -> None: ...
