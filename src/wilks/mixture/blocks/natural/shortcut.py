"""Giving a family of normals its faster E-step."""

import numpy as np

from wilks._arrays import Floats
from wilks._compiled.threads import Workers
from wilks.mixture.blocks.natural._features import Features
from wilks.mixture.blocks.natural._kernels import feature_sweep
from wilks.mixture.blocks.natural._natural import Natural
from wilks.mixture.blocks.natural._nodes import Nodes
from wilks.mixture.core._family import Family, Shortcut


def natural_shortcut(
    normal: Family,
    workers: Workers | None,
    *,
    rough: bool,
    has_gaps: bool,
    limits: tuple[Floats, Floats, int] | None = None,
) -> Shortcut:
    """`limits` are the ends, the cuts, and the address of the kernel for tails."""
    kernels = feature_sweep(False).address, feature_sweep(True).address if rough else 0
    ends, cuts, tails = limits or (np.tile([-np.inf, np.inf], (normal.d, 1)), None, 0)
    hides = has_gaps or limits is not None
    features = Features(normal, kernels, ends if hides else None, workers)
    nodes = Nodes(normal.capacity + 1, ends[0]) if rough and normal.d == 1 else None
    return Natural(normal, features, nodes, cuts, tails)
