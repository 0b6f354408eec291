from wilks._arrays import Floats
from wilks.mixture.blocks.gaussian._steps import Gaussian

class PairedGaussian(Gaussian):
    cuts: Floats
    variances: Floats
    released: bool
