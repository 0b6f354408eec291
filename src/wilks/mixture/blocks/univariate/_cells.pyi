from typing import Any

from wilks.mixture.blocks.univariate._steps import Univariate
from wilks.mixture.core._curves import Curves

class UnevenUnivariate(Univariate):
    def __init__(self, floors: Curves, *arguments: Any) -> None: ...
