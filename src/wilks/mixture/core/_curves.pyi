from collections.abc import Sequence

from wilks._arrays import Floats

class Curves:
    def __init__(self, curves: Sequence[Floats]) -> None: ...
