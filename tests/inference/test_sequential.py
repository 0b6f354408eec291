import numpy as np
import pytest

from wilks.inference.laws.sequential import sequential_pvalues


@pytest.mark.parametrize("most_at_once", [7, 10_000])
def test_matches_one_replicate_at_a_time(most_at_once):
    rng = np.random.default_rng(0)
    observed, table = rng.beta(4, 1, 60), rng.random((60, 99))
    pvalues, used = sequential_pvalues(
        observed,
        lambda tests, a, b: table[tests, a:b],
        99,
        most_at_once=most_at_once,
        enough_hits=5,
    )
    for statistic, row, pvalue, length in zip(observed, table, pvalues, used, strict=True):
        hits = np.flatnonzero(row >= statistic) + 1
        expected = (5 / hits[4], hits[4]) if len(hits) >= 5 else ((1 + len(hits)) / 100, 99)
        assert (pvalue, length) == expected
