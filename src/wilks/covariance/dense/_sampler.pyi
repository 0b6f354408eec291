from wilks._arrays import Floats
from wilks.covariance.dense._scores import Scores
from wilks.covariance.dense._serial import Serial
from wilks.covariance.fitting._objective import Objective
from wilks.covariance.fitting._replicates import Sampler

class PatternSampler(Sampler):
    def __init__(
        self,
        likelihood: Objective,
        truth: Floats,
        alternative: Objective | None = None,
        scores: Scores | None = None,
        serial: Serial | None = None,
    ) -> None: ...

def set_moments(source: Objective, theta: Floats, target: Objective) -> float: ...
