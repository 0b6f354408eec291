from wilks._arrays import Floats
from wilks.covariance.dense._likelihood import Likelihood
from wilks.covariance.dense._optimiser import Optimiser
from wilks.covariance.dense._scores import Scores

def replicate(
    null: Optimiser,
    truth: Floats,
    alternative: Optimiser,
    starts: Floats,
    n_first: int,
    seed: int,
    first: int,
    scores: Scores | None,
    out: Floats,
) -> None: ...
def set_moments(source: Likelihood, theta: Floats, target: Likelihood) -> float: ...
def refit_replicates(
    optimiser: Optimiser, truth: Floats, seed: int, first: int, out: Floats
) -> None: ...
