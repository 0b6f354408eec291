from wilks._arrays import Floats
from wilks.mixture.gaussian._steps import Gaussian

class PairedGaussian(Gaussian):
    cuts: Floats
    variances: Floats
    released: bool
