from wilks.covariance.dense._grid import Grid
from wilks.covariance.dense._layout import Layout
from wilks.covariance.dense._likelihood import Likelihood
from wilks.covariance.dense._markov import Markov
from wilks.covariance.dense._scores import Scores

class GappedScores(Scores):
    def __init__(
        self, layout: Layout, null: Likelihood, alternative: Likelihood, grid: Grid
    ) -> None: ...

class MarkovScores(Scores):
    def __init__(self, layout: Layout, null: Markov, alternative: Markov) -> None: ...
