import numpy as np
from numpy.typing import NDArray

from wilks._arrays import Floats, Integers

def draw_counts(
    means: Floats,
    dispersions: Floats,
    factors: Floats,
    genes: Integers,
    seed: int,
    keys: NDArray[np.uint64],
) -> Floats: ...
