from wilks.covariance.dense._likelihood import Likelihood

class Serial:
    valid: bool
    def __init__(self, source: Likelihood, ranks: bool) -> None: ...
