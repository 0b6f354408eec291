from wilks._arrays import Floats
from wilks._structures.entries import Entries
from wilks.covariance.dense._grid import Grid
from wilks.covariance.dense._layout import Part
from wilks.covariance.dense._likelihood import Likelihood

LONGEST_ALWAYS_EXPECTED: int

class Gapped(Likelihood):
    def __init__(self, grid: Grid, part: Part, structure: Entries, source: Likelihood) -> None: ...
    def serves(self, theta: Floats) -> bool: ...
    def expected_information(self, theta: Floats) -> Floats: ...
