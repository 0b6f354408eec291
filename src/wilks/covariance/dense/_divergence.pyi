from wilks._arrays import Floats
from wilks.covariance.dense._serial import Serial
from wilks.covariance.fitting._objective import Objective

class Divergence(Objective):
    def __init__(self, truth: Serial, true_theta: Floats, serial: Serial) -> None: ...
