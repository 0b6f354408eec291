"""Dispersion factors for sums of cells, whose own variation averages out.

A sum of n cells has dispersion between + within / n. Both parts are found by matching many genes'
squared residuals, on the log scale, to what they would then be.
"""

import numpy as np

from wilks._arrays import Floats

# Genes that are noisier than this share of them count as if they were not.
_TYPICAL = 0.9
# A log's variance is near 1 / mean from this mean on, so genes need it in every sum if they can.
_AMPLE_COUNT, _FEWEST_GENES = 10, 50
_LEAST = 1e-6


def factors_from_cells(cells: Floats, logs: Floats, depths: Floats, basis: Floats) -> Floats:
    """Factors of one or more, from log normalised counts (genes, sums) and their exposures."""
    from scipy.optimize import nnls  # It is slow to import, and most calls never need it.

    leverages = np.einsum("ia,ia->i", basis, basis)

    def in_residuals(variances: Floats) -> Floats:
        """A residual also carries the noise of the sums that it is compared with."""
        borrowed = np.einsum("ia,ia->i", basis @ ((basis.T * variances) @ basis), basis)
        return np.asarray((1 - 2 * leverages) * variances + borrowed)

    fitted = (logs @ basis) @ basis.T
    squares, poisson = (logs - fitted) ** 2, np.exp(-fitted) / depths
    worst = poisson.max(axis=1)
    ample = worst <= max(1 / _AMPLE_COUNT, np.sort(worst)[:_FEWEST_GENES][-1])
    squares, poisson = squares[ample], poisson[ample]
    noise = squares.mean(axis=1) + _LEAST
    weights = np.minimum(np.quantile(noise, _TYPICAL) / noise, 1.0)
    weights /= (np.median(noise) + poisson.mean(axis=1)) ** 2
    weights /= weights.sum()
    seen = weights @ squares
    parts = np.column_stack([1 - leverages, in_residuals(1 / cells)])
    excess, scales = seen - in_residuals(weights @ poisson), 1 / (seen + _LEAST)
    between, within = nnls(parts * scales[:, None], excess * scales)[0]
    # Small excesses over the Poisson's variance are too uncertain to be compared.
    dispersions = max(between, 0.05 * seen.min(), _LEAST) + within / cells
    return np.asarray(dispersions / dispersions.min())
