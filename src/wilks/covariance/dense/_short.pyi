from wilks.covariance.dense._likelihood import Likelihood

LONGEST: int

class Short(Likelihood): ...
