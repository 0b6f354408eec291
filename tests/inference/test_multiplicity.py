import numpy as np
import pytest
from scipy import stats

from wilks.inference.batches.multiplicity import adjust


@pytest.mark.parametrize("method", ["bh", "by"])
def test_false_discovery_adjustments(method):
    p = np.random.default_rng(0).beta(0.3, 1, 200).round(3)
    np.testing.assert_allclose(adjust(p, method), stats.false_discovery_control(p, method=method))


def test_holm_skips_missing_values():
    np.testing.assert_allclose(
        adjust([0.04, np.nan, 0.01, 0.03], "holm"), [0.06, np.nan, 0.03, 0.06]
    )
