from wilks.covariance.dense._serial import Serial
from wilks.covariance.fitting._objective import Objective

class Markov(Objective):
    def __init__(self, serial: Serial) -> None: ...
