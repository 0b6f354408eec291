from typing import Any

from wilks._arrays import Floats
from wilks.covariance.dense._likelihood import Likelihood

MOMENTS: int

class Scores:
    def __init__(self, layout: Any, null: Likelihood, alternative: Likelihood) -> None: ...
    def moments(self, null_theta: Floats, theta: Floats) -> Floats: ...
