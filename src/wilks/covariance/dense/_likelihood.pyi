from wilks._arrays import Floats
from wilks._structures.entries import Entries
from wilks.covariance.dense._layout import Layout, Part

class Likelihood:
    size: int
    def __init__(
        self, layout: Layout, part: Part, structure: Entries, p: int, restricted: bool
    ) -> None: ...
    def evaluate(
        self, theta: Floats, gradient: bool = False, information: bool = False
    ) -> tuple[float, Floats, Floats, Floats, Floats]: ...
